"""What a command has read from a cluster, as values. `cluster` makes them, and `reports` judges."""

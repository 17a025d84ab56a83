"""What the read-only commands find, as values. They are given their facts, and print nothing."""

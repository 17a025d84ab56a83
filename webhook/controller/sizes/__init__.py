"""Learning sizes: samples running jobs, and stores their runs and the cluster's kinds of node."""

"""What the controller tells about pools: a log that `estimate` reads back, and metrics."""

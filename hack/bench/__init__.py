"""Benchmarks. Each is a `make bench-...` target."""

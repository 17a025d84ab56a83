"""Everything that talks to a cluster. `api` is the one door, and the only kubernetes import."""

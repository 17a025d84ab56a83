"""Everything that talks to a cluster. Each call goes through `api`."""

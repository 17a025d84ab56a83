"""Nodes and the room on them: what fits, what keeps a node up, and how few would do. All pure."""

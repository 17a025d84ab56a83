"""The one reader of YAML that users write: bounded, and aware of the line of each value."""

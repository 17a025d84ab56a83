"""The commands: each file holds one, under the name of the file."""

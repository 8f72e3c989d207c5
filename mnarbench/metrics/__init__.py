"""The metrics of every command, in one registry."""

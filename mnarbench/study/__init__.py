"""Studies: the schema of their settings, loading their files, and overriding their keys."""

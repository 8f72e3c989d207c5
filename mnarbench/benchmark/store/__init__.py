"""A run's directory: its records, and the selection that a report shows."""

"""The sections of a run's report: one module for each, with its records and its tables."""

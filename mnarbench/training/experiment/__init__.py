"""Experiment files: every model on every data set, in one table."""

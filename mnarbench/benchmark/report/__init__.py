"""The tables and figures of a run."""

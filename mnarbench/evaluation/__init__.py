"""The `evaluate` command: debiased metrics of models on a real log."""

"""Statistics of stored trials: performance measures, tests and bound checks."""

"""Running the trials of one task through the estimation pipeline."""

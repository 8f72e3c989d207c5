"""Train/test splits: of a log with or without a random test set, or of a simulated study."""

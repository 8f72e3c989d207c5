"""Ground truth: ratings, predictions, propensities, and the masks drawn from them."""

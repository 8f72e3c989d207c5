"""Plain NumPy implementations of one trial of wang2019, with its seven default estimators."""

import numpy as np

# The settings of wang2019.
BETA = 0.5
NCIS_CAP = 48
ORACLE_WEIGHT = 0.32


def compute_mixed_weights(mask, propensities):
    """Mix the inverse `propensities` with the inverse density of `mask`. Unobserved cells get 0."""
    return mask * ((1 - BETA) / propensities + BETA * mask.size / mask.sum())


def compute_raked_weights(mask, propensities):
    """Rake weights until each row and column sums to its length. `propensities` is not used."""
    user_count, item_count = mask.shape
    mask = mask.astype(float)
    user_weights = np.zeros(user_count)
    item_weights = np.ones(item_count)
    while True:
        previous_user_weights = user_weights
        user_weights = item_count / (mask @ item_weights).clip(1e-9)
        item_weights = user_count / (user_weights @ mask).clip(1e-9)
        if np.allclose(user_weights, previous_user_weights, rtol=1e-3):
            return mask * user_weights[:, None] * item_weights


def compute_squared_error(predictions, ratings):
    return (predictions - ratings) ** 2


def compute_dcg_weights(predictions, cutoff):
    """Compute the factor by which DCG@`cutoff` multiplies the rating of each cell."""
    ranks = (-predictions).argsort(axis=1).argsort(axis=1) + 1
    return predictions.shape[1] * (ranks <= cutoff) / np.log2(ranks + 1)


class DenseBaseline:
    """Trials on full matrices. The errors are the same in every trial, and are precomputed."""

    def __init__(
        self,
        ratings,
        predictions,
        propensities,
        compute_weights=compute_mixed_weights,
        compute_error=compute_squared_error,
    ):
        self._ratings = ratings.astype(float)
        self._predictions = predictions.astype(float)
        self._propensities = propensities
        self._compute_weights = compute_weights
        self._compute_error = compute_error
        self._errors = compute_error(self._predictions, self._ratings)

    def run_trial(self, rng):
        """Draw a mask with `rng`, and return the estimates by estimator name."""
        errors = self._errors
        cell_count = errors.size
        mask = rng.random(errors.shape) < self._propensities
        weights = self._compute_weights(mask, self._propensities)
        ips = (weights * errors).sum() / cell_count

        mean_rating = (weights * self._ratings).sum() / cell_count
        unscaled_imputation = self._compute_error(self._predictions, mean_rating)
        imputed_errors = ips / unscaled_imputation.mean() * unscaled_imputation
        capped_weights = np.minimum(weights, NCIS_CAP)
        return {
            "Naive": (mask * errors).sum() / mask.sum(),
            "EIB": np.where(mask, errors, imputed_errors).mean(),
            "IPS": ips,
            "SNIPS": ips * cell_count / weights.sum(),
            "NCIS": (capped_weights * errors).sum() / capped_weights.sum(),
            "DR": (imputed_errors + weights * (errors - imputed_errors)).mean(),
            "DR-oracle": ORACLE_WEIGHT * errors.mean() + (1 - ORACLE_WEIGHT) * ips,
        }


class SparseBaseline:
    """Trials under MSE on the observed cells only, which are grouped by their rating."""

    def __init__(self, ratings, predictions, propensities):
        self._rating_values = np.unique(ratings)
        group_masks = [ratings == value for value in self._rating_values]
        self._group_predictions = [predictions[group_mask] for group_mask in group_masks]
        self._group_propensities = np.array(
            [propensities[group_mask][0] for group_mask in group_masks]
        )
        self._cell_count = ratings.size
        self._prediction_mean = predictions.mean()
        self._prediction_variance = predictions.var()
        self._true_error = compute_squared_error(predictions, ratings).mean()

    def run_trial(self, rng):
        """Draw the observed cells with `rng`, and return the estimates by estimator name."""
        cell_count = self._cell_count
        groups = zip(self._group_predictions, self._group_propensities, strict=True)
        samples = [_draw_sample(predictions, propensity, rng) for predictions, propensity in groups]

        # These arrays have an entry for each rating value.
        counts = np.array([len(sample) for sample in samples])
        weights = (1 - BETA) / self._group_propensities + BETA * cell_count / counts.sum()
        capped_weights = np.minimum(weights, NCIS_CAP)
        error_sums = _sum_squared_errors(samples, self._rating_values)
        ips = (weights * error_sums).sum() / cell_count

        mean_rating = (counts * weights * self._rating_values).sum() / cell_count
        unscaled_sums = _sum_squared_errors(samples, [mean_rating] * len(samples))
        unscaled_mean = self._prediction_variance + (self._prediction_mean - mean_rating) ** 2
        residual_sums = error_sums - ips / unscaled_mean * unscaled_sums
        return {
            "Naive": error_sums.sum() / counts.sum(),
            "EIB": ips + residual_sums.sum() / cell_count,
            "IPS": ips,
            "SNIPS": ips * cell_count / (counts * weights).sum(),
            "NCIS": (capped_weights * error_sums).sum() / (capped_weights * counts).sum(),
            "DR": ips + (weights * residual_sums).sum() / cell_count,
            "DR-oracle": ORACLE_WEIGHT * self._true_error + (1 - ORACLE_WEIGHT) * ips,
        }


def _draw_sample(values, probability, rng):
    """Keep each of `values` with `probability`, by drawing geometric gaps between indices."""
    expected_count = len(values) * probability
    gap_count = int(expected_count + 7 * expected_count**0.5)
    indices = rng.geometric(probability, gap_count).cumsum() - 1
    return values[indices[: indices.searchsorted(len(values))]]


def _sum_squared_errors(samples, targets):
    pairs = zip(samples, targets, strict=True)
    return np.array([compute_squared_error(sample, target).sum() for sample, target in pairs])

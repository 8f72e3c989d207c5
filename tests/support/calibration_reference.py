"""Calibrated with a row of features for each observed cell, sharing no code with the package."""

import numpy as np
from scipy import optimize, special, stats


def find_quantile_bins(predictions):
    """The index of each prediction among up to 20 bins with equal numbers of cells."""
    distinct = np.unique(predictions)
    if len(distinct) <= 20:
        return np.digitize(predictions, distinct[1:])
    ordered = np.sort(predictions, axis=None)
    quantiles = ordered[np.arange(1, 20) * predictions.size // 20]
    edges = [ordered[ordered > quantile][0] for quantile in quantiles if quantile < ordered[-1]]
    return np.digitize(predictions, np.unique(edges))


class _Regression:
    """The regression of each bin's log(Σw′ / N) on its mean features, at the weights w′."""

    def __init__(self, weight, features, membership, bin_sizes, prior_std):
        bin_weights = membership.T @ weight
        cell_fractions = membership * weight[:, None] / bin_weights
        mean_features = cell_fractions.T @ features
        pseudo_cell = np.average(weight**2, weights=weight**2)
        variance = ((membership.T @ (weight * (weight - 1))).clip(0) + pseudo_cell) / bin_weights**2
        residuals = np.log(bin_weights / bin_sizes)

        design = mean_features * prior_std / np.sqrt(variance)[:, None]
        self.precision = design.T @ design + np.eye(len(prior_std))
        leverage = np.diag(design @ np.linalg.solve(self.precision, design.T))
        # Each cell's product with itself, which is left out of the score.
        centered_features = features - membership @ mean_features
        own_products = (cell_fractions**2).T @ centered_features
        products = mean_features * residuals[:, None] - (1 - leverage)[:, None] * own_products
        self.score = prior_std * (products / variance[:, None]).sum(axis=0)
        self.chi_squared = (residuals**2 / variance).sum()
        self.degrees_of_freedom = len(bin_sizes) - leverage.sum()

    def compute_log_evidence(self, columns):
        """The Savage-Dickey ratio: the prior density at 0 over the posterior density at 0."""
        covariance = np.linalg.inv(self.precision[np.ix_(columns, columns)])
        posterior = stats.multivariate_normal(
            covariance @ self.score[columns],
            stats.Covariance.from_precision(np.linalg.inv(covariance)),
        )
        origin = np.zeros(len(columns))
        return stats.norm.logpdf(origin).sum() - posterior.logpdf(origin)


def compute_calibrated_weights(mask, ratings, predictions, weights):
    """The final weight of each observed cell, from arrays over all cells. No bin may be empty."""
    all_bin_indices = find_quantile_bins(predictions)
    bin_sizes = np.bincount(all_bin_indices.ravel())
    membership = np.eye(len(bin_sizes))[all_bin_indices[mask]]
    weight = weights[mask] * mask.size / weights[mask].sum()
    log_weight = np.log(weight) - np.log(weight).mean()
    indicators = ratings[mask, None] == np.unique(ratings)
    features = np.column_stack([np.ones(len(weight)), log_weight, indicators])
    prior_std = np.array([100, 1, *[0.3] * indicators.shape[1]])

    def compute_weights(scaled_theta):
        return weight * np.exp(features @ (prior_std * scaled_theta))

    def fit_regression(scaled_theta):
        calibrated = compute_weights(scaled_theta)
        return _Regression(calibrated, features, membership, bin_sizes, prior_std)

    def compute_step(scaled_theta):
        regression = fit_regression(scaled_theta)
        return np.linalg.solve(regression.precision, regression.score + scaled_theta)

    origin = np.zeros(len(prior_std))
    solution = optimize.root(compute_step, origin, method="lm").x
    fitted = fit_regression(solution)
    p_value = stats.chi2.sf(fitted.chi_squared, fitted.degrees_of_freedom)
    test_factor = p_value / (p_value + 1e-4) if fitted.degrees_of_freedom >= 1 else 1

    initial = fit_regression(origin)
    log_bayes_factor = initial.compute_log_evidence(np.arange(len(prior_std)))
    log_bayes_factor -= initial.compute_log_evidence([0])
    probability = special.expit(log_bayes_factor - np.log(9))
    calibrated = compute_weights(solution * probability * test_factor)
    return calibrated * (membership @ (bin_sizes / (membership.T @ calibrated)))

"""The estimators in dense NumPy, written from their formulas and sharing no code with the package.

Every array has an entry for each cell: o is the mask, r the rating, f the prediction, e the error,
p the true propensity, p_hat the estimated one, and w = 1 / p_hat.
"""

import numpy as np


def compute_squared_error(f, r):
    return (f - r) ** 2


def compute_absolute_error(f, r):
    return np.abs(f - r)


def compute_log_loss(f, r):
    return -r * np.log(f) - (1 - r) * np.log(1 - f)


LOSS = {
    "mse": compute_squared_error,
    "mae": compute_absolute_error,
    "log": compute_log_loss,
    "gain": np.multiply,  # Here f is the weight of the cell's rank.
}


def impute_errors(settings, compute_loss, f, r, fit_weight):
    """ê of every cell for the `[imputation]` table `settings`. `fit_weight` is 0 if unobserved."""
    kind = settings.get("kind", "steck")
    e = compute_loss(f, r)
    if kind == "none":
        return np.zeros_like(e)
    if kind == "oracle":
        return settings["omega"] * e
    if kind == "bins":
        return impute_bin_means(settings, f, e, fit_weight)
    gamma = settings.get("gamma", "fitted")
    if gamma == "fitted":
        gamma = (fit_weight * r).sum() / r.size
    elif gamma == "prediction":
        gamma = (fit_weight * f).sum() / fit_weight.sum()
    omega = settings.get("omega", "fitted")
    if omega == "fitted":
        omega = (fit_weight * e).sum() / compute_loss(f, gamma).sum()
    return omega * compute_loss(f, gamma)


def impute_bin_means(settings, f, e, fit_weight):
    edges = np.linspace(f.min(), f.max(), settings.get("bins", 10) + 1)[1:-1]
    bin_indices = np.digitize(f, edges)
    imputed = np.full_like(e, (fit_weight * e).sum() / fit_weight.sum())
    for bin_index in np.unique(bin_indices[fit_weight > 0]):
        in_bin = bin_indices == bin_index
        imputed[in_bin] = np.average(e[in_bin], weights=fit_weight[in_bin])
    return settings.get("scale", 1) * imputed


def compute_estimates(o, r, f, p_hat, loss, imputation, oracle_omega=0.5, cap=48):
    """Each estimator's value by name. With p in place of o, these are the large-sample limits.

    `loss` is a key of `LOSS`, `imputation` an `[imputation]` table, and `cap` that of NCIS.
    """
    o = np.asarray(o, float)
    r = np.asarray(r, float)
    f = np.asarray(f, float)
    w = 1 / p_hat
    compute_loss = LOSS[loss]
    e = compute_loss(f, r)
    imputed = impute_errors(imputation, compute_loss, f, r, o * w)
    mrdr_weight = o * (1 - p_hat) / p_hat**2
    bias_weight = o * (1 - p_hat) ** 2 / p_hat**3
    tdr_slope = (o * (w - 1) * (e - imputed)).sum() / (o * (w - 1) ** 2).sum()

    def apply_formula(imputed, g):
        return (imputed + o * g * (e - imputed)).mean()

    def compute_refitted_dr(fit_weight):
        rescaled = fit_weight * (o * w).sum() / fit_weight.sum()
        return apply_formula(impute_errors(imputation, compute_loss, f, r, rescaled), w)

    return {
        "Naive": (o * e).sum() / o.sum(),
        "EIB": apply_formula(imputed, 1),
        "IPS": apply_formula(0, w),
        "SNIPS": (o * w * e).sum() / (o * w).sum(),
        "NCIS": (o * np.minimum(w, cap) * e).sum() / (o * np.minimum(w, cap)).sum(),
        "DR": apply_formula(imputed, w),
        "DR-oracle": apply_formula(oracle_omega * e, w),
        "Clipped-IPS": apply_formula(0, np.minimum(w, 50)),
        "Clipped-DR": apply_formula(imputed, np.minimum(w, 50)),
        "Switch-DR": apply_formula(imputed, w * (w <= 50)),
        "DRos": apply_formula(imputed, 1e4 * w / (w**2 + 1e4)),
        "DR-lambda": apply_formula(imputed, w / (0.99 + 0.01 * w)),
        "SNDR": imputed.mean() + (o * w * (e - imputed)).sum() / (o * w).sum(),
        "TDR": apply_formula(imputed + tdr_slope * (w - 1), w),
        "MRDR": compute_refitted_dr(mrdr_weight),
        "DR-BIAS": compute_refitted_dr(bias_weight),
        "DR-MSE": compute_refitted_dr((bias_weight + mrdr_weight) / 2),
    }


def mix_propensities(p, o, beta):
    """p̂ of the propensity model `mix` with the parameter `beta`."""
    return 1 / ((1 - beta) / p + beta / o.mean())

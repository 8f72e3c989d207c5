"""The imputation model `offsets`: its cross-fitting, and its effect on the variance of DR."""

import numpy as np
from pytest import approx

import mnarbench
from mnarbench.estimation.batch import RatedCells
from mnarbench.estimation.imputation.offsets import CrossFittedOffsets
from mnarbench.estimation.imputation.regression import Offsets
from tests.support.estimation import ERRORS, LOG, MASK, PREDICTIONS, PROPENSITIES, RATINGS


def compute_leave_one_out(log, values):
    Offsets(log, RATINGS.shape, values, prior_count=5).replace_by_leave_one_out(values)
    return values


def test_a_leave_one_out_offset_is_independent_of_its_cell():
    log = RatedCells(*np.nonzero(MASK), RATINGS[MASK])
    original = compute_leave_one_out(log, log.rating.copy())
    for index, step in enumerate(np.eye(len(log.rating))):
        change = compute_leave_one_out(log, log.rating + step) - original
        assert change[index] == approx(0, abs=1e-12)
        assert abs(change).max() > 0.01


def test_the_total_uses_the_cross_fitted_value_of_a_logged_cell(monkeypatch):
    recorded_fits = []
    original_fit = CrossFittedOffsets.fit

    def fit_and_record(model, batch, get_weights):
        imputation = original_fit(model, batch, get_weights)
        recorded_fits.append((imputation, batch))
        return imputation

    monkeypatch.setattr(CrossFittedOffsets, "fit", fit_and_record)
    mnarbench.evaluate(LOG, PREDICTIONS, PROPENSITIES, imputation="offsets")
    imputation, batch = recorded_fits[0]
    unlogged = imputation.impute_block(slice(None), PREDICTIONS)[~MASK]
    logged = ERRORS[MASK] - batch.concatenate_term(imputation.compute_residuals)
    assert imputation.total == approx(unlogged.sum() + logged.sum())


def run_sndr_trials(imputation):
    overrides = {
        "users": 150,
        "items": 150,
        "ratings.offsets": 1.5,
        "scenarios.Flat": {"kind": "map", "to": [3.5] * 5},
        "observation.alpha": 0.9,
        "observation.density": 0.15,
        "imputation.kind": imputation,
    }
    results = mnarbench.estimate(
        "learning", overrides=overrides, scenarios="Flat", estimators="SNDR", trials=150
    )
    (record,) = results.estimates()
    return record


def test_offsets_reduce_the_variance_if_users_and_items_differ():
    with_offsets = run_sndr_trials("offsets")
    with_bins = run_sndr_trials("bins")
    for record in with_offsets, with_bins:
        assert abs(record.bias) < 3 * record.bias_mcse
        assert record.coverage > 0.9
    assert with_offsets.std < 0.8 * with_bins.std

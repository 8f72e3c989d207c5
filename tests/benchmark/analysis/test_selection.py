"""Model selection among scenarios that share their masks."""

import numpy as np
from pytest import approx

import mnarbench
from tests.support.commands import SMALL_OVERRIDES


def index_by_estimator(records):
    return {record.estimator: record for record in records}


def test_selection_equals_dense_numpy_on_shared_masks():
    overrides = SMALL_OVERRIDES | {"propensity.kind": "exact"}
    world = mnarbench.simulate("selection", overrides=overrides)
    masks = np.array([world.mask("Low", trial) for trial in range(60)])
    assert (world.mask("High", 59) == masks[-1]).all()

    errors = np.array([(world.predictions(name) - world.ratings) ** 2 for name in world.scenarios])
    cell_count = errors[0].size
    truths = errors.mean(axis=(1, 2))
    ips_estimates = np.einsum("tui,sui->ts", masks / world.propensities, errors) / cell_count
    selected_indices = ips_estimates.argmin(axis=1)
    sums_of_squares = ((errors / world.propensities / cell_count) ** 2).sum(axis=(1, 2))
    margin = np.sqrt(np.log(2 * 5 / 0.05) / 2 * sums_of_squares.max())
    bounds = ips_estimates.min(axis=1) + margin

    results = mnarbench.estimate("selection", overrides=overrides, trials=60)
    (record,) = (record for record in results.selection() if record.estimator == "IPS")
    assert record.hit_rate == approx((selected_indices == truths.argmin()).mean())
    assert record.regret == approx((truths[selected_indices] - truths.min()).mean())
    assert record.slack == approx((bounds - truths[selected_indices]).mean())
    assert record.violations == 0
    assert record.holds is True


def test_each_loss_selects_among_its_own_candidates():
    options = {
        "overrides": SMALL_OVERRIDES,
        "trials": 12,
        "estimators": "IPS",
        "results": "results",
    }
    mnarbench.estimate("selection", loss="mse", **options)
    mnarbench.estimate("selection", loss="mae", scenarios=["Low", "High"], **options)
    results = mnarbench.load()
    candidate_counts = {record.loss: record.candidates for record in results.selection()}
    assert candidate_counts == {"mse": 5, "mae": 2}
    assert "among 2 candidates" in results.report()


def test_ips_selects_the_best_model_and_naive_does_not():
    records = index_by_estimator(mnarbench.estimate("selection", trials=100).selection())
    naive = records["Naive"]
    ips = records["IPS"]
    assert naive.most_picked != naive.best
    assert ips.most_picked == naive.best
    assert naive.regret > 2 * ips.regret


def test_scenario_with_versus_is_no_candidate():
    overrides = SMALL_OVERRIDES | {"scenarios.Low.versus": "High"}
    options = {"overrides": overrides, "trials": 3, "estimators": "IPS"}
    (record,) = mnarbench.estimate("selection", **options).selection()
    assert record.candidates == 4
    assert "Low" not in (record.best, record.most_picked)
    assert not mnarbench.estimate("selection", scenarios=["Low", "High"], **options).selection()

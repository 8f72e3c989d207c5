"""The built-in estimators: worked examples, identities, and the contract that all must satisfy."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench._utils.config import parse_config
from mnarbench.estimation.batch import GroundTruth
from mnarbench.estimation.estimators.catalogue import DEFAULT_ESTIMATORS, ESTIMATORS
from mnarbench.estimation.imputation.bins import BinnedImputation
from mnarbench.estimation.imputation.steck import Steck
from mnarbench.estimation.pipeline import run_estimator
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MAE, MSE
from tests.support.estimation import (
    build_batch,
    build_fixed_batch,
    draw_population,
    run_small_study,
)

LOG_ESTIMATORS = [name for name, kind in ESTIMATORS.items() if not kind.reads_random_sample]
LIMITED_ESTIMATORS = [name for name, kind in ESTIMATORS.items() if kind.limited]


def compute_estimate(name, batch, **parameters):
    (estimate,) = run_estimator(parse_config(ESTIMATORS[name], parameters, name), [batch])
    return estimate.value


def test_the_table_starts_with_the_default_estimators():
    assert tuple(ESTIMATORS)[: len(DEFAULT_ESTIMATORS)] == DEFAULT_ESTIMATORS


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("EIB", {}, 3),
        ("IPS", {}, 18),
        ("DR", {}, 9.333333),
        ("Clipped-IPS", {"cap": 5}, 10.5),
        ("Clipped-DR", {"cap": 5}, 6),
        ("Switch-DR", {"tau": 5}, 2.666667),
        ("DRos", {"lambda": 20}, 3.537037),
        ("DR-lambda", {"lambda": 0.1}, 6.051895),
        ("Naive", {}, 4.666667),
        ("SNIPS", {}, 6.75),
        ("NCIS", {"cap": 5}, 5.727273),
        ("SNDR", {}, 4.958333),
        ("TDR", {}, 3.365385),
    ],
)
def test_estimate_matches_the_six_cell_example(name, parameters, expected):
    batch = build_fixed_batch(
        errors=[1, 4, 0, 9, 1, 4],
        imputed_errors=[2, 3, 1, 5, 1, 2],
        propensities=[0.5, 0.25, 0.5, 0.1, 0.8, 0.2],
        mask=[1, 1, 0, 1, 0, 0],
    )
    assert compute_estimate(name, batch, **parameters) == approx(expected, abs=1e-6)


def test_mrdr_matches_the_six_cell_example_with_one_bin():
    errors = np.array([1.0, 4, 0, 9, 1, 4])
    rows = Rows(MAE, np.zeros(3), errors[[0, 1, 3]], np.array([0.5, 0.25, 0.1]))
    batch = build_batch([rows], errors, BinnedImputation(bins=1), total_weight=None)
    # The imputation weights are 2, 12 and 90, so ê = (2·1 + 12·4 + 90·9) / 104 on every cell.
    imputed_error = 860 / 104
    expected = imputed_error + (108 - 16 * imputed_error) / 6
    assert compute_estimate("MRDR", batch) == approx(expected)


def test_totals_match_the_toy_example_of_wang_2019():
    batch = build_fixed_batch(
        errors=[[2, 2, 1]] * 2,
        imputed_errors=[[1.5, 1.5, 0.5]] * 2,
        propensities=[[0.3, 0.3, 0.4]] * 2,
        mask=[[1, 0, 0], [0, 0, 1]],
    )
    totals = [6 * compute_estimate(name, batch) for name in ("EIB", "IPS", "DR")]
    assert totals == approx([8, 9.1667, 9.9167], abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_estimators_coincide_in_their_special_cases(seed):
    errors, imputed_errors, propensities, mask = draw_population(seed)
    uniform = build_fixed_batch(errors, imputed_errors, np.full_like(errors, 0.3), mask)
    assert compute_estimate("SNIPS", uniform) == approx(compute_estimate("Naive", uniform))

    unimputed = build_fixed_batch(errors, np.zeros_like(errors), propensities, mask)
    assert compute_estimate("DR", unimputed) == approx(compute_estimate("IPS", unimputed))
    assert compute_estimate("SNDR", unimputed) == approx(compute_estimate("SNIPS", unimputed))

    batch = build_fixed_batch(errors, imputed_errors, propensities, mask)
    for name, parameters, equivalent_name in [
        ("NCIS", {"cap": np.inf}, "SNIPS"),
        ("Clipped-IPS", {"cap": np.inf}, "IPS"),
        ("Clipped-DR", {"cap": np.inf}, "DR"),
        ("Clipped-DR", {"cap": 1}, "EIB"),
        ("Switch-DR", {"tau": np.inf}, "DR"),
        ("DRos", {"lambda": np.inf}, "DR"),
        ("DR-lambda", {"lambda": 0}, "DR"),
        ("DR-lambda", {"lambda": 1}, "EIB"),
    ]:
        expected = compute_estimate(equivalent_name, batch)
        assert compute_estimate(name, batch, **parameters) == approx(expected)


@pytest.mark.parametrize("name", LIMITED_ESTIMATORS)
def test_elasticity_matches_the_numerical_derivative(name):
    estimator = ESTIMATORS[name].from_cap(20)
    for weight in 1.5, 8, 19, 21, 70, 500:
        upper, _ = estimator.limit_weight(weight * (1 + 1e-6), estimator.parameter)
        lower, _ = estimator.limit_weight(weight * (1 - 1e-6), estimator.parameter)
        limited_weight, elasticity = estimator.limit_weight(weight, estimator.parameter)
        assert limited_weight * elasticity == approx((upper - lower) / 2e-6, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("name", LOG_ESTIMATORS)
class TestContract:
    rng = np.random.default_rng(0)
    rating = rng.integers(1, 6, 30).astype(float)
    prediction = rng.uniform(0, 6, 30)
    propensity = rng.uniform(0.01, 0.9, 30)
    count = rng.integers(0, 4, 30)
    error = (prediction - rating) ** 2

    def compute_value_and_stderr(self, name, chunks, all_predictions=None, total_weight=5000.0):
        if all_predictions is None:
            all_predictions = np.tile(self.prediction, 5)
        truth = GroundTruth(self.error.sum(), 0.4, None)
        batch = build_batch(chunks, all_predictions, Steck(), total_weight, truth)
        (estimate,) = run_estimator(ESTIMATORS[name](), [batch])
        return estimate.value, np.nan_to_num(estimate.stderr)

    def build_rows(self, index=slice(None), count=None):
        return Rows(MSE, self.rating[index], self.prediction[index], self.propensity[index], count)

    def test_a_count_is_equivalent_to_repeated_rows(self, name):
        repeated = self.build_rows(np.repeat(np.arange(30), self.count))
        counted = self.build_rows(count=self.count.astype(float))
        expected = self.compute_value_and_stderr(name, [repeated])
        assert self.compute_value_and_stderr(name, [counted]) == approx(expected)

    def test_the_result_is_independent_of_order_and_chunking(self, name):
        chunks = [self.build_rows(slice(None, 9, -1)), self.build_rows(slice(10))]
        expected = self.compute_value_and_stderr(name, [self.build_rows()])
        assert self.compute_value_and_stderr(name, chunks) == approx(expected)

    def test_a_complete_log_gives_the_truth_with_zero_stderr(self, name):
        rows = Rows(MSE, self.rating, self.prediction, np.ones(30))
        value, stderr = self.compute_value_and_stderr(name, [rows], self.prediction, 30.0)
        assert value == approx(self.error.mean(), rel=1e-3)
        assert stderr == approx(0, abs=1e-9)

    def test_an_empty_log_gives_nan_only_if_self_normalized(self, name):
        value, _ = self.compute_value_and_stderr(name, [self.build_rows(slice(0))])
        assert np.isnan(value) == ESTIMATORS[name].normalized

    def test_the_input_arrays_are_not_modified(self, name):
        rows = self.build_rows()
        for array in rows.rating, rows.prediction, rows.propensity, rows.weight, rows.error:
            array.flags.writeable = False
        assert np.isfinite(self.compute_value_and_stderr(name, [rows])).all()


@pytest.mark.parametrize("kind", ["exact", "uniform", "naive-bayes", "popularity", "logistic"])
def test_masks_with_at_most_one_cell_give_missing_values(kind):
    overrides = {
        "users": 6,
        "items": 5,
        "observation.density": 0.03,
        "random_sample": 3,
        "propensity.kind": kind,
        "imputation.kind": "offsets",
    }
    results = mnarbench.estimate(
        overrides=overrides, scenarios="Skew", estimators=list(ESTIMATORS), trials=12
    )
    assert 0 < np.isnan(results.trials("Skew", "SNIPS")).sum() < 12


@pytest.mark.parametrize("kind", ["exact", "mix", "uniform", "noise", "naive-bayes"])
@pytest.mark.parametrize("observation", ["rating", "popularity"])
def test_every_estimator_accepts_a_floor_of_one(kind, observation):
    overrides = {
        "observation.kind": observation,
        "propensity.kind": kind,
        "propensity.floor": 1.0,
        "random_sample": 50,
    }
    scenarios = ["One", "Skew"]
    results = run_small_study(overrides, scenarios=scenarios, estimators=list(ESTIMATORS), trials=2)
    for scenario in scenarios:
        assert results.trials(scenario, "TDR") == approx(results.trials(scenario, "EIB"))

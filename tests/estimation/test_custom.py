"""A user's propensity models, imputation models, and estimators marked `@with_counts`."""

import importlib.util
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench import InputError
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES
from tests.support.estimation import FEW_TRIALS, run_small_study


def test_a_propensity_function_applies_to_every_estimator():
    def mix_propensities(sample, beta):
        return 1 / ((1 - beta) / sample.propensity + beta * sample.size / len(sample.user))

    overrides = SMALL_OVERRIDES | {"propensity.beta": 0, "propensity.function": mix_propensities}
    vary = {"propensity.parameters.beta": [0.2, 0.5]}
    custom = mnarbench.sweep(vary=vary, overrides=overrides, **FEW_TRIALS)
    built_in = run_small_study()
    for name in "EIB", "IPS", "NCIS", "DR":
        estimates = custom.trials("Skew", name, settings={"propensity.parameters.beta": 0.5})
        assert estimates == approx(built_in.trials("Skew", name))


def test_an_imputation_function_applies_to_every_estimator_that_imputes():
    def impute_constant_rating(sample):
        return 0.3 * (sample.prediction - 2) ** 2, 0.3 * ((sample.predictions - 2) ** 2).sum()

    names = ["EIB", "DR", "SNDR", "MRDR"]
    custom = run_small_study({"imputation.function": impute_constant_rating}, estimators=names)
    built_in = run_small_study({"imputation.omega": 0.3, "imputation.gamma": 2}, estimators=names)
    for name in names:
        assert custom.trials("Skew", name) == approx(built_in.trials("Skew", name))


@pytest.mark.parametrize(
    ("stage", "expected_oracles"),
    [("propensity", {"EIB", "IPS", "DR"}), ("imputation", {"EIB", "DR"})],
)
def test_the_oracle_mark_propagates_to_dependent_estimators(stage, expected_oracles):
    @mnarbench.oracle
    def read_ratings(sample):
        errors = (sample.predictions - sample.ratings) ** 2
        if stage == "propensity":
            return sample.propensity
        return sample.error, errors.sum()

    overrides = {f"{stage}.function": read_ratings}
    results = run_small_study(overrides, estimators=["Naive", "EIB", "IPS", "DR"])
    assert {record.estimator for record in results.estimates() if record.oracle} == expected_oracles


INVALID_RESULTS = [
    ("propensity", "sample.propensity[1:]", "not p̂ of the"),
    ("propensity", "0 * sample.propensity", "not above 0"),
    ("propensity", "sample.propensity * float('nan')", "returned nan"),
    ("propensity", "1 / sample.propensity", "not weights"),
    ("imputation", "sample.error", "not (ê of the observed cells"),
    ("imputation", "sample.error, 1 / 0", "ZeroDivisionError"),
]


@pytest.mark.parametrize(("stage", "expression", "cause"), INVALID_RESULTS)
def test_an_invalid_result_raises_an_input_error(stage, expression, cause):
    Path("bad.py").write_text(f"def f(sample):\n    return {expression}\n")
    spec = importlib.util.spec_from_file_location("bad", "bad.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with pytest.raises(InputError, match=re.escape(cause)):
        run_small_study({f"{stage}.function": module.f})


@pytest.mark.slow
@pytest.mark.parametrize(("stage", "expression", "cause"), INVALID_RESULTS)
def test_an_invalid_result_is_reported_with_its_file_and_line(run_cli, stage, expression, cause):
    Path("bad.py").write_text(f"def f(sample):\n    return {expression}\n")
    stderr = run_cli("estimate", *SMALL_OPTIONS, "--set", f"{stage}.function=bad.py:f", code=2)
    assert cause in stderr
    assert "bad.py, line" in stderr
    assert "trial 0" in stderr


def test_a_propensity_function_requires_input_propensities_only_if_it_reads_them():
    log = np.diag(np.arange(1.0, 10))
    result = mnarbench.evaluate(log, log + 1, lambda sample: np.full(9, 0.25))
    assert result.weights == approx(4)
    with pytest.raises(InputError, match="propensities to start from"):
        mnarbench.evaluate(log, log + 1, lambda sample: sample.propensity)


def run_marked_and_unmarked(function):
    @mnarbench.with_counts
    def call_function(sample):
        return function(sample)

    estimators = {"unmarked": function, "marked": call_function}
    return run_small_study(scenarios="Rot", estimators=estimators, trials=30)


def compute_unweighted_quantile(sample, level, reads_count):
    quantile = np.quantile(sample.error, level)
    if reads_count:
        return quantile + np.average(sample.error, weights=sample.count)
    return quantile


@pytest.mark.parametrize("reads_count", [False, True])
@pytest.mark.parametrize("level", [0.1, 0.5, 0.75, 0.9])
def test_with_counts_rejects_an_unweighted_quantile(level, reads_count):
    function = partial(compute_unweighted_quantile, level=level, reads_count=reads_count)
    results = run_marked_and_unmarked(function)
    assert list(results.failures) == ["marked"]
    assert "does not weigh each entry" in results.failures["marked"]


def compute_weighted_quantile(sample):
    return np.quantile(sample.error, 0.75, weights=sample.count, method="inverted_cdf")


def compute_maximum(sample):
    return sample.error.max()


def compute_mean_with_rng(sample):
    return sample.error.mean() + 0 * sample.rng.random() * sample.count.sum()


def compute_mean_with_entropy(sample):
    return sample.error.mean() + 1e-12 * np.random.default_rng().random() * sample.count.sum()


@pytest.mark.parametrize(
    "function",
    [compute_weighted_quantile, compute_maximum, compute_mean_with_rng, compute_mean_with_entropy],
)
def test_with_counts_does_not_change_the_result_of_an_accepted_function(function):
    results = run_marked_and_unmarked(function)
    assert results.trials("Rot", "marked") == approx(results.trials("Rot", "unmarked"))

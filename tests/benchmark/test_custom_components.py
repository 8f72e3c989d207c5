"""Studies, stored runs and reports with a user's functions or a refitted propensity model."""

from pathlib import Path

import pytest
from pytest import approx

import mnarbench
from mnarbench import InputError
from tests.support.commands import SMALL_OVERRIDES
from tests.support.estimation import FEW_TRIALS, run_small_study


@pytest.mark.slow
def test_the_leaderboard_adds_a_custom_estimator_to_the_built_in_ones(run_cli):
    Path("mine.py").write_text("def mine(sample):\n    return sample.error.mean()\n")
    options = "--study", "leaderboard", "--scenario", "One", "--trials", 5
    worlds = 'world="small, exact","small, mixed"'
    stdout = run_cli("sweep", *options, "--vary", worlds, "--estimator", "mine.py:mine")
    assert "mine" in stdout
    assert "Calibrated" in stdout


def compute_relative_ips_bias(overrides):
    results = mnarbench.sweep(
        "leaderboard",
        {"world": ["rating, mixed"]},
        overrides=overrides,
        scenarios="Rot",
        estimators="IPS",
        trials=20,
        results="out",
    )
    (record,) = results.estimates()
    return record.bias / record.truth


def test_overrides_take_precedence_over_a_named_world_and_are_stored_separately():
    def double_propensities(sample):
        return 2 * sample.propensity

    assert compute_relative_ips_bias({}) < -0.15
    assert abs(compute_relative_ips_bias({"propensity.kind": "exact"})) < 0.02
    assert compute_relative_ips_bias({"propensity.function": double_propensities}) < -0.55


def test_an_alias_in_a_stored_run_refers_to_the_latest_function():
    def return_two(sample):
        return 2

    for function, expected in (lambda sample: 1, 1), (return_two, 2):
        results = run_small_study(estimators={"custom": function}, results="out")
        assert results.trials("Skew", "custom") == approx(expected)


def test_a_function_parameter_that_changes_estimates_is_not_reported_as_ineffective():
    def impute_constant(sample, value):
        return 0 * sample.error + value, value * sample.size

    results = mnarbench.sweep(
        vary={"imputation.parameters.value": [0, 5]},
        overrides=SMALL_OVERRIDES | {"imputation.function": impute_constant},
        estimators=["EIB", "Naive"],
        **FEW_TRIALS,
    )
    assert "changes none" not in results.report(sections="estimates")


def test_the_theory_section_explains_why_it_is_empty_for_a_model_without_a_limit():
    results = run_small_study({"propensity.kind": "popularity"})
    with pytest.raises(InputError, match="large-sample limit"):
        results.report(sections="theory")

"""Access control of `Sample`: only an oracle may read data that reveals unobserved ratings."""

import pytest
from pytest import approx

import mnarbench
from tests.support.commands import SMALL_OVERRIDES
from tests.support.estimation import run_small_study


@pytest.mark.parametrize("attribute", ["ratings", "propensities"])
def test_only_an_oracle_reads_data_that_reveals_unobserved_ratings(attribute):
    def compute_mean(sample):
        return getattr(sample, attribute).mean()

    overrides = {"propensity.kind": "exact"}
    failures = run_small_study(overrides, estimators=compute_mean).failures
    assert "@mnarbench.oracle" in failures["compute_mean"]

    (record,) = run_small_study(overrides, estimators=mnarbench.oracle(compute_mean)).estimates()
    world = mnarbench.simulate(overrides=SMALL_OVERRIDES | overrides)
    assert record.oracle
    assert record.mean == approx(getattr(world, attribute).mean())


@pytest.mark.parametrize("kind", ["exact", "noise", "popularity", "logistic"])
def test_any_function_reads_propensities_that_are_independent_of_the_ratings(kind):
    def compute_max_mismatch(sample):
        return abs(sample.propensities[sample.user, sample.item] / sample.propensity - 1).max()

    overrides = {"observation.kind": "logistic", "propensity.kind": kind}
    (record,) = run_small_study(overrides, estimators=compute_max_mismatch).estimates()
    assert not record.oracle
    assert record.mean < 1e-12


def test_propensities_that_depend_on_a_scenario_reveal_ratings():
    def sum_propensities(sample):
        return sample.propensities.sum()

    overrides = {"observation.kind": "uniform", "observation.shown_by": "Rot"}
    results = run_small_study(overrides, estimators=sum_propensities)
    assert "@mnarbench.oracle" in results.failures["sum_propensities"]

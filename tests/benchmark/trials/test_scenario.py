"""The benchmark measures what a user gets: a trial equals `evaluate` on that trial's mask."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.metrics.registry import METRICS

BASE_OVERRIDES = {
    "users": 90,
    "items": 70,
    "observation.density": 0.1,
    "random_sample": 900,  # It has every user and item, so `evaluate` keeps the whole population.
    "propensity.kind": "exact",
    "imputation.kind": "steck",
}
# `evaluate` and a study have different default caps, so these estimators get explicit ones.
CAPPED_ESTIMATORS = [
    "NCIS(cap=22)",
    "Clipped-IPS(cap=22)",
    "Clipped-DR(cap=22)",
    "Switch-DR(tau=22)",
    "DRos(lambda=30000)",
    "DR-lambda(lambda=0.001)",
]
UNCAPPED_ESTIMATORS = [
    name for name, kind in ESTIMATORS.items() if not kind.reads_truth and not kind.limited
]
ESTIMATORS = UNCAPPED_ESTIMATORS + CAPPED_ESTIMATORS
TRIAL = 2

USER_FUNCTIONS = """
import numpy as np

def shrink_propensities(sample, share=0.1):
    noise = sample.rng.uniform(0.05, 0.1, len(sample.user))
    return (1 - share) * sample.propensity + share * noise

def impute_by_item(sample):
    means = np.bincount(sample.item, sample.error, sample.shape[1]) / 7
    return means[sample.item], means.sum() * sample.shape[0] + 0 * sample.predictions.sum()

def estimate_from_half(sample):
    is_used = sample.rng.random(len(sample.user)) < 0.5
    terms = 2 * is_used * (sample.error - sample.imputed) / sample.propensity / sample.size
    return sample.imputed_total / sample.size + terms.sum(), np.sqrt((terms**2).sum())
"""


def evaluate_trial_log(study, overrides, scenario, loss, estimators):
    """The estimates of `evaluate`, by estimator, on the shuffled log of the trial `TRIAL`."""
    simulation = mnarbench.simulate(study, overrides=overrides, scenarios=scenario)
    user, item = np.nonzero(simulation.mask(scenario, TRIAL))
    rating = simulation.ratings[user, item]
    order = np.random.default_rng(0).permutation(len(user))
    propensities = overrides["propensity.kind"]
    if propensities == "exact":
        propensities = simulation.propensities
    if "propensity.function" in overrides:
        propensities = [propensities, overrides["propensity.function"]]
    user_features, item_features = simulation.features
    evaluation = mnarbench.evaluate(
        {"user": user[order], "item": item[order], "rating": rating[order]},
        simulation.predictions(scenario),
        propensities=propensities,
        random_sample=simulation.random_sample(scenario, TRIAL),
        loss=loss,
        estimators=estimators,
        imputation=overrides.get("imputation.function", overrides["imputation.kind"]),
        user_features=user_features,
        item_features=item_features,
    )
    return {record.estimator: record for record in evaluation.estimates}


def assert_trial_matches_evaluate(study, overrides, scenario, loss, estimators):
    """Compare the estimates and intervals, and return the records of `evaluate`."""
    overrides = BASE_OVERRIDES | overrides
    results = mnarbench.estimate(
        study,
        overrides=overrides,
        scenarios=scenario,
        loss=loss,
        estimators=estimators,
        trials=TRIAL + 1,
        jobs=1,
    )
    assert not results.failures
    records = evaluate_trial_log(study, overrides, scenario, loss, estimators)
    series_by_name = {series.metadata.estimator: series for series in results._run.series}
    assert len(series_by_name) == len(estimators)
    assert series_by_name.keys() - records.keys() <= {"TDR"}
    for name in series_by_name.keys() & records.keys():
        series = series_by_name[name]
        record = records[name]
        margins = [np.nan, np.nan]
        if record.low is not None:
            margins = [record.estimate - record.low, record.high - record.estimate]
        assert series.estimate[TRIAL] == approx(record.estimate, rel=1e-6), name
        assert series.margins[:, TRIAL] == approx(margins, rel=2e-5, abs=2e-7, nan_ok=True), name
    return records


def list_model_cases():
    """Every pair of a propensity and an imputation model. Each model is in one quick case."""
    cases = []
    for row, propensity in enumerate(["exact", "naive-bayes", "popularity", "logistic"]):
        for column, imputation in enumerate(["offsets", "bins", "steck", "none"]):
            marks = [] if row == column else [pytest.mark.slow]
            cases.append(pytest.param(propensity, imputation, marks=marks))
    return cases


@pytest.mark.parametrize(("propensity", "imputation"), list_model_cases())
def test_trial_matches_evaluate_with_every_model(propensity, imputation, exercised_paths):
    overrides = {"propensity.kind": propensity, "imputation.kind": imputation}
    records = assert_trial_matches_evaluate("learning", overrides, "Skew", "mse", ESTIMATORS)
    assert sum(record.low is not None for record in records.values()) > 12
    needs_ids = propensity in ("popularity", "logistic") or imputation == "offsets"
    expected_path = TrialPath.CELLS if needs_ids else TrialPath.STRATIFIED
    assert exercised_paths["Skew", "DR"] is expected_path


NAIVE_BAYES = {"propensity.kind": "naive-bayes"}
BINS = {"imputation.kind": "bins"}
POPULARITY = {"observation.kind": "popularity", "observation.density": 0.03}
EXPOSURE = {"observation.shown_by": "Skew", "observation.exposure": -0.3}
LOGISTIC = {
    "observation.kind": "logistic",
    "observation.features": 2,
    "propensity.kind": "logistic",
}


@pytest.mark.parametrize(
    ("study", "scenario", "loss", "overrides", "expected_path"),
    [
        ("wang2019", "One", "mse", {}, TrialPath.POOLED),
        ("wang2019", "CRS", "mae", NAIVE_BAYES | BINS, TrialPath.POOLED),
        ("wang2019", "Skew", "mae", {}, TrialPath.STRATIFIED),
        ("wang2019", "Skew", "rmse", {}, TrialPath.STRATIFIED),
        ("wang2019", "Rot", "dcg@10", {}, TrialPath.STRATIFIED),
        ("wang2019", "Skew", "precision@5", {"imputation.kind": "offsets"}, TrialPath.CELLS),
        ("wang2019", "Four", "mse", POPULARITY, TrialPath.QUADRATURE),
        pytest.param(
            "learning", "Skew", "mse", EXPOSURE, TrialPath.QUADRATURE, marks=pytest.mark.slow
        ),
        pytest.param(
            "wang2019",
            "Skew",
            "mse",
            POPULARITY | BINS,
            TrialPath.CELLS,
            marks=pytest.mark.slow,
        ),
        ("learning", "Skew", "mse", LOGISTIC, TrialPath.CELLS),
    ],
)
def test_trial_matches_evaluate_on_every_path_and_metric(
    study, scenario, loss, overrides, expected_path, exercised_paths
):
    assert_trial_matches_evaluate(study, overrides, scenario, loss, ESTIMATORS)
    assert exercised_paths[scenario, "DR"] is expected_path


def test_new_ranking_metric_needs_only_its_discount(monkeypatch, exercised_paths):
    def compute_reciprocal_rank(rank):
        return 1 / rank

    metric = RankingMetric(name="rr@K", title="RR@K", discount=compute_reciprocal_rank)
    monkeypatch.setattr("mnarbench.metrics.registry.METRICS", [*METRICS, metric])
    assert_trial_matches_evaluate("wang2019", {}, "Skew", "rr@5", ["IPS", "DR"])
    assert set(exercised_paths.values()) == {TrialPath.STRATIFIED}


@pytest.mark.slow  # Functions from a file run in a worker process.
def test_trial_matches_evaluate_with_user_functions():
    Path("functions.py").write_text(USER_FUNCTIONS)
    estimators = ["SNIPS", "SNDR", "MRDR", "functions.py:estimate_from_half"]
    overrides = {
        "propensity.function": "functions.py:shrink_propensities(share=0.05)",
        "imputation.kind": "offsets",
        "imputation.function": "functions.py:impute_by_item",
    }
    customized = assert_trial_matches_evaluate("learning", overrides, "Skew", "mse", estimators)
    overrides = {"imputation.kind": "none"}
    built_in = assert_trial_matches_evaluate("learning", overrides, "Skew", "mse", estimators)
    for name in "SNIPS", "SNDR", "estimate_from_half":
        assert customized[name].estimate != built_in[name].estimate, name


@pytest.mark.parametrize("scenario", ["One", "Skew"])
@pytest.mark.parametrize("propensity", ["exact", "naive-bayes"])
@pytest.mark.parametrize("imputation", ["steck", "bins"])
def test_user_estimator_gets_the_same_sample_in_a_trial_and_in_evaluate(
    scenario, propensity, imputation, exercised_paths
):
    samples = []

    def record_sample(sample):
        samples.append(sample)
        return 1.0

    overrides = {"propensity.kind": propensity, "imputation.kind": imputation}
    assert_trial_matches_evaluate("wang2019", overrides, scenario, "mse", [record_sample])
    assert exercised_paths[scenario, "record_sample"] is TrialPath.CELLS

    # No sample has been read yet, so this fails if a later trial overwrote an earlier one's cells.
    first_sample, *_, trial_sample, log_sample = samples
    assert first_sample.user.tolist() != trial_sample.user.tolist()
    attributes = "user item rating prediction error propensity imputed count imputed_total"
    for name in attributes.split():
        assert getattr(trial_sample, name) == approx(getattr(log_sample, name), rel=1e-6), name
    assert trial_sample.rng.random() == log_sample.rng.random()

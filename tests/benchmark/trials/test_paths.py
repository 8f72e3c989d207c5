"""The trial path that each setting takes. All paths give the same numbers, at different speeds."""

from pathlib import Path

import numpy as np
import pytest

import mnarbench
from mnarbench.benchmark.trials.paths import TrialPath, select_population_path, select_trial_path
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.metrics.pointwise import PointwiseMetric
from mnarbench.metrics.registry import METRICS, get_metric
from mnarbench.study.loading import load_study

TINY = {"users": 40, "items": 30, "observation.density": 0.05}
POPULARITY = {"observation.kind": "popularity", "observation.alpha": 0.9}
NOISE = {"propensity.kind": "noise"}
FLOOR = {"propensity.floor": 0.03}


def estimate_from_cells(sample):
    return sample.error.sum() / sample.size


@mnarbench.with_counts
def estimate_from_counts(sample):
    return (sample.count * sample.error).sum() / sample.size


def compute_cubic_error(prediction, rating):
    return np.abs(prediction - rating) ** 3


# The cells of a stratum share their prediction in the scenario Rot, and do not in Skew.
@pytest.mark.parametrize(
    ("scenario", "loss", "estimator", "overrides", "expected_path"),
    [
        # The world and the metric
        ("Rot", "mse", "DR", {}, TrialPath.POOLED),
        ("Rot", "cubic", "DR", {}, TrialPath.POOLED),
        ("Rot", "dcg@5", "DR", {}, TrialPath.STRATIFIED),
        ("Rot", "mse", "DR", {"shared_masks": True}, TrialPath.STRATIFIED),
        ("Rot", "mse", "DR", {"scenarios.Rot.versus": "CRS"}, TrialPath.CELLS),
        ("Skew", "mse", "DR", {}, TrialPath.STRATIFIED),
        ("Skew", "mae", "DR", {}, TrialPath.STRATIFIED),
        ("Skew", "cubic", "DR", {}, TrialPath.CELLS),
        # Propensities that differ from cell to cell
        ("Rot", "mae", "DR", POPULARITY, TrialPath.QUADRATURE),
        ("Rot", "mse", "DR", {"observation.hidden_items": 0.1}, TrialPath.QUADRATURE),
        ("Rot", "mse", "DR", NOISE, TrialPath.QUADRATURE),
        ("Skew", "mse", "DR", POPULARITY, TrialPath.QUADRATURE),
        ("Skew", "dcg@5", "DR", POPULARITY, TrialPath.QUADRATURE),
        ("Skew", "mae", "DR", POPULARITY, TrialPath.CELLS),
        ("Skew", "mae", "DR", NOISE, TrialPath.CELLS),
        ("Skew", "mse", "DR", POPULARITY | {"imputation.kind": "bins"}, TrialPath.CELLS),
        ("Rot", "mse", "DR", POPULARITY | {"observation.item_sigma": 1}, TrialPath.CELLS),
        ("Rot", "mse", "Calibrated", POPULARITY, TrialPath.CELLS),
        # The propensity model
        ("Rot", "mse", "DR", {"propensity.kind": "naive-bayes"}, TrialPath.POOLED),
        ("Rot", "mse", "DR", {"propensity.kind": "popularity"}, TrialPath.CELLS),
        ("Rot", "mse", "DR", FLOOR, TrialPath.POOLED),
        ("Rot", "mse", "DR", FLOOR | POPULARITY, TrialPath.CELLS),
        # The imputation model
        ("Skew", "mse", "DR", {"imputation.kind": "bins"}, TrialPath.STRATIFIED),
        ("Rot", "mse", "DR", {"imputation.kind": "offsets"}, TrialPath.CELLS),
        ("Rot", "mse", "IPS", {"imputation.kind": "offsets"}, TrialPath.POOLED),
        ("Skew", "mse", "IPS", POPULARITY | {"imputation.kind": "offsets"}, TrialPath.CELLS),
        # The estimator
        ("Rot", "mse", "StableDR", {}, TrialPath.POOLED),
        ("Skew", "mse", "StableDR", {}, TrialPath.CELLS),
        ("Skew", "mse", "Calibrated", {}, TrialPath.STRATIFIED),
        ("Skew", "dcg@5", "Calibrated", {}, TrialPath.CELLS),
        ("Rot", "mse", "TDR", {}, TrialPath.POOLED),
        ("Rot", "mse", "TDR", FLOOR, TrialPath.POOLED),
        ("Rot", "mse", "Combined", {"random_sample": 50}, TrialPath.CELLS),
        # A user's estimator
        ("Rot", "mse", estimate_from_cells, {}, TrialPath.CELLS),
        ("Rot", "mse", estimate_from_counts, {}, TrialPath.POOLED),
        ("Rot", "mse", estimate_from_counts, POPULARITY, TrialPath.CELLS),
        ("Skew", "mse", estimate_from_counts, {}, TrialPath.CELLS),
    ],
)
def test_setting_takes_the_expected_path(
    scenario, loss, estimator, overrides, expected_path, exercised_paths, monkeypatch
):
    cubic = PointwiseMetric(name="cubic", title="cubic error", value=compute_cubic_error)
    monkeypatch.setattr(
        "mnarbench.metrics.registry.METRICS", [*METRICS, cubic]
    )  # No kernel is compiled for it.
    mnarbench.estimate(
        overrides=TINY | overrides,
        scenarios=scenario,
        loss=loss,
        estimators=[estimator],
        trials=1,
        jobs=1,
    )
    assert list(exercised_paths.values()) == [expected_path]


@pytest.mark.parametrize(
    ("stage", "estimator", "expected_path"),
    [
        ("propensity", "IPS", TrialPath.CELLS),
        ("imputation", "DR", TrialPath.CELLS),
        ("imputation", "IPS", TrialPath.POOLED),
    ],
)
def test_user_function_for_a_stage_selects_the_expected_path(stage, estimator, expected_path):
    Path("functions.py").write_text("def fit_model(sample): ...")
    resolved_study = load_study(overrides={f"{stage}.function": "functions.py:fit_model"})
    study = resolved_study.study
    spec = study.get_world_spec("Rot", {})
    pipeline = study.build_pipeline(resolved_study.registry)
    path = select_trial_path(spec, get_metric("mse"), pipeline, study.estimators[estimator])
    assert path is expected_path


@pytest.mark.parametrize(
    ("scenario", "loss", "overrides", "expected_path"),
    [
        ("Rot", "mse", {}, TrialPath.POOLED),
        ("Skew", "mse", {}, TrialPath.STRATIFIED),
        ("Skew", "mse", POPULARITY, TrialPath.QUADRATURE),
        ("Skew", "mae", POPULARITY, TrialPath.CELLS),
        ("Rot", "mse", NOISE, TrialPath.CELLS),
    ],
)
def test_large_sample_limit_takes_the_expected_path(scenario, loss, overrides, expected_path):
    study = load_study(overrides=overrides).study
    spec = study.get_world_spec(scenario, {})
    assert (
        select_population_path(spec, get_metric(loss), Pipeline(study.propensity, study.imputation))
        is expected_path
    )

"""On every path a trial equals dense NumPy on its mask, and depends only on the seed."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench._utils.config import to_json_compatible
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from tests.support import reference
from tests.support.commands import SMALL_OVERRIDES, index_by_series

# Calibrated is slow and has no dense reference here. test_scenario.py checks it on every path.
ESTIMATOR_NAMES = [
    name
    for name, kind in ESTIMATORS.items()
    if not kind.reads_random_sample and name != "Calibrated"
]
POPULARITY = {"observation.kind": "popularity"}
NOISE = {"propensity.kind": "noise"}
BINS = {"imputation.kind": "bins"}

WORLDS = {
    "wang": {},
    "tiles": {"users": 300, "items": 200},
    "exact, uniform": {"propensity.kind": "exact", "observation.kind": "uniform"},
    "low rank": {"ratings.kind": "low-rank"},
    "popularity": POPULARITY,
    "noise": NOISE,
    "popularity, noise": POPULARITY | NOISE,
    "bins": BINS | {"imputation.bins": 7, "imputation.scale": 0.8},
    "many bins": BINS | {"imputation.bins": 60},
    "popularity, bins": POPULARITY | BINS,
    "fixed": {"imputation.omega": 0.3, "imputation.gamma": 2},
    "no imputation": {"imputation.kind": "none"},
    "oracle": {"imputation.kind": "oracle", "imputation.omega": 0.7},
    "shared": {"shared_masks": True},
    "exposure": {"observation.shown_by": "Skew", "observation.exposure": 0.3},
    "logistic": {"ratings.kind": "low-rank", "observation.kind": "logistic"},
}
# Those in which p or p̂ differs from cell to cell.
PER_CELL_WORLDS = {
    "popularity",
    "noise",
    "popularity, noise",
    "popularity, bins",
    "exposure",
    "logistic",
}
# Between them, these exercise every path of the built-in estimators. The other cases are slow.
QUICK_CASES = {
    ("wang", "mse"),
    ("bins", "mae"),
    ("popularity", "mse"),
    ("popularity, bins", "mse"),
    ("popularity, noise", "mae"),
}


def list_world_cases():
    cases = []
    for world in WORLDS:
        for loss in "mse", "mae":
            marks = [] if (world, loss) in QUICK_CASES else [pytest.mark.slow]
            cases.append(pytest.param(world, loss, marks=marks))
    return cases


def get_expected_paths(world, loss):
    if world in PER_CELL_WORLDS:
        has_nodes = loss == "mse" and "bins" not in world
        skew_path = TrialPath.QUADRATURE if has_nodes else TrialPath.CELLS
        return {"One": TrialPath.QUADRATURE, "Skew": skew_path}
    if world == "shared":
        return {"One": TrialPath.STRATIFIED, "Skew": TrialPath.STRATIFIED}
    return {"One": TrialPath.POOLED, "Skew": TrialPath.STRATIFIED}


def compute_reference_estimates(simulation, scenario, loss, mask):
    """The estimates for `mask` by dense NumPy. With p as `mask`, their large-sample values."""
    study = simulation.study
    if study.propensity.get_kind() == "noise":
        (path,) = Path("out").glob("*/estimated-propensities.npy")
        estimated_propensities = np.load(path)
    else:
        beta = getattr(study.propensity, "beta", 0)
        estimated_propensities = reference.mix_propensities(simulation.propensities, mask, beta)
    cap = 48 if study.name == "wang2019" else 50
    return reference.compute_estimates(
        mask,
        simulation.ratings,
        simulation.predictions(scenario),
        estimated_propensities,
        loss,
        to_json_compatible(study.imputation),
        study.scenarios[scenario].oracle_omega,
        cap,
    )


def assert_estimates_match_numpy(study, overrides, loss, expected_paths, exercised_paths):
    """Compare two trials and the limit, in each scenario that `expected_paths` names."""
    options = {
        "overrides": SMALL_OVERRIDES | overrides,
        "seed": 3,
        "scenarios": list(expected_paths),
    }
    simulation = mnarbench.simulate(study, results="out", **options)
    results = mnarbench.estimate(
        study, estimators=ESTIMATOR_NAMES, loss=loss, trials=103, jobs=1, **options
    )
    records = index_by_series(results.estimates())
    theories = index_by_series(results.theory())
    for scenario, expected_path in expected_paths.items():
        for trial in 0, 102:  # They lie in different blocks.
            mask = simulation.mask(scenario, trial)
            estimates = compute_reference_estimates(simulation, scenario, loss, mask)
            for name, expected in estimates.items():
                assert exercised_paths[scenario, name] is expected_path, name
                assert results.trials(scenario, name)[trial] == approx(expected, rel=1e-9), name

        predictions = simulation.predictions(scenario).astype(float)
        truth = reference.LOSS[loss](predictions, simulation.ratings).mean()
        limits = compute_reference_estimates(simulation, scenario, loss, simulation.propensities)
        for name, limit in limits.items():
            assert records[scenario, name].truth == approx(truth, rel=1e-7), name
            assert records[scenario, name].expected == approx(limit, rel=1e-7), name
            if (scenario, name) in theories:
                assert theories[scenario, name].lemma_bias == approx(limit - truth, abs=1e-9)


@pytest.mark.parametrize(("world", "loss"), list_world_cases())
def test_trials_and_limits_match_dense_numpy(world, loss, exercised_paths):
    expected_paths = get_expected_paths(world, loss)
    assert_estimates_match_numpy("wang2019", WORLDS[world], loss, expected_paths, exercised_paths)


@pytest.mark.parametrize(
    ("overrides", "discrete_path", "skew_path"),
    [
        ({}, TrialPath.POOLED, TrialPath.STRATIFIED),
        pytest.param(BINS, TrialPath.POOLED, TrialPath.STRATIFIED, marks=pytest.mark.slow),
        pytest.param(NOISE, TrialPath.QUADRATURE, TrialPath.CELLS, marks=pytest.mark.slow),
    ],
)
def test_log_loss_matches_dense_numpy(overrides, discrete_path, skew_path, exercised_paths):
    expected_paths = {"Three": discrete_path, "Skew": skew_path, "CRS": discrete_path}
    assert_estimates_match_numpy("guo2021", overrides, "log", expected_paths, exercised_paths)


@pytest.mark.parametrize(
    "world",
    [
        "wang",
        pytest.param("popularity", marks=pytest.mark.slow),
        pytest.param("bins", marks=pytest.mark.slow),
    ],
)
def test_threads_selections_and_resumption_change_no_number(world):
    options = {"overrides": SMALL_OVERRIDES | WORLDS[world]}
    uninterrupted = mnarbench.estimate(trials=130, jobs=1, **options)
    mnarbench.estimate(trials=1, results="out", **options)
    mnarbench.estimate(trials=37, jobs=5, results="out", loss=["mae", "mse"], **options)
    resumed = mnarbench.estimate(trials=130, jobs=3, results="out", **options)
    assert resumed.estimates() == uninterrupted.estimates()
    assert resumed.bounds() == uninterrupted.bounds()
    for scenario in "Rot", "Skew":
        selected = mnarbench.estimate(trials=130, scenarios=scenario, estimators="dr", **options)
        assert (selected.trials(scenario, "DR") == uninterrupted.trials(scenario, "DR")).all()


def test_different_seeds_give_different_trials():
    options = {"overrides": SMALL_OVERRIDES, "scenarios": "Skew", "trials": 5}
    first_trials = mnarbench.estimate(seed=0, **options).trials("Skew", "IPS")
    second_trials = mnarbench.estimate(seed=1, **options).trials("Skew", "IPS")
    assert not np.isin(first_trials, second_trials).any()


@pytest.mark.parametrize("observation", [{}, POPULARITY])
@pytest.mark.parametrize(("sample_size", "tolerance"), [(400, 0.2), (6400, 0.3)])
def test_naive_bayes_error_shrinks_with_the_sample_size(observation, sample_size, tolerance):
    propensity = {"propensity.kind": "naive-bayes", "propensity.sample": sample_size}
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES | observation | propensity,
        scenarios="Rot",
        estimators="IPS",
        trials=200,
    )
    (record,) = results.estimates()
    # In Rot the rating determines the error, 16 or 1, so IPS is the random sample's mean error.
    error_std = 15 * np.sqrt(0.5262 * 0.4738)
    assert record.rmse == approx(error_std / np.sqrt(sample_size), rel=tolerance)


@pytest.mark.parametrize(
    ("scenario", "overrides", "mask_checksum", "expected_estimate"),
    [
        ("One", {}, 3537622861, 0.19590972460421238),
        ("Skew", {}, 331190797, 2.1120895246803983),
        ("Rot", POPULARITY, 2011900338, 8.220659477076596),
        ("Skew", {"propensity.kind": "naive-bayes"}, 331190797, 2.80787434131176),
        ("Skew", NOISE, 331190797, 2.7185382251533285),
    ],
)
def test_seed_reproduces_release_0_1_0(scenario, overrides, mask_checksum, expected_estimate):
    options = {"overrides": {"users": 400} | overrides, "seed": 7, "scenarios": scenario}
    assert zlib.crc32(mnarbench.simulate(**options).mask(scenario, 3).tobytes()) == mask_checksum
    results = mnarbench.estimate(estimators="DR", trials=4, **options)
    assert results.trials(scenario, "DR")[3] == approx(expected_estimate, rel=1e-10)

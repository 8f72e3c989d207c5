"""Scenarios of the kind `trained`."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mnarbench
from mnarbench.learners.presets import LEARNERS
from mnarbench.study import trained
from mnarbench.study.loading import load_study

ON_LOG = {"kind": "trained", "trained_on": "log"}
LONG_TAILS = {"kind": "popularity", "alpha": 0.7, "exponents": [4, 4, 3, 2, 0], "density": 0.2}
LONG_TAILS |= {"user_sigma": 0.9, "item_sigma": 1.6}


def create_overrides(scenarios, observation=LONG_TAILS):
    overrides = {"users": 120, "items": 80, "ratings.kind": "low-rank"}
    return overrides | {"scenarios": scenarios, "observation": observation}


@pytest.fixture
def training_sets(monkeypatch):
    """The training set of each fit, in order."""
    recorded = []
    fit_learner = trained.fit_learner

    def record_fit(learner, data, *arguments):
        recorded.append(data)
        return fit_learner(learner, data, *arguments)

    monkeypatch.setattr(trained, "fit_learner", record_fit)
    return recorded


@pytest.mark.parametrize(
    "observation", [LONG_TAILS, {"kind": "given", "by_value": [0.05, 0.1, 0.2, 0.4, 0.8]}]
)
def test_training_log_has_the_true_propensities_and_is_independent_of_the_masks(
    training_sets, observation
):
    scenarios = {"A": ON_LOG | {"learner": "mf-ips"}}
    simulation = mnarbench.simulate(overrides=create_overrides(scenarios, observation))
    (data,) = training_sets
    p = simulation.propensities
    assert (data.propensity == p[data.user, data.item]).all()
    assert (data.rating == simulation.ratings[data.user, data.item]).all()
    assert len(data) == approx(p.sum(), abs=4 * np.sqrt(p.sum()))
    overlap = simulation.mask("A")[data.user, data.item].sum()
    assert overlap == approx((p**2).sum(), abs=4 * np.sqrt((p**2).sum()))


def test_recommender_is_trained_before_its_exposure_and_other_models_after(training_sets):
    scenarios = {"Deployed": ON_LOG, "New": ON_LOG}
    before = mnarbench.simulate(overrides=create_overrides(scenarios))
    observation = LONG_TAILS | {"shown_by": "deployed"}
    after = mnarbench.simulate(overrides=create_overrides(scenarios, observation))
    assert (after.predictions("Deployed") == before.predictions("Deployed")).all()
    assert not np.allclose(after.propensities, before.propensities)
    after.predictions("New")
    data = training_sets[-1]
    assert (data.propensity == after.propensities[data.user, data.item]).all()


def test_item_mean_matches_a_groupby():
    scenarios = {"A": ON_LOG | {"learner": "item-mean"}}
    mask = np.random.default_rng(0).random((120, 80)) < np.linspace(0, 0.3, 80)
    np.save("p.npy", mask.astype(float))  # Propensities of 0 and 1 determine the training log.
    overrides = create_overrides(scenarios, {"kind": "matrix", "file": "p.npy"})
    simulation = mnarbench.simulate(overrides=overrides)
    log = pd.DataFrame({"item": np.nonzero(mask)[1], "rating": simulation.ratings[mask]})
    prior = pd.DataFrame({"item": range(80), "rating": log.rating.mean()})
    expected = pd.concat([log, prior]).groupby("item").rating.mean().to_numpy()
    assert simulation.predictions("A") == approx(np.tile(expected, (120, 1)), rel=1e-6)


def test_sweep_trains_on_the_log_of_each_point():
    overrides = create_overrides({"A": ON_LOG})
    options = {"estimators": "IPS", "trials": 1, "jobs": 1}
    densities = [0.05, 0.3]
    results = mnarbench.sweep(
        vary={"observation.density": densities}, overrides=overrides, **options
    )
    for record, density in zip(results.estimates(), densities, strict=True):
        simulation = mnarbench.simulate(overrides=overrides | {"observation.density": density})
        errors = (simulation.predictions("A") - simulation.ratings) ** 2
        assert record.truth == approx(errors.mean())


@pytest.mark.slow
@pytest.mark.parametrize("trained_on", ["uniform", "log"])
def test_every_learner_gives_predictions_that_correlate_with_the_ratings(trained_on):
    settings = {"kind": "trained", "trained_on": trained_on}
    if trained_on == "uniform":
        settings["density"] = 0.3
    scenarios = {name: settings | {"learner": name} for name in LEARNERS}
    simulation = mnarbench.simulate(overrides=create_overrides(scenarios))
    ratings = simulation.ratings.ravel()
    for name in LEARNERS:
        assert np.corrcoef(simulation.predictions(name).ravel(), ratings)[0, 1] > 0.1, name


@pytest.mark.slow
def test_rare_labels_have_the_dense_truth_and_unbiased_ips_under_three_metrics():
    scenarios = {name: ON_LOG | {"learner": name} for name in ["MF", "item-mean"]}
    observation = LONG_TAILS | {"exponents": [0, 0], "user_sigma": 0.5, "item_sigma": 0.5}
    overrides = create_overrides(scenarios, observation)
    overrides |= {"ratings.values": [0, 1], "ratings.counts": [98.5, 1.5]}
    overrides["propensity.kind"] = "exact"
    simulation = mnarbench.simulate(overrides=overrides)
    labels = simulation.ratings
    assert labels.mean() == approx(0.015)
    results = mnarbench.estimate(
        overrides=overrides, estimators="IPS", loss=["mse", "log", "dcg@10"], trials=200
    )
    for record in results.estimates():
        predictions = simulation.predictions(record.scenario)
        if record.loss == "log":
            likelihoods = np.where(labels, predictions, 1 - predictions)
            assert record.truth == approx(-np.log(likelihoods).mean(), rel=1e-5)
        elif record.loss == "mse":
            assert record.truth == approx(((predictions - labels) ** 2).mean())
        assert abs(record.bias) < 4 * record.bias_mcse


def test_default_values_of_the_trained_keys_keep_the_released_identity():
    explicit = {"scenarios.MF.learner": "MF", "scenarios.MF.trained_on": "uniform"}
    assert load_study("leaderboard").identity == "d3793543e2"
    assert load_study("leaderboard", explicit).identity == "d3793543e2"
    assert load_study("leaderboard", {"scenarios.MF.trained_on": "log"}).identity != "d3793543e2"


def test_empty_training_log_is_rejected():
    overrides = create_overrides({"A": ON_LOG}, {"kind": "uniform", "density": 1e-9})
    with pytest.raises(mnarbench.InputError, match="scenario A: the training set is empty"):
        mnarbench.simulate(overrides=overrides)

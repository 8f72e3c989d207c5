"""The estimates of `evaluate` against independent values, and the coverage of their intervals."""

import json
from collections import defaultdict

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support import reference
from tests.support.evaluation import (
    LOG,
    OBSERVED,
    PROPENSITIES,
    RATINGS,
    SCORES,
    RandomPopulation,
    get_interval,
)

# By constant prediction, the MSE by the random sample, Naive, IPS and SNIPS.
COAT_ESTIMATES = {
    1: (3.0560, 4.2902, 3.5499, 3.4131),
    3: (2.1405, 1.8443, 2.1736, 2.0899),
    4: (4.6828, 3.6213, 4.6057, 4.4283),
}


def test_estimates_of_constant_models_on_coat(coat_directory, run_cli):
    arguments = ["--propensities", coat_directory / "propensities.ascii"]
    arguments += ["--random-sample", coat_directory / "test.ascii"]
    for constant in COAT_ESTIMATES:
        np.save(f"always{constant}.npy", np.full((290, 300), constant))
        arguments += ["--predictions", f"always{constant}.npy"]
    report = json.loads(
        run_cli("evaluate", coat_directory / "train.ascii", *arguments, "--format", "json")
    )
    estimates = {(row["model"], row["estimator"]): row["estimate"] for row in report["estimates"]}
    estimator_names = ("Random sample", "Naive", "IPS", "SNIPS")
    for constant, expected in COAT_ESTIMATES.items():
        actual = [estimates[f"always{constant}", name] for name in estimator_names]
        assert actual == approx(expected, abs=5e-5)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_estimates_equal_dense_numpy(loss):
    population = RandomPopulation()
    log = population.draw_log()
    model = population.models["a"]
    propensities = population.propensities
    evaluation = evaluate(log, {"a": model}, propensities, loss=loss, cap=50, imputation="bins")
    expected = reference.compute_estimates(
        log > 0, population.ratings, model, propensities, loss, {"kind": "bins"}, cap=50
    )
    del expected["DR-oracle"]
    estimates = {record.estimator: record.estimate for record in evaluation.estimates}
    assert {name: estimates[name] for name in expected} == approx(expected)


def test_nearly_constant_errors_give_snips_nearly_no_width():
    population = RandomPopulation()
    model = 1.0001 * population.ratings + 0.5
    evaluation = evaluate(population.draw_log(), model, population.propensities)
    snips = get_interval(evaluation, "SNIPS")
    ips = get_interval(evaluation, "IPS")
    assert (snips.low, snips.high) == approx((0.25, 0.25), abs=5e-4)
    assert ips.high - ips.low > 0.05


def test_a_log_with_one_rating_value_is_rejected():
    with pytest.raises(InputError, match="Give the negatives too"):
        evaluate(LOG.assign(rating=1), SCORES[OBSERVED])


@pytest.mark.slow
def test_intervals_of_models_and_their_difference_cover_the_truth():
    population = RandomPopulation(150, 100)
    true_mse = {
        name: ((model - population.ratings) ** 2).mean()
        for name, model in population.models.items()
    }
    hits = defaultdict(list)
    for _ in range(300):
        log = population.draw_log()
        sample = population.draw_ratings(0.02)
        evaluation = evaluate(log, population.models, population.propensities, random_sample=sample)
        for record in evaluation.estimates + evaluation.differences:
            if record.low is not None:
                truth = true_mse[record.model] - true_mse.get(record.versus, 0)
                is_covered = record.low <= truth <= record.high
                hits[record.estimator, record.model, record.versus].append(is_covered)

    coverage = defaultdict(list)
    for (estimator, _, _), series_hits in hits.items():
        coverage[estimator].append(np.mean(series_hits))
    weighting_estimators = ("IPS", "SNIPS", "DR", "SNDR", "MRDR", "TDR", "StableDR")
    for estimator in (*weighting_estimators, "Random sample", "Combined"):
        assert coverage[estimator] == approx([0.95] * 3, abs=0.04), estimator
    assert min(coverage["Naive"]) < 0.9


@pytest.mark.slow
def test_intervals_from_a_random_sample_allow_for_the_sampling_of_users():
    rng = np.random.default_rng(3)
    hits = {"Combined": [], "Random sample": []}
    model = SCORES + rng.normal(0, 1, (len(RATINGS), 1))
    truth = ((model - RATINGS) ** 2).mean()
    for _ in range(100):
        users = rng.integers(len(RATINGS), size=40)
        ratings = RATINGS[users]
        propensities = PROPENSITIES[users]
        log = ratings * (rng.random(ratings.shape) < propensities)
        sample = ratings * (rng.random(ratings.shape) < 0.3)
        evaluation = evaluate(log, model[users], propensities, random_sample=sample, unit="user")
        for estimator, estimator_hits in hits.items():
            interval = get_interval(evaluation, estimator)
            estimator_hits.append(interval.low <= truth <= interval.high)
    for estimator_hits in hits.values():
        assert 0.87 < np.mean(estimator_hits) < 1

"""Clicks, recall and designed samples in a study, against `evaluate` and the dense truth."""

from pathlib import Path

import numpy as np
import pytest

import mnarbench
from mnarbench import InputError
from tests.support.commands import index_by_series
from tests.support.evaluation import compute_ranks, get_interval

SMALL = {"users": 80, "items": 60, "observation.density": 0.3}


def run_trial(overrides, loss, estimator):
    """Return the simulation of the study `clicks`, and the record of Taste in its first trial."""
    overrides = SMALL | overrides | {"loss": loss}
    results = mnarbench.estimate("clicks", overrides=overrides, estimators=[estimator], trials=1)
    record = index_by_series(results.estimates())["Taste", estimator]
    return mnarbench.simulate("clicks", overrides=overrides), record


@pytest.mark.parametrize("loss", ["recall@5", "dcg@5"])
@pytest.mark.parametrize("estimator", ["Naive", "IPS"])
def test_trial_equals_evaluate(loss, estimator):
    world, record = run_trial({}, loss, estimator)
    mask = world.mask("Taste")
    scores = world.predictions("Taste")
    evaluation = mnarbench.evaluate(
        1.0 * mask, scores, world.propensities, loss=loss, positives_only=True
    )
    assert record.truth + record.bias == pytest.approx(get_interval(evaluation, estimator).estimate)

    ranks = compute_ranks(scores)
    hits = world.ratings * (ranks <= 5)
    truths = hits.sum() / world.ratings.sum(), (hits / np.log2(ranks + 1)).sum() / len(hits)
    assert record.truth == pytest.approx(truths[loss == "dcg@5"])


def test_mask_keeps_the_positives_of_the_full_mask():
    world = mnarbench.simulate("clicks", overrides=SMALL)
    full = mnarbench.simulate("clicks", overrides=SMALL | {"observation.positives_only": False})
    assert np.array_equal(world.mask("Taste"), full.mask("Taste") & (world.ratings == 1))


@pytest.mark.parametrize("estimator", ["Random sample", "Combined"])
def test_designed_sample_equals_evaluate(estimator):
    overrides = {"random_sample": 150, "designed_sample": True, "observation.positives_only": False}
    world, record = run_trial(overrides, "dcg@5", estimator)
    log = np.where(world.mask("Taste"), world.ratings, np.nan)
    evaluation = mnarbench.evaluate(
        log, world.predictions("Taste"), random_sample=world.random_sample("Taste"), loss="dcg@5"
    )
    assert record.truth + record.bias == pytest.approx(get_interval(evaluation, estimator).estimate)


def test_unavailable_estimator_has_its_reason(run_cli, caplog):
    options = ["--set", "users=80", "--set", "items=60", "--trials", 2, "--estimator", "DR"]
    assert "n/a" in run_cli("estimate", "--study", "clicks", *options)
    assert "No estimate by DR: that requires the cells that were shown and not" in caplog.text


def test_user_estimator_of_recall_has_its_reason(run_cli, caplog):
    Path("mine.py").write_text("def mine(s):\n    return (s.error / s.propensity).sum() / s.size\n")
    options = ["--set", "users=80", "--set", "items=60", "--trials", 2]
    assert "n/a" in run_cli(
        "estimate", "--study", "clicks", *options, "--estimator", "mine.py:mine"
    )
    assert "No estimate by mine: that requires a metric that is a mean over cells" in caplog.text


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [({}, "a log of clicks alone"), ({"observation.positives_only": False}, "recall is a ratio")],
)
def test_report_omits_the_bounds(overrides, cause):
    results = mnarbench.estimate("clicks", overrides=SMALL | overrides, trials=2)
    report = results.report()
    assert "Model selection among 2" in report
    assert "Slack" not in report
    assert "bound" not in report
    for section in "theory", "bounds":
        with pytest.raises(InputError, match=cause):
            results.report(sections=section)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"loss": "mse"}, "MSE needs the cells"),
        ({"propensity.kind": "popularity"}, "cannot be fitted to clicks alone"),
        ({"ratings.values": [1, 5]}, "needs labels of 0 and 1"),
        ({"designed_sample": True}, "designed_sample needs random_sample"),
    ],
)
def test_invalid_settings(overrides, message):
    with pytest.raises(InputError, match=message):
        mnarbench.estimate("clicks", overrides=SMALL | overrides, trials=2)


@pytest.mark.slow
def test_shipped_study_reverses_the_logged_verdict():
    records = index_by_series(mnarbench.estimate("clicks").estimates())
    means = {key: record.truth + record.bias for key, record in records.items()}
    assert records["Taste", "IPS"].truth > records["Popular", "IPS"].truth
    assert means["Popular", "Naive"] > means["Taste", "Naive"]
    assert means["Taste", "IPS"] > means["Popular", "IPS"]
    assert min(records[name, "IPS"].coverage for name in ("Taste", "Popular")) >= 0.92

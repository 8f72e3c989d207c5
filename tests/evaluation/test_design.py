"""Designed samples: their probabilities, their estimates, and the models that they reach."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnarbench
from mnarbench import InputError
from tests.support.clicks import CLICKS, LABELS, MATRICES, MODELS, TRAINED, TRAINING_PAIRS
from tests.support.evaluation import (
    ITEM_IDS,
    LOG,
    LOG_MATRIX,
    RATINGS,
    SCORES,
    SHAPE,
    USER_IDS,
    compute_rank_weights,
    get_interval,
    make_table,
)

NOISY_SCORES = SCORES + np.random.default_rng(2).normal(0, 0.5, SHAPE)
PAIR = {"a": SCORES, "b": NOISY_SCORES}


def draw_sample(models, loss, size=150, seed=0):
    sample = mnarbench.design_sample(models, loss, size, seed)
    return sample | {"rating": RATINGS[sample["user"], sample["item"]]}


def compute_scores(loss):
    """Return the numbers to which the probabilities for `PAIR` should be proportional."""
    if loss == "mse":
        squares = (SCORES - NOISY_SCORES) ** 2
        return np.sqrt(squares + squares.mean() / 4)
    first, second = (compute_rank_weights(scores, 5, True) for scores in PAIR.values())
    return np.sqrt((first - second) ** 2 + (first**2 + second**2) / 32)


@pytest.mark.parametrize("loss", ["dcg@5", "mse"])
def test_cells_are_drawn_with_their_stated_probabilities(loss):
    scores = compute_scores(loss)
    expected = 100 * scores / scores.sum()
    counts = np.zeros(SHAPE)
    for seed in range(200):
        user, item, probability = mnarbench.design_sample(PAIR, loss, 100, seed).values()
        assert probability == pytest.approx(expected[user, item])
        counts[user, item] += 1
    is_reachable = expected > 0
    variances = 200 * expected * (1 - expected)
    squared_z = (counts - 200 * expected)[is_reachable] ** 2 / variances[is_reachable]
    assert squared_z.mean() == pytest.approx(1, abs=0.2)


def test_large_size_takes_every_listed_cell_and_gives_the_truth():
    sample = draw_sample(PAIR, "dcg@5", size=10_000)
    assert set(sample["inclusion_probability"]) == {1}
    evaluation = mnarbench.evaluate(LOG_MATRIX, PAIR, random_sample=sample, loss="dcg@5")
    truths = [np.mean(compute_rank_weights(scores, 5, True) * RATINGS) for scores in PAIR.values()]
    assert [row.estimate for row in evaluation.answer] == pytest.approx(truths)


@pytest.mark.parametrize("loss", ["dcg@5", "mse"])
def test_sample_mean_is_a_ratio_of_weighted_sums(loss):
    sample = draw_sample(PAIR, loss)
    evaluation = mnarbench.evaluate(LOG_MATRIX, PAIR, random_sample=sample, loss=loss)
    cells = sample["user"], sample["item"]
    probabilities = sample["inclusion_probability"]
    auxiliary = np.ones(SHAPE) if loss == "mse" else compute_rank_weights(SCORES, 5, True)
    errors = (SCORES - RATINGS) ** 2 if loss == "mse" else auxiliary * RATINGS
    total = np.sum(auxiliary[cells] / probabilities)
    ratio = np.sum(errors[cells] / probabilities) / total
    residuals = (errors - ratio * auxiliary)[cells] / probabilities
    stderr = auxiliary.mean() * np.sqrt(np.sum((1 - probabilities) * residuals**2)) / total

    interval = get_interval(evaluation, "Random sample")
    assert interval.estimate == pytest.approx(ratio * auxiliary.mean())
    assert 1.96 * stderr < interval.estimate - interval.low < 2.6 * stderr
    assert {row.estimator for row in evaluation.estimates} == {"Naive", "Random sample", "Combined"}


@pytest.mark.parametrize(
    ("models", "loss"),
    [
        ({"other": -SCORES}, "dcg@5"),
        (PAIR | {"other": SCORES + np.random.default_rng(3).normal(0, 0.4, SHAPE)}, "dcg@5"),
        (PAIR, "dcg@20"),
        (PAIR, "mse"),
    ],
)
def test_unreachable_model_is_refused(models, loss):
    sample = draw_sample(PAIR, "dcg@5", size=250)
    with pytest.raises(InputError, match=r"cannot score (other|a)"):
        mnarbench.evaluate(LOG_MATRIX, models, random_sample=sample, loss=loss)


def test_command_writes_a_sample_for_clicks(run_cli):
    CLICKS.to_csv("clicks.csv", index=False)
    TRAINING_PAIRS.to_csv("train.csv", index=False)
    options = ["--metric", "precision@5", "--exclude", "train.csv"]
    for name, table in MODELS.items():
        table.to_csv(f"{name}.csv", index=False)
        options += ["--predictions", f"{name}.csv"]
    run_cli("design-sample", *options, "--size", 200, "--output", "cells.csv")
    assert Path("cells.csv").read_text().startswith("user,item,inclusion_probability\n")
    cells = pd.read_csv("cells.csv")
    indices = cells.user.map(USER_IDS.index), cells.item.map(ITEM_IDS.index)
    assert not TRAINED[indices].any()
    cells.assign(rating=LABELS[indices]).to_csv("cells.csv", index=False)

    evaluation = mnarbench.evaluate(
        CLICKS,
        MODELS,
        random_sample="cells.csv",
        loss="precision@5",
        positives_only=True,
        exclude="train.csv",
    )
    for answer, scores in zip(evaluation.answer, MATRICES.values(), strict=True):
        weights = compute_rank_weights(np.where(TRAINED, -np.inf, scores), 5, False)
        assert answer.low < np.mean(weights * LABELS) < answer.high
    labeled_text = Path("cells.csv").read_text()
    assert "could lose labels" in run_cli(
        "design-sample", *options, "--output", "cells.csv", code=2
    )
    assert Path("cells.csv").read_text() == labeled_text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PAIR, "recall@5"), "Precision at the same K"),
        ((PAIR, "ndcg@5"), "exists only as a logged metric"),
        ((PAIR, "mse", 0), "`size` must be an integer of at least 1"),
        (({"m": make_table(SCORES, LOG_MATRIX > 0)}, "mse"), "which users and items there are"),
    ],
)
def test_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        mnarbench.design_sample(*arguments)


def test_designed_sample_is_not_taken_for_a_uniform_one():
    sample = pd.DataFrame(draw_sample(PAIR, "mse"))
    with pytest.raises(InputError, match="naive-bayes needs a uniform"):
        mnarbench.evaluate(LOG_MATRIX, PAIR, "naive-bayes", random_sample=sample)
    with pytest.raises(InputError, match="a test set must be uniform"):
        mnarbench.train(LOG_MATRIX, "MF", test=sample, search=False)
    with pytest.raises(InputError, match="must be above 0 and at most 1"):
        mnarbench.evaluate(LOG, MODELS, random_sample=sample.assign(inclusion_probability=2))

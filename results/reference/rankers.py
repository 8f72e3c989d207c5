"""Print how well `evaluate` does on clicks, segments and designed samples: python rankers.py"""

import logging
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from dense_worlds import create_log, draw_mask, draw_world, train_factorization
from tabulate import tabulate

import mnarbench

SHAPE = (400, 600)
LOG_COUNT = 300
LOGS_PER_WORLD = 25
CUTOFF = 10
LABEL_COUNT = 500
DCG = f"dcg@{CUTOFF}"
RECALL = f"recall@{CUTOFF}"
SEGMENT_KEYS = ["user-activity", "item-popularity"]

INTRODUCTION = """# Clicks, segments and designed samples

Each row is {log_count} logs with the tails of MovieLens, which [plain NumPy drew](rankers.py) and
`evaluate` read. The columns are those of [the coverage table](coverage.md). Bias and RMSE are
relative to the truth or, for a difference, to the first model's. "Popular" ranks by the clicks of
another log, and "taste" by the true score plus noise.
"""


def compute_ranks(scores):
    """Return each cell's rank from 1 among its user's `scores`."""
    return 1 + (-scores).argsort(axis=1).argsort(axis=1)


def compute_truth(loss, predictions, rating, has_user=slice(None), has_item=slice(None)):
    """Return `loss` over the users and items in the masks. Lists always rank all items."""

    def select_cells(matrix):
        return matrix[has_user][:, has_item]

    if loss == "mse":
        return select_cells((predictions - rating) ** 2).mean()
    rank = compute_ranks(predictions)
    hits = rating * (rank <= CUTOFF)
    if loss == RECALL:
        return select_cells(hits).sum() / select_cells(rating).sum()
    return select_cells(hits / np.log2(rank + 1)).sum(axis=1).mean()


def iter_worlds(log_count, rng, density, create_inputs):
    """Yield a world and the result of `create_inputs(rng, world)` for each of `log_count` logs."""
    for index in range(log_count):
        if index % LOGS_PER_WORLD == 0:
            world = draw_world(rng, density, SHAPE)
            inputs = create_inputs(rng, world)
        yield world, *inputs


def create_rankers(rng, world):
    """Return the labels of `world`, and a model of popularity and one of taste."""
    labels = 1.0 * (world.rating >= 4)
    click_counts = (labels * (rng.random(SHAPE) < world.propensity)).sum(axis=0)
    popular = click_counts + 0.5 * rng.random(SHAPE[1]) + np.zeros((SHAPE[0], 1))
    return labels, {"taste": world.score + 0.8 * rng.normal(size=SHAPE), "popular": popular}


def create_factorizations(rng, world):
    """Return the ratings of `world`, and two models that were trained on its log."""
    return world.rating, {
        "MF": train_factorization(rng, world.rating, world.propensity),
        "MF, rank 1": train_factorization(rng, world.rating, world.propensity, rank=1),
    }


def draw_clicks(rng, world, labels):
    """Return a log of the exposed cells with the label 1, with their propensities."""
    users, items = draw_mask(rng, world.propensity * labels)
    return {"user": users, "item": items, "propensity": world.propensity[users, items]}


def iter_answers(prefix, evaluation, models, rating):
    """Yield a label, an interval, the truth and its scale for the answers and their differences."""
    first, second = models
    for answer in evaluation.answer:
        truth = compute_truth(answer.loss, models[answer.model], rating)
        yield f"{prefix}: {answer.loss}, {answer.model}", answer, truth, truth
        if answer.model == first:
            key = answer.loss, answer.estimator
            (difference,) = [
                row for row in evaluation.differences if (row.loss, row.estimator) == key
            ]
            true_difference = truth - compute_truth(answer.loss, models[second], rating)
            yield f"{prefix}: {answer.loss}, difference", difference, true_difference, truth


def iter_segments(prefix, evaluation, log, models, rating):
    """Like `iter_answers`, for the first model in each segment."""
    model_name, predictions = next(iter(models.items()))
    counts = [
        np.bincount(log[role], minlength=size)
        for role, size in zip(("user", "item"), SHAPE, strict=True)
    ]
    is_rated = evaluation.diagnostics.omitted_items + evaluation.diagnostics.omitted_users > 0
    for row in evaluation.segments:
        if row.model != model_name:
            continue
        definition = evaluation.segment_definitions[row.segment]
        limit = int(definition.split()[-2])
        masks = [axis_counts >= is_rated for axis_counts in counts]
        axis = int("items" in row.segment)
        masks[axis] &= (counts[axis] > limit) == ("more than" in definition)
        truth = compute_truth(row.loss, predictions, rating, *masks)
        yield f"{prefix}: {row.loss}, {row.segment}", row, truth, truth


def simulate_clicks(log_count, rng, density):
    prefix = f"clicks, {density:.0%} exposed"
    for world, labels, models in iter_worlds(log_count, rng, density, create_rankers):
        log = draw_clicks(rng, world, labels)
        options = {"loss": [RECALL, DCG], "positives_only": True, "first_id": 0}
        segment = SEGMENT_KEYS if density > 0.1 else []
        evaluation = mnarbench.evaluate(log, models, segment=segment, **options)
        yield from iter_answers(prefix, evaluation, models, labels)
        yield from iter_segments(prefix, evaluation, log, models, labels)


def simulate_rating_segments(log_count, rng):
    for world, rating, models in iter_worlds(log_count, rng, 0.06, create_factorizations):
        log = create_log(rating, *draw_mask(rng, world.propensity))
        model = {"MF": models["MF"]}
        evaluation = mnarbench.evaluate(log, model, "popularity", segment=SEGMENT_KEYS, first_id=0)
        yield from iter_segments("ratings, popularity fitted", evaluation, log, model, rating)


def simulate_samples(log_count, rng, loss, is_designed):
    """Selection by the rating makes the log's propensities useless, so only the labels help."""
    prefix = f"{LABEL_COUNT} {'designed' if is_designed else 'uniform'} labels"
    for world, rating, models in iter_worlds(log_count, rng, 0.03, create_factorizations):
        log = create_log(rating, *draw_mask(rng, world.propensity * 1.6 ** (rating - 3)))
        if is_designed:
            seed = int(rng.integers(2**32))
            sample = mnarbench.design_sample(models, loss, LABEL_COUNT, seed)
        else:
            cells = rng.choice(rating.size, LABEL_COUNT, replace=False)
            sample = dict(zip(("user", "item"), np.divmod(cells, SHAPE[1]), strict=True))
        sample["rating"] = rating[sample["user"], sample["item"]]
        evaluation = mnarbench.evaluate(log, models, random_sample=sample, loss=loss, first_id=0)
        # A uniform sample may have too few ranked cells to give the answer.
        evaluation.answer = [row for row in evaluation.estimates if row.estimator == "Combined"]
        yield from iter_answers(prefix, evaluation, models, rating)


SIMULATIONS = {
    "dense clicks": partial(simulate_clicks, density=0.15),
    "sparse clicks": partial(simulate_clicks, density=0.05),
    "segments": simulate_rating_segments,
    "designed DCG": partial(simulate_samples, loss=DCG, is_designed=True),
    "uniform DCG": partial(simulate_samples, loss=DCG, is_designed=False),
    "designed MSE": partial(simulate_samples, loss="mse", is_designed=True),
    "uniform MSE": partial(simulate_samples, loss="mse", is_designed=False),
}


def run_simulation(name, log_count=LOG_COUNT, seed=0):
    """Return by label the coverage, the share with an interval, the width, the bias and the RMSE.

    Args:
        name: A key of `SIMULATIONS`.
        log_count: The number of logs.
        seed: The seed of all worlds and logs.
    """
    logging.disable(logging.WARNING)
    errors_by_label = defaultdict(list)
    for label, interval, truth, scale in SIMULATIONS[name](log_count, np.random.default_rng(seed)):
        values = np.array([interval.estimate, interval.low, interval.high], float)
        errors_by_label[label].append((values - truth) / scale)
    outcomes = {}
    for label, errors in errors_by_label.items():
        error, low, high = np.transpose(errors)
        is_given = ~np.isnan(low)
        rmse = np.sqrt(np.mean(error**2))
        coverage = np.sum((low <= 0) & (high >= 0)) / max(is_given.sum(), 1)
        width = np.ma.median(np.ma.masked_invalid(high - low)) / (2 * 1.96 * rmse)
        outcomes[label] = coverage, is_given.mean(), width, error.mean(), rmse
    return outcomes


def main(log_count=LOG_COUNT, seed=0):
    with ProcessPoolExecutor() as executor:
        results = executor.map(partial(run_simulation, log_count=log_count, seed=seed), SIMULATIONS)
        rows = [[label, *outcome] for result in results for label, outcome in result.items()]
    headers = ["Situation", "Coverage", "Given", "Width", "Bias", "RMSE"]
    print(INTRODUCTION.format(log_count=log_count))
    print(tabulate(rows, headers, "pipe", floatfmt=["", ".1%", ".1%", ".2f", "+z.1%", ".1%"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

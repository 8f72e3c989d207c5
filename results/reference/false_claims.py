"""Print how often `evaluate` and `train` claim a difference between equal models, as Markdown.

    python results/reference/false_claims.py [SCALE [SEED]]

SCALE multiplies the numbers of trials.
"""

import logging
import math
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
from dense_worlds import create_log, draw_mask, draw_world, train_factorization
from tabulate import tabulate

import mnarbench

SHAPE = (150, 200)
DENSITY = 0.08
TAILS = {"mild": (0.5, 0.5), "MovieLens's": (0.9, 1.6)}
# By the number of models. Many models have many pairs, which take longer.
TRIAL_COUNTS = {2: 160, 5: 80, 10: 60, 20: 40}
POWER_TRIAL_COUNT = 8
SENSITIVITY_TRIAL_COUNT = 200
SNDR_TRIAL_FRACTION = 0.25  # Predictions for all cells take about four times as long.
# A model is MF plus a random error of about this variance. That of a better model is smaller.
ERROR_VARIANCE = 0.3
BETTER_ERROR_VARIANCE = 0.1
TEST_SHAPE = (400, 60)
TEST_DENSITY = 0.2
TEST_METRICS = ("mse", "auc", "ndcg@5", "recall@5")

INTRODUCTION = """\
# False claims

Each entry is the percentage of simulated logs in which some model was called better than an equal
one. The stated level is 5%. The number of logs follows the slash: with 100, chance alone moves an
entry by about 2 points. In brackets is the power: the percentage of the other models that are ruled
out if one model's random error has the variance {better:g} instead of {equal:g}.
`false_claims.py` prints this page.
"""
EVALUATE_INTRODUCTION = """\
## `evaluate`

{0} users × {1} items, of which {density:.0%} are logged. A model is MF, trained on another biased
log, plus random errors by user, by item and by cell. These are scaled so that all models have
exactly the same MSE over the population. Fitted propensities are those of `popularity`.
"""
TRAIN_INTRODUCTION = """\
## `train`

A learner predicts a user's and an item's true mean rating, plus random errors by user, by item and
by cell, which have the same distribution for all learners. A false claim is a learner that is ruled
out, or a p-value below 0.05. Ratings of 4 or more are positives. The test set has
{density:.0%} of {0} users × {1} items.
"""
SENSITIVITY_INTRODUCTION = """\
## Sensitivity

MF is compared with a constant in {trial_count} logs. The true factor is the one that would reverse
their order if all cells were logged. The last column is how often the sensitivity range of MF, for
a factor of 2, misses one of the two ends that all cells would give.
"""


class Situation(NamedTuple):
    """A kind of log for `evaluate`."""

    tails: str
    is_fitted: bool
    estimator: str

    @property
    def labels(self):
        """The first columns of its row."""
        return [self.tails, "fitted" if self.is_fitted else "exact", self.estimator]


class EvaluationWorld:
    """A world of `situation` with a trained model, from which `rng` draws logs."""

    def __init__(self, rng, situation):
        self._rng = rng
        self._situation = situation
        _, self._rating, self._propensity = draw_world(rng, DENSITY, SHAPE, *TAILS[situation.tails])
        self._base_model = train_factorization(rng, self._rating, self._propensity)

    def compare_models(self, model_count, first_variance=ERROR_VARIANCE):
        """Return those of `model_count` models that may be best. They are equal but for m0."""
        users, items = draw_mask(self._rng, self._propensity)
        population = self._select_population(users, items)
        residual = (self._base_model - self._rating)[population]
        models = {}
        for index in range(model_count):
            error = draw_errors(self._rng, SHAPE)
            variance = ERROR_VARIANCE if index else first_variance
            scale = solve_error_scale(residual, error[population], variance)
            models[f"m{index}"] = self._base_model + scale * error
        return self._evaluate(users, items, models).may_be_best["mse"]

    def check_sensitivity(self):
        """Return the verdict's factor over the true one, and whether the range misses an end."""
        users, items = draw_mask(self._rng, self._propensity)
        models = {"MF": self._base_model, "constant": np.full(SHAPE, 3.5)}
        evaluation = self._evaluate(users, items, models)
        population = self._select_population(users, items)
        errors = [((model - self._rating)[population] ** 2).ravel() for model in models.values()]
        gain = errors[1] - errors[0]
        true_gamma = math.sqrt(gain[gain > 0].sum() / -gain[gain < 0].sum())

        lowest = -compute_highest_mean(-errors[0], 2)
        highest = compute_highest_mean(errors[0], 2)
        bounds = evaluation.sensitivity[0]
        is_miss = bounds.lowest is not None and (bounds.lowest > lowest or bounds.highest < highest)
        return (evaluation.verdicts[0].gamma or 1) / true_gamma, is_miss

    def _select_population(self, users, items):
        """Return the index of the cells that the estimates describe."""
        if self._situation.is_fitted or self._situation.estimator == "SNIPS":
            return np.ix_(np.unique(users), np.unique(items))
        return np.s_[:, :]

    def _evaluate(self, users, items, models):
        if self._situation.estimator == "SNIPS":
            models = {name: model[users, items] for name, model in models.items()}
        propensities = "popularity" if self._situation.is_fitted else self._propensity[users, items]
        log = create_log(self._rating, users, items)
        return mnarbench.evaluate(log, models, propensities, first_id=0)


def draw_errors(rng, shape):
    """Return a sum of normal errors by user, by item and by cell, with a variance of 1."""
    user_error = rng.normal(size=(shape[0], 1))
    item_error = rng.normal(size=shape[1])
    return 0.5 * user_error + math.sqrt(0.5) * item_error + 0.5 * rng.normal(size=shape)


def solve_error_scale(residual, error, variance):
    """Return the s for which `residual` + s·`error` has a mean square `variance` above its own."""
    squares = np.mean(error * error)
    products = np.mean(residual * error)
    return (math.sqrt(products**2 + squares * variance) - products) / squares


def compute_highest_mean(values, gamma):
    """Return the maximum mean of `values` under weights from 1 / `gamma` to `gamma`."""
    descending = np.sort(values)[::-1]
    extra_weight = gamma**2 - 1
    sums = values.sum() + extra_weight * descending.cumsum()
    return np.max(sums / (len(values) + extra_weight * np.arange(1, len(values) + 1)))


def compare_learners(rng, model_count, first_variance=ERROR_VARIANCE):
    """Return the training of `model_count` saved learners. They are equal but for m0."""
    _, rating, propensity = draw_world(rng, TEST_DENSITY, TEST_SHAPE)
    means = rating.mean(axis=1, keepdims=True) + rating.mean(axis=0) - rating.mean()
    predictions = {}
    for index in range(model_count):
        variance = ERROR_VARIANCE if index else first_variance
        model = means + math.sqrt(variance) * draw_errors(rng, TEST_SHAPE)
        predictions[f"m{index}"] = 1 / (1 + np.exp(3.8 - model))
    # `train` needs a learner. It returns the first model, and the others are saved predictions.
    first_model = predictions.pop("m0")
    return mnarbench.train(
        np.where(rng.random(TEST_SHAPE) < propensity, rating, np.nan),
        {"m0": lambda log: lambda user, item: first_model[user, item]},
        test=np.where(rng.random(TEST_SHAPE) < TEST_DENSITY, rating, np.nan),
        predictions=predictions,
        metric=TEST_METRICS,
        threshold=4,
        baseline="m0",
        search=False,
        jobs=1,
    )


def measure_evaluate(rng, situation, model_count, trial_count, power_trial_count):
    """Return the rate of false claims among `model_count` models in `situation`, and the power."""
    compare = partial(EvaluationWorld(rng, situation).compare_models, model_count)
    claims = [len(compare()) < model_count for _ in range(trial_count)]
    sets = [compare(BETTER_ERROR_VARIANCE) for _ in range(power_trial_count)]
    return np.mean(claims), compute_power(sets, model_count)


def measure_train(rng, model_count, trial_count, power_trial_count):
    """Return, by metric, the rate of false claims among `model_count` learners, and the power."""
    equal = [compare_learners(rng, model_count) for _ in range(trial_count)]
    unequal = [
        compare_learners(rng, model_count, BETTER_ERROR_VARIANCE) for _ in range(power_trial_count)
    ]
    rates = {}
    for metric in TEST_METRICS:
        claims = [has_claim(training, metric) for training in equal]
        sets = [training.may_be_best[metric] for training in unequal]
        rates[metric] = np.mean(claims), compute_power(sets, model_count)
    return rates


def has_claim(training, metric):
    """Return whether `training` tells any two learners apart in `metric`."""
    p_values = [row.p_value for row in training.differences if row.metric == metric]
    return len(training.may_be_best[metric]) < len(training.models) or min(p_values) < 0.05


def compute_power(sets, model_count):
    """Return the mean fraction of the `model_count` models, m0 apart, that one of `sets` lacks."""
    return 1 - np.mean([len(set(models) - {"m0"}) for models in sets]) / (model_count - 1)


def measure_sensitivity(rng, situation, trial_count):
    """Return how often the factor is too high, its median ratio, and the range's rate of misses."""
    world = EvaluationWorld(rng, situation)
    ratios, misses = np.transpose([world.check_sensitivity() for _ in range(trial_count)])
    return np.mean(ratios > 1), np.median(ratios), np.mean(misses)


def iter_trial_counts(scale):
    """Yield each number of models, with `scale` times its trials for the rate and for the power."""
    for model_count, trial_count in TRIAL_COUNTS.items():
        yield model_count, math.ceil(scale * trial_count), math.ceil(scale * POWER_TRIAL_COUNT)


def format_entry(rates, trial_count):
    """Return the text for `rates`: that of false claims in `trial_count` logs, and the power."""
    claim_rate, power = rates
    return f"{claim_rate:.1%} / {trial_count} ({power:.0%})"


def build_evaluate_row(rng, situation, scale):
    """Return the row of `situation`, from `scale` times the trials."""
    if situation.estimator == "SNDR":
        scale *= SNDR_TRIAL_FRACTION
    row = situation.labels
    for model_count, trial_count, power_trial_count in iter_trial_counts(scale):
        rates = measure_evaluate(rng, situation, model_count, trial_count, power_trial_count)
        row.append(format_entry(rates, trial_count))
    return row


def build_train_rows(rng, scale):
    """Return a row for each metric, from `scale` times the trials."""
    rows = {metric: [metric] for metric in TEST_METRICS}
    for model_count, trial_count, power_trial_count in iter_trial_counts(scale):
        rates_by_metric = measure_train(rng, model_count, trial_count, power_trial_count)
        for metric, rates in rates_by_metric.items():
            rows[metric].append(format_entry(rates, trial_count))
    return list(rows.values())


def print_table(introduction, header, rows):
    """Print `introduction`, and the table of `header` and `rows`."""
    print(introduction, tabulate(rows, header, "github", disable_numparse=True), "", sep="\n")


def main(scale=1.0, seed=100):
    logging.getLogger("mnarbench").setLevel(logging.ERROR)
    rng = np.random.default_rng(int(seed))
    print(INTRODUCTION.format(better=BETTER_ERROR_VARIANCE, equal=ERROR_VARIANCE))
    situation_header = ["Tails", "Propensities", "Answer"]
    count_header = [f"{model_count} models" for model_count in TRIAL_COUNTS]
    situations = [Situation(tails, fitted, "SNIPS") for tails in TAILS for fitted in (False, True)]

    sndr_situations = [Situation("MovieLens's", fitted, "SNDR") for fitted in (False, True)]
    rows = [build_evaluate_row(rng, situation, scale) for situation in situations + sndr_situations]
    introduction = EVALUATE_INTRODUCTION.format(*SHAPE, density=DENSITY)
    print_table(introduction, situation_header + count_header, rows)

    rows = build_train_rows(rng, scale)
    introduction = TRAIN_INTRODUCTION.format(*TEST_SHAPE, density=TEST_DENSITY)
    print_table(introduction, ["Metric", *count_header], rows)

    trial_count = math.ceil(scale * SENSITIVITY_TRIAL_COUNT)
    rows = []
    for situation in situations:
        excess_rate, median_ratio, miss_rate = measure_sensitivity(rng, situation, trial_count)
        rates = [f"{excess_rate:.1%}", f"{median_ratio:.2f}", f"{miss_rate:.1%}"]
        rows.append(situation.labels + rates)
    header = [*situation_header, "Factor too high", "Median factor / true", "Range misses"]
    print_table(SENSITIVITY_INTRODUCTION.format(trial_count=trial_count), header, rows)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

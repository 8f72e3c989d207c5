"""The uncorrected ranking metrics of a log, with intervals and verdicts over its users."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.stats import compute_t_ratio
from mnarbench.estimation.intervals import Z95
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.records import (
    LOGGED,
    EvaluationResult,
    Interval,
    LoggedValue,
    Verdict,
    group_by_metric,
)
from mnarbench.evaluation.verdicts import compare_with_best, sort_best_first
from mnarbench.io.labels import are_labels
from mnarbench.metrics.logged import FAMILIAR_METRICS, Hits, LoggedMetric
from mnarbench.metrics.registry import get_logged_metric, get_metric
lazy from mnarbench.estimation.ranking_kernels import find_ranks


class LoggedRanks:
    """The rank that each model of `inputs` gives to each logged positive, up to `cutoff`."""

    def __init__(self, inputs: LogInputs, cutoff: int) -> None:
        catalog = inputs.population.catalog
        log = inputs.dataset.log
        user, item = log.encode_ids(catalog.users, catalog.items)
        self._rows = np.flatnonzero(log.values == 1)
        self._user = user[self._rows]
        self._cutoff = cutoff
        self._ranks = {
            name: find_ranks(model.top_items[cutoff], self._user, item[self._rows])
            for name, model in inputs.models.items()
        }

    def collect_hits(self, is_selected: Array | None = None) -> dict[str, Hits]:
        """Return each model's hits among the rows of the log that are `is_selected`, or all."""
        positions = slice(None) if is_selected is None else is_selected[self._rows]
        user = self._user[positions]
        positive_counts = np.bincount(user)
        user_indices = np.cumsum(positive_counts > 0) - 1
        positive_counts = positive_counts[positive_counts > 0]
        hits_by_model = {}
        for name, all_ranks in self._ranks.items():
            ranks = all_ranks[positions]
            is_hit = ranks > 0
            keys = np.sort(user_indices[user[is_hit]] * (self._cutoff + 1) + ranks[is_hit])
            hits_by_model[name] = Hits(*np.divmod(keys, self._cutoff + 1), positive_counts)
        return hits_by_model


def measure_logged_metric(
    metric: LoggedMetric, hits_by_model: Mapping[str, Hits], segment_count: int = 1
) -> tuple[list[LoggedValue], list[Verdict]]:
    """Return each model's value and the verdicts, or nothing if there is no positive.

    Args:
        metric: What is measured.
        hits_by_model: The result of `LoggedRanks.collect_hits`.
        segment_count: The number of segments whose verdicts share the level.
    """
    if not len(next(iter(hits_by_model.values())).positive_counts):
        return [], []
    user_values = {
        name: metric.compute_user_values(hits, metric.cutoff)
        for name, hits in hits_by_model.items()
    }
    records = [
        LoggedValue(
            name,
            metric.name,
            float(values.mean()),
            *_compute_mean_bounds(values, metric.max_value),
            users=len(values),
        )
        for name, values in user_values.items()
    ]
    differences = []
    for first, second in combinations(user_values, 2):
        values = user_values[first] - user_values[second]
        bounds = _compute_difference_bounds(values)
        differences.append(
            Interval(first, metric.name, LOGGED, float(values.mean()), *bounds, second)
        )
    intervals = [record.to_interval() for record in records]
    return records, compare_with_best(intervals, differences, metric, segment_count)


def _compute_mean_bounds(values: Array, max_value: float) -> tuple[float | None, float | None]:
    """Wilson's interval for the mean of `values` from 0 to `max_value`, or None for one value.

    Its sample size is that of labels with the same mean and standard error (Kish 1965). So it has
    a width where no user has a hit, and is the usual interval for many users.
    """
    user_count = len(values)
    if user_count < 2:
        return None, None
    mean = float(values.mean()) / max_value
    variance = float(values.var(ddof=1)) / max_value**2
    size = user_count * mean * (1 - mean) / variance if variance > 1e-24 else user_count
    shrinkage = (Z95 * float(compute_t_ratio(user_count - 1))) ** 2 / size
    center = (mean + shrinkage / 2) / (1 + shrinkage)
    margin = math.sqrt(shrinkage * max(mean * (1 - mean), 0) + shrinkage**2 / 4) / (1 + shrinkage)
    low = min(max(center - margin, 0), mean)
    high = max(min(center + margin, 1), mean)
    return max_value * low, max_value * high


def _compute_difference_bounds(values: Array) -> tuple[float | None, float | None]:
    """Student's interval for the mean of `values`, with one more user on whom the models differ."""
    user_count = len(values)
    if user_count < 2:
        return None, None
    squared_pseudo_value = np.sum(values**2) / max(np.count_nonzero(values), 1)
    variance = values.var(ddof=1) / user_count + squared_pseudo_value / user_count**2
    margin = Z95 * float(compute_t_ratio(user_count - 1)) * math.sqrt(variance)
    return float(values.mean()) - margin, float(values.mean()) + margin


def add_logged_metrics(
    result: EvaluationResult, inputs: LogInputs, options: EvaluationOptions
) -> None:
    """Add to `result` the familiar metrics of `inputs` for each K in `options`, and their notes."""
    ratings = inputs.dataset.log.values
    if not options.metrics_by_cutoff:
        return
    if not are_labels(ratings):
        result.notes.append(
            f"The ratings range from {ratings.min():g} to {ratings.max():g}, so a ranking metric "
            f"sums ratings and not hits, and precision can exceed 1. --threshold gives labels, "
            f"and with them the metrics that other libraries print."
        )
        return

    requested_names = [metric.name for metric in options.requested_metrics]
    for cutoff in options.metrics_by_cutoff:
        hits_by_model = LoggedRanks(inputs, cutoff).collect_hits()
        names = [metric.name.replace("@K", f"@{cutoff}") for metric in FAMILIAR_METRICS]
        if f"dcg@{cutoff}" in requested_names:
            names.append(f"dcg@{cutoff}")
        for name in names:
            records, verdicts = measure_logged_metric(get_logged_metric(name), hits_by_model)
            result.logged_metrics += records
            if name in requested_names:
                result.logged_verdicts += verdicts
        for model_name, hits in hits_by_model.items():
            if not len(hits.user):
                result.notes.append(
                    f"No logged positive is among the top {cutoff} items of {model_name}. If its "
                    f"lists skip a user's items, skip only those that it was trained on."
                )
    for name, answer in group_by_metric(result.answer).items():
        result.add_metric_notes(name, _describe_change_of_winner(answer, result))


def _describe_change_of_winner(answer: Sequence[Interval], result: EvaluationResult) -> list[str]:
    metric = get_metric(answer[0].loss)
    logged = {row.model: row.estimate for row in result.logged_metrics if row.metric == metric.name}
    winner = sort_best_first(answer, metric)[0].model
    if not logged or logged[winner] == max(logged.values()):
        return []
    logged_winner = max(logged, key=logged.__getitem__)
    estimates = {interval.model: interval.estimate for interval in answer}
    is_withheld = any(row.withheld for row in answer if row.model in (winner, logged_winner))
    if is_withheld or math.isclose(estimates[winner], estimates[logged_winner]):
        return []
    note = (
        f"The correction changes the winner: the logged {metric.title} prefers {logged_winner}, "
        f"and the debiased one prefers {winner}"
    )
    if logged_winner in result.may_be_best[metric.name]:
        note += ", but cannot tell them apart"
    return [f"{note}."]

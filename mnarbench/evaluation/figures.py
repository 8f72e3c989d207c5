"""The figures of an evaluation."""

import textwrap
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mnarbench._utils.arrays import Array
from mnarbench.evaluation.records import (
    Diagnostics,
    EvaluationResult,
    ExponentInterval,
    Interval,
    group_by_metric,
)
from mnarbench.metrics.base import BaseMetric
from mnarbench.metrics.registry import get_logged_metric, get_metric
from mnarbench.reporting.plotting import (
    Chart,
    add_legend,
    add_title,
    assign_marker_styles,
    set_log_axis,
    to_plottable_array,
)

ACCENT_COLOR = "#0072B2"
BEATEN_COLOR = "0.55"
MAX_LABEL_WIDTH = 24  # characters
WEIGHT_BIN_COUNT = 30


class _WeightHistogram(NamedTuple):
    """The logged cells in logarithmic bins of their weights."""

    edges: Array
    cell_counts: Array
    weight_sums: Array


def build_charts(result: EvaluationResult) -> list[Chart]:
    """Return the charts of `result`: each answer, the popularity exponents and the weights."""
    charts = [
        _build_answer_chart(answer, get_metric(metric_name), result.may_be_best[metric_name])
        for metric_name, answer in group_by_metric(result.answer).items()
    ]
    if not result.answer and result.logged_metrics:
        charts += _build_logged_charts(result)
    charts += [_build_exponent_chart(rows) for rows in group_by_metric(result.exponents).values()]
    if len(result.weights):
        charts.append(_build_weight_chart(result.weights, result.diagnostics))
    return charts


def _build_exponent_chart(rows: list[ExponentInterval]) -> Chart:
    name = f"exponents-{rows[0].loss.replace('@', '-at-')}"
    caption = f"Pooled {rows[0].loss} under each popularity exponent, with 95% intervals."
    return Chart(name, caption, 2.4, partial(_draw_exponents, rows), rows)


def _draw_exponents(rows: list[ExponentInterval], figure: Figure) -> None:
    axes = figure.subplots()
    styles = assign_marker_styles(row.model for row in rows)
    for model_name, (color, marker) in styles.items():
        series = [
            (row.exponent, row.estimate, row.low, row.high)
            for row in rows
            if row.model == model_name
        ]
        exponents, estimates, low, high = to_plottable_array(series).T
        axes.plot(exponents, estimates, color=color, marker=marker)
        axes.fill_between(exponents, low, high, color=color, alpha=0.2, linewidth=0)
    axes.set_xticks(sorted({row.exponent for row in rows}))
    axes.set(xlabel="Exponent a, for exposure ∝ (the item's clicks)^a", ylabel=rows[0].loss)
    axes.set_ylim(bottom=0)
    add_title(figure, "Pooled recall with 95% intervals")
    add_legend(figure, styles)


def _build_logged_charts(result: EvaluationResult) -> list[Chart]:
    """Return a chart for each logged metric that has verdicts or, for one model, for the first."""
    groups = group_by_metric(record.to_interval() for record in result.logged_metrics)
    names = dict.fromkeys(verdict.loss for verdict in result.logged_verdicts) or list(groups)[:1]
    charts = []
    for name in names:
        beaten = {row.worse for row in result.logged_verdicts if row.loss == name and row.decided}
        may_be_best = [row.model for row in groups[name] if row.model not in beaten]
        charts.append(_build_answer_chart(groups[name], get_logged_metric(name), may_be_best))
    return charts


def _build_answer_chart(
    answer: list[Interval], metric: BaseMetric, may_be_best: list[str]
) -> Chart:
    name = f"models-{metric.name.replace('@', '-at-')}"
    caption = f"{metric.title} of each model by {answer[0].estimator}, with 95% intervals."
    if len(may_be_best) < len(answer):
        caption += " The models in grey are worse than the first."
    height = 0.9 + 0.25 * len(answer)
    return Chart(name, caption, height, partial(_draw_answer, answer, metric, may_be_best), answer)


def _draw_answer(
    answer: list[Interval], metric: BaseMetric, may_be_best: list[str], figure: Figure
) -> None:
    """Draw each model's estimate with its interval, with the best model at the top."""
    worst_first = sorted(answer, key=attrgetter("estimate"), reverse=not metric.higher_is_better)
    axes = figure.subplots()
    for row, interval in enumerate(worst_first):
        color = ACCENT_COLOR if interval.model in may_be_best else BEATEN_COLOR
        if interval.low is not None and interval.high is not None:
            axes.plot([interval.low, interval.high], [row, row], color=color, marker="|")
        axes.plot(interval.estimate, row, "o", color=color)
    labels = [textwrap.fill(interval.model, MAX_LABEL_WIDTH) for interval in worst_first]
    axes.set_yticks(range(len(labels)), labels)
    direction = "higher" if metric.higher_is_better else "lower"
    axes.set(xlabel=f"{metric.title} ({direction} is better)", ylim=(-0.6, len(labels) - 0.4))
    add_title(figure, f"{answer[0].estimator} with 95% intervals")


def _build_weight_chart(weights: Array, diagnostics: Diagnostics) -> Chart:
    histogram = _compute_weight_histogram(weights)
    bins = zip(
        pairwise(histogram.edges.tolist()),
        histogram.cell_counts.tolist(),
        histogram.weight_sums.tolist(),
        strict=True,
    )
    records = [
        {"from": lower_edge, "to": upper_edge, "cells": cell_count, "weight": weight_sum}
        for (lower_edge, upper_edge), cell_count, weight_sum in bins
    ]
    caption = f"The weights of the logged cells, with propensities {diagnostics.propensities}."
    draw = partial(_draw_weight_histogram, histogram, diagnostics)
    return Chart("weights", caption, 2.5, draw, records)


def _compute_weight_histogram(weights: Array) -> _WeightHistogram:
    log_weights = np.log(weights)
    cell_counts, log_edges = np.histogram(log_weights, WEIGHT_BIN_COUNT)
    weight_sums, _ = np.histogram(log_weights, WEIGHT_BIN_COUNT, weights=weights)
    return _WeightHistogram(np.exp(log_edges), cell_counts, weight_sums)


def _draw_weight_histogram(
    histogram: _WeightHistogram, diagnostics: Diagnostics, figure: Figure
) -> None:
    edges, cell_counts, weight_sums = histogram
    cell_percentages = 100 * (cell_counts / cell_counts.sum())
    weight_percentages = 100 * (weight_sums / weight_sums.sum())
    axes = figure.subplots()
    axes.stairs(cell_percentages, edges, fill=True, color="0.75", label="share of the logged cells")
    axes.stairs(weight_percentages, edges, color=ACCENT_COLOR, label="share of the total weight")
    axes.axvline(diagnostics.cap, color="k", linestyle=":", label="cap")
    set_log_axis(axes)
    axes.set(xlabel="Weight, 1 / propensity", ylabel="Share, %")
    effective_size = diagnostics.effective_sample_size
    add_title(figure, f"Effective sample size {effective_size:,.0f} of {diagnostics.observed:,}")
    figure.legend(loc="outside lower center", ncols=2)

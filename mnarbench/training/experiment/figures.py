"""The figures of an experiment. Importing this module imports Matplotlib."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mnarbench._utils.arrays import Array
from mnarbench.reporting.dot_plot import draw_dot_plot, get_dot_plot_height
from mnarbench.reporting.plotting import Chart, add_legend, add_title, assign_marker_styles
from mnarbench.training.figures import iter_training_charts
from mnarbench.training.summary import MetricColumn, TrainingSummary


def iter_experiment_charts(summaries: Mapping[str, TrainingSummary]) -> Iterator[Chart]:
    """Each metric over the `summaries` of the data sets, and then each data set's own charts."""
    summaries_by_key: dict[str, dict[str, TrainingSummary]] = {}
    column_by_key = {}
    for label, summary in summaries.items():
        for column in summary.select_columns(is_unshared=False).values():
            summaries_by_key.setdefault(column.key, {})[label] = summary
            column_by_key[column.key] = column
    for key, column in column_by_key.items():
        yield _build_metric_chart(column, summaries_by_key[key])
    for label, summary in summaries.items():
        for chart in iter_training_charts(summary):
            yield chart._replace(name=f"{chart.name}-{label}")


def _build_metric_chart(column: MetricColumn, summaries: Mapping[str, TrainingSummary]) -> Chart:
    csv_rows = []
    values_by_model: dict[str, Array] = {}  # the means and the standard deviations
    for index, (label, summary) in enumerate(summaries.items()):
        for row in summary.models:
            mean, std = row[column.key], row[column.std_key]
            values = values_by_model.setdefault(row.model, np.full((2, len(summaries)), np.nan))
            values[:, index] = mean, std or 0
            csv_rows.append(
                {"dataset": label, "model": row.model, column.key: mean, column.std_key: std}
            )
    caption = f"{column.title} by data set. Bars are standard deviations over the seeds."
    height = get_dot_plot_height(len(summaries), len(values_by_model))
    draw = partial(_draw_metric, column.title, list(summaries), values_by_model)
    return Chart(f"{column.key}-by-dataset", caption, height, draw, csv_rows)


def _draw_metric(
    metric_title: str, labels: list[str], values_by_model: dict[str, Array], figure: Figure
) -> None:
    axes = figure.subplots()
    styles = assign_marker_styles(values_by_model)
    draw_dot_plot(axes, labels, values_by_model, styles)
    axes.set(xlabel=f"{metric_title}, mean ± standard deviation over the seeds")
    add_title(figure, f"{metric_title} by data set")
    add_legend(figure, styles)

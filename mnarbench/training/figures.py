"""The figures of `train`. Importing this module imports Matplotlib."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mnarbench.reporting.plotting import (
    Chart,
    MarkerStyle,
    add_legend,
    add_title,
    assign_marker_styles,
    set_log_axis,
)
from mnarbench.training.records import FitScore, TrainingRecord
from mnarbench.training.summary import TrainingSummary

_TEST_AXIS_LABELS = {"test": "Test MSE", "held-out": "Held-out MSE", "study": "True MSE"}


def iter_training_charts(summary: TrainingSummary) -> Iterator[Chart]:
    """The learning curves of `summary` and, if exactly one setting was varied, its sweep."""
    yield _build_learning_curve_chart(summary.record)
    varied_names = summary.record.varied_setting_names
    if len(varied_names) == 1:
        yield _build_sweep_chart(summary, varied_names[0])


def _build_learning_curve_chart(record: TrainingRecord) -> Chart:
    """The MSE on the training and the test ratings after each round, for the first seed."""
    seed = record.seeds[0]
    fits = [fit for fit in record.scores if fit.seed == seed]
    csv_rows = []
    for fit in fits:
        curves = zip(fit.training_curve, fit.test_curve, strict=True)
        for round_number, (training_mse, test_mse) in enumerate(curves, 1):
            csv_rows.append(
                {
                    "model": fit.model,
                    "seed": seed,
                    "round": round_number,
                    "training_mse": training_mse,
                    "test_mse": test_mse,
                }
            )
    title = f"Learning curves with seed {seed}"
    caption = f"{title}, measured on {record.test_description}."
    height = 3.4 + 0.05 * len(fits)
    draw = partial(_draw_learning_curves, fits, title, _TEST_AXIS_LABELS[record.split_kind])
    return Chart("learning-curves", caption, height, draw, csv_rows)


def _draw_learning_curves(
    fits: list[FitScore], title: str, test_axis_label: str, figure: Figure
) -> None:
    training_axes, test_axes = figure.subplots(2, sharex=True)
    styles = assign_marker_styles(fit.model for fit in fits)
    for fit in fits:
        _draw_curve(training_axes, fit.training_curve, styles[fit.model])
        _draw_curve(test_axes, fit.test_curve, styles[fit.model])

    round_label = "Round"
    for round_count in _get_pretraining_round_counts(fits):
        training_axes.axvline(round_count + 0.5, color="0.5", linestyle=":")
        test_axes.axvline(round_count + 0.5, color="0.5", linestyle=":")
        round_label = "Round; joint learning starts at the dotted line"
    training_axes.set(ylabel="Training MSE")
    test_axes.set(xlabel=round_label, ylabel=test_axis_label)
    test_axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_title(figure, title)
    add_legend(figure, styles, hollow=True)


def _draw_curve(axes: Axes, mse_by_round: list[float], style: MarkerStyle) -> None:
    # Hollow markers keep a learner visible under the joint learners that start with its rounds.
    axes.plot(
        range(1, len(mse_by_round) + 1),
        mse_by_round,
        color=style.color,
        marker=style.marker,
        markerfacecolor="none",
        markeredgewidth=0.7,
    )


def _get_pretraining_round_counts(fits: list[FitScore]) -> set[float]:
    """The numbers of rounds that the joint learners among `fits` run before joint learning."""
    # A user's learner has one round, whatever its settings are named.
    built_in_fits = [fit for fit in fits if len(fit.test_curve) > 1]
    return {fit.settings["rounds"] for fit in built_in_fits if "joint_rounds" in fit.settings}


class _SweepPoint(NamedTuple):
    setting_value: Any  # a number or a text; None if the model lacks the setting
    mean: float
    std: float


@dataclass(frozen=True)
class _SweepPlot:
    """A metric against the values of one setting, with a line for each model.

    Attributes:
        points_by_model: Each model's points, by its base name.
        swept_models: The models that have the setting. Any other is a horizontal line.
    """

    title: str
    setting_name: str
    metric_title: str
    points_by_model: dict[str, list[_SweepPoint]]
    swept_models: set[str]
    setting_values: list[Any]

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(value, int | float) for value in self.setting_values)

    def draw_figure(self, figure: Figure) -> None:
        axes = figure.subplots()
        styles = assign_marker_styles(self.points_by_model)
        for model, points in self.points_by_model.items():
            if model in self.swept_models:
                self._draw_swept_model(axes, points, styles[model])
            else:
                _draw_horizontal_line(axes, points[0].mean, styles[model])
        if self.is_numeric and max(self.setting_values) >= 10 * min(self.setting_values) > 0:
            set_log_axis(axes)
        axes.set(xlabel=self.setting_name.replace("_", " "), ylabel=self.metric_title)
        add_title(figure, self.title)
        add_legend(figure, styles)

    def _draw_swept_model(self, axes: Axes, points: list[_SweepPoint], style: MarkerStyle) -> None:
        if self.is_numeric:
            points = sorted(points)
            positions = [point.setting_value for point in points]
        else:
            positions = [str(point.setting_value) for point in points]
        means = [point.mean for point in points]
        stds = [point.std for point in points]
        axes.errorbar(positions, means, stds, color=style.color, marker=style.marker)


def _draw_horizontal_line(axes: Axes, value: float, style: MarkerStyle) -> None:
    axes.plot(
        [0.02, 0.98],
        [value, value],
        linestyle="--",
        transform=axes.get_yaxis_transform(),
        color=style.color,
        marker=style.marker,
    )


def _build_sweep_chart(summary: TrainingSummary, setting_name: str) -> Chart:
    """The first metric of each model against the values of the setting `setting_name`."""
    record = summary.record
    column = summary.columns[0]
    # A keyword of a user's function may have the name of another CSV column.
    setting_heading = setting_name
    if setting_name in ("model", column.key, column.std_key):
        setting_heading = f"{setting_name} (setting)"

    points_by_model: dict[str, list[_SweepPoint]] = {}
    csv_rows = []
    for row in summary.models:
        model, varied_settings = record.get_sweep_point(row.model)
        value = varied_settings.get(setting_name)
        mean = row[column.key]
        std = row[column.std_key]
        points_by_model.setdefault(model, []).append(_SweepPoint(value, mean, std or 0))
        csv_rows.append(
            {"model": model, setting_heading: value, column.key: mean, column.std_key: std}
        )

    plot = _SweepPlot(
        title=f"{column.title} on {record.test_description}",
        setting_name=setting_name,
        metric_title=column.title,
        points_by_model=points_by_model,
        swept_models={model for model, _ in record.sweep_points.values()},
        setting_values=[settings[setting_name] for _, settings in record.sweep_points.values()],
    )
    caption = f"{plot.title}. Bars are standard deviations over the seeds."
    return Chart(f"{column.key}-by-{setting_name}", caption, 2.5, plot.draw_figure, csv_rows)

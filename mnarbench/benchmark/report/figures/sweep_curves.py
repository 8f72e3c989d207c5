"""The figure of one measure against one key of a sweep."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mnarbench.benchmark.analysis.measures import MEASURES, Measure
from mnarbench.benchmark.report.figures.sweep_slice import SweepSlice, are_numbers
from mnarbench.benchmark.report.point_labels import split_sweep_key
from mnarbench.reporting.document import capitalize_first
from mnarbench.reporting.dot_plot import draw_dot_plot, get_dot_plot_height
from mnarbench.reporting.plotting import (
    Chart,
    MarkerStyle,
    add_legend,
    add_title,
    select_axis_scale,
    to_plottable_array,
)

# Settings that span this factor or more would crowd at one end of a linear axis.
_MAX_LINEAR_SPAN = 50
# Dashes and hollow markers keep a curve visible under another that coincides with it.
_LINE_STYLES = "-", "--", ":"


def build_curve_chart(line: SweepSlice, measure_name: str, styles: dict[str, MarkerStyle]) -> Chart:
    """Return the figure `<measure>-by-<key>-<scenario>-<loss>`.

    Args:
        line: A slice with one axis.
        measure_name: A key of `MEASURES`.
        styles: The marker style of each estimator.
    """
    (axis,) = line.axes
    measure = MEASURES[measure_name]
    plot = _CurvePlot(line, measure, styles)
    unquoted_key = ".".join(split_sweep_key(axis.key))
    name = f"{measure_name}-by-{unquoted_key}-{line.file_suffix}"
    caption = f"{plot.measure_label}, against {axis.title}: {line.description}."
    return Chart(name, caption, plot.height, plot.draw, line.build_records(measure))


class _CurvePlot:
    """A curve for each estimator if the key's values are numbers, and otherwise a dot plot."""

    def __init__(self, line: SweepSlice, measure: Measure, styles: dict[str, MarkerStyle]) -> None:
        self.measure_label = capitalize_first(measure.title) + measure.unit.axis_suffix
        self._line = line
        self._styles = styles
        (self._axis,) = line.axes
        self._is_ordered = are_numbers([value for value in self._axis.values if value != "inf"])
        # By estimator, a row of values and a row of Monte Carlo standard errors.
        self._measurements = {
            estimator: np.full((2, len(self._axis)), np.nan) for estimator in line.estimator_labels
        }
        for performance in line.performances:
            measurement = to_plottable_array(measure.get_measurement(performance))
            index = self._axis.get_index(performance)
            self._measurements[performance.metadata.estimator][:, index] = measurement

    @property
    def height(self) -> float:
        """The height of the figure, in inches."""
        estimator_count = len(self._measurements)
        if self._is_ordered:
            return 2.8 + 0.05 * estimator_count
        return get_dot_plot_height(len(self._axis), estimator_count)

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        if self._is_ordered:
            self._draw_curves(axes)
        else:
            draw_dot_plot(axes, self._axis.tick_labels, self._measurements, self._styles)
            axes.set(xlabel=self.measure_label, ylabel=self._axis.title)
        add_title(figure, self._line.description)
        legend = {label: self._styles[name] for name, label in self._line.estimator_labels.items()}
        add_legend(figure, legend, hollow=self._is_ordered)

    def _draw_curves(self, axes: Axes) -> None:
        if self._fits_linear_axis():
            x = self._axis.values
        else:
            x = list(range(len(self._axis)))
            self._axis.set_ticks(axes.xaxis, max_tick_count=8)
        line_styles = cycle(_LINE_STYLES)
        for estimator, (y, mcse) in self._measurements.items():
            style = self._styles[estimator]
            axes.errorbar(
                x,
                y,
                mcse,
                color=style.color,
                marker=style.marker,
                linestyle=next(line_styles),
                markerfacecolor="none",
                markeredgewidth=0.8,
            )
        select_axis_scale(axes, "y", np.array([y for y, _ in self._measurements.values()]))
        axes.set(xlabel=self._axis.title, ylabel=self.measure_label)
        axes.grid(color="0.9", linewidth=0.4)

    def _fits_linear_axis(self) -> bool:
        values = self._axis.values
        if not are_numbers(values):  # One of them is "inf".
            return False
        spans_decades = values[0] > 0 and values[-1] >= _MAX_LINEAR_SPAN * values[0]
        return not spans_decades

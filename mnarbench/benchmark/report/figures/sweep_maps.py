"""The maps over two keys of a sweep: of the best estimator, and of each estimator's bias."""

import math
import textwrap
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_rgb
from matplotlib.figure import Figure

from mnarbench.benchmark.analysis.measures import MEASURES, Measure
from mnarbench.benchmark.analysis.ties import find_best_estimators
from mnarbench.benchmark.report.figures.sweep_slice import SweepSlice
from mnarbench.reporting.document import ORACLE_MARK
from mnarbench.reporting.plotting import (
    Chart,
    MarkerStyle,
    add_legend,
    add_text_lines,
    add_title,
    to_plottable_array,
)

_PANEL_TITLE_CHARACTERS = 16


def build_winner_chart(
    plane: SweepSlice, measure: Measure, styles: dict[str, MarkerStyle]
) -> Chart:
    """Return the figure `winner-<scenario>-<loss>`.

    Args:
        plane: A slice with two axes.
        measure: The measure to rank by.
        styles: The marker style of each estimator.
    """
    winner_map = _WinnerMap(plane, measure, styles)
    caption = f"The estimator with the lowest {measure.title}, oracles apart: {plane.description}."
    records = [cell.to_record() for cell in winner_map.cells]
    return Chart(f"winner-{plane.file_suffix}", caption, 3.4, winner_map.draw, records)


def build_bias_map_chart(plane: SweepSlice) -> Chart:
    """Return the figure `bias-map-<scenario>-<loss>` of `plane`, a slice with two axes."""
    bias_maps = _BiasMaps(plane)
    caption = f"The size of each estimator's bias; white is none: {plane.description}."
    height = 0.7 + 1.15 * bias_maps.panel_row_count
    records = plane.build_records(MEASURES["bias"])
    return Chart(f"bias-map-{plane.file_suffix}", caption, height, bias_maps.draw, records)


def _set_plane_ticks(
    axes: Axes, plane: SweepSlice, width_in_characters: int, height_in_lines: int
) -> None:
    """Label both axes of `plane` with as many ticks as fit in the given size."""
    x_axis, y_axis = plane.axes
    tick_width = max(map(len, x_axis.tick_labels)) + 2
    x_axis.set_ticks(axes.xaxis, max(width_in_characters // tick_width, 2))
    y_axis.set_ticks(axes.yaxis, height_in_lines)


class _WinnerCell(NamedTuple):
    """One sweep point of the winner map."""

    column: int
    row: int
    settings: dict[str, Any]
    winners: list[str]  # the best estimator and those tied with it

    def to_record(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "leaders": "; ".join(self.winners),
            "tied": len(self.winners) > 1,
        }


class _ScatterPoint(NamedTuple):
    x: float
    y: float
    area: float


class _WinnerMap:
    """A grid with the markers of the best estimators in each cell. A tied cell is white."""

    def __init__(self, plane: SweepSlice, measure: Measure, styles: dict[str, MarkerStyle]) -> None:
        self._plane = plane
        self._styles = styles
        self._title = f"Lowest {measure.title}; a white cell is a tie. {plane.description}"
        self._x_axis, self._y_axis = plane.axes
        self.cells = [
            _WinnerCell(
                column=self._x_axis.get_index(world[0]),
                row=self._y_axis.get_index(world[0]),
                settings=world[0].metadata.settings,
                winners=find_best_estimators(world, measure),
            )
            for world in plane.worlds
        ]

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        self._draw_background(axes)
        points_by_estimator = self._arrange_markers()
        for estimator, points in points_by_estimator.items():
            x, y, areas = zip(*points, strict=True)
            style = self._styles[estimator]
            axes.scatter(x, y, areas, color=style.color, marker=style.marker, linewidths=0.6)
        _set_plane_ticks(axes, self._plane, width_in_characters=44, height_in_lines=14)
        axes.set(xlabel=self._x_axis.title, ylabel=self._y_axis.title)
        add_title(figure, self._title)
        legend = {
            estimator: self._styles[estimator]
            for estimator in self._plane.estimator_labels
            if estimator in points_by_estimator
        }
        if legend:
            add_legend(figure, legend)

    def _draw_background(self, axes: Axes) -> None:
        """Fill each cell that has a single winner with a light tint of the winner's color."""
        colors = np.ones((len(self._y_axis), len(self._x_axis), 3))
        for cell in self.cells:
            if len(cell.winners) == 1:
                winner_color = np.array(to_rgb(self._styles[cell.winners[0]].color))
                colors[cell.row, cell.column] = 0.65 + 0.35 * winner_color
        x_edges = np.arange(len(self._x_axis) + 1) - 0.5
        y_edges = np.arange(len(self._y_axis) + 1) - 0.5
        axes.pcolormesh(x_edges, y_edges, colors, edgecolors="0.85", linewidth=0.3)

    def _arrange_markers(self) -> dict[str, list[_ScatterPoint]]:
        """Return each estimator's markers. Those of a tie are smaller, and form a circle."""
        marker_size = min(5, 55 / max(len(self._x_axis), len(self._y_axis)))
        points_by_estimator = defaultdict(list)
        for cell in self.cells:
            radius = 0.25 if len(cell.winners) > 1 else 0.0
            area = (marker_size * (1 - 1.4 * radius)) ** 2
            for index, estimator in enumerate(cell.winners):
                angle = 2 * np.pi * index / len(cell.winners)
                x = cell.column - radius * np.cos(angle)
                y = cell.row + radius * np.sin(angle)
                points_by_estimator[estimator].append(_ScatterPoint(x, y, area))
        return points_by_estimator


class _BiasMaps:
    """A gray-scale panel of |bias| for each estimator, two panels to a row."""

    def __init__(self, plane: SweepSlice) -> None:
        self._plane = plane
        x_axis, y_axis = plane.axes
        self._absolute_biases = {
            estimator: np.full((len(y_axis), len(x_axis)), np.nan)
            for estimator in plane.estimator_labels
        }
        for performance in plane.performances:
            bias = to_plottable_array(MEASURES["bias"].get_measurement(performance).value)
            row = y_axis.get_index(performance)
            column = x_axis.get_index(performance)
            self._absolute_biases[performance.metadata.estimator][row, column] = abs(bias)
        self.panel_row_count = math.ceil(len(self._absolute_biases) / 2)

    def draw(self, figure: Figure) -> None:
        plane = self._plane
        panels = figure.subplots(self.panel_row_count, 2, squeeze=False).ravel()
        used_panels = panels[: len(self._absolute_biases)]
        left_panels = panels[::2]
        color_scale = self._create_color_scale()
        titles = {
            estimator: textwrap.fill(label, _PANEL_TITLE_CHARACTERS)
            for estimator, label in plane.estimator_labels.items()
        }
        max_line_breaks = max(title.count("\n") for title in titles.values())
        add_text_lines(figure, max_line_breaks * self.panel_row_count)
        for axes, estimator in zip(used_panels, self._absolute_biases, strict=True):
            biases = self._absolute_biases[estimator]
            image = axes.imshow(biases, "Greys", color_scale, origin="lower", aspect="auto")
            axes.set_title(titles[estimator])
            axes.spines[:].set_visible(True)
            _set_plane_ticks(axes, plane, width_in_characters=16, height_in_lines=5)
            axes.tick_params(labelleft=axes in left_panels)
        for axes in panels[len(used_panels) :]:
            axes.remove()
        figure.colorbar(
            image,
            ax=used_panels,
            label="|Bias|, % of the truth",
            extend="max",
            aspect=15 * self.panel_row_count,
        )

        x_axis, y_axis = plane.axes
        figure.supxlabel(x_axis.title, fontsize=8)
        figure.supylabel(y_axis.title, fontsize=8)
        title = plane.description
        if any(performance.metadata.oracle for performance in plane.performances):
            title += f"; {ORACLE_MARK}\N{NO-BREAK SPACE}oracle"
        add_title(figure, title)

    def _create_color_scale(self) -> PowerNorm:
        """Return a square-root scale: on a linear one, all but the worst estimator are white."""
        biases = np.nan_to_num(list(self._absolute_biases.values()))
        upper_limit = np.quantile(biases, 0.9) or biases.max() or 1
        return PowerNorm(0.5, 0, upper_limit)

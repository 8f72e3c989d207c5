"""The heat maps of a sweep's RMSE ratios: a column for each estimator, a row for each world."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from mnarbench._utils.arrays import Array
from mnarbench.benchmark.analysis.ranking import (
    MAX_WINNING_RATIO,
    PointRatio,
    SweepRanking,
    rank_groups,
)
from mnarbench.benchmark.report.labels import SeriesFormatter, describe_run
from mnarbench.benchmark.report.point_labels import PointFormatter
from mnarbench.benchmark.report.ratios import format_ratio
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import ORACLE_MARK, capitalize_first, format_estimator_name
from mnarbench.reporting.plotting import (
    COLUMN_WIDTH,
    PAGE_WIDTH,
    PLAIN_NUMBERS,
    Chart,
    add_title,
    to_plottable_array,
)

MAX_ANNOTATED_ROWS = 80  # More rows do not fit on a page with a label and numbers in each.
_SPARSE_LABEL_COUNT = 40  # the most row labels that a map with more rows than that shows
_MAX_COLOR_RATIO = 30  # the upper end of the color scale


class _MapRow(NamedTuple):
    """A world or a sweep point, with the ratio of each estimator of its group by name."""

    label: str
    group: str | None
    settings: dict[str, Any]
    ratios: dict[str, float | None]


def iter_ratio_charts(run: RunData) -> Iterator[Chart]:
    """Yield the figure `worlds` of the sweep `run`, after `points` if there are few points."""
    rankings = [ranking for ranking in rank_groups(run) if ranking.worlds]
    # The columns are in the order of the first group's ranking.
    estimators = [record.estimator for ranking in rankings for record in ranking.records]
    oracles = run.oracles
    is_oracle = {estimator: estimator in oracles for estimator in estimators}
    if len(is_oracle) < 2:
        return
    world_count = sum(len(ranking.worlds) for ranking in rankings)
    points = [point for ranking in rankings for point in ranking.compute_point_ratios()]
    if len(points) < world_count and len(points) <= MAX_ANNOTATED_ROWS:
        yield _build_points_chart(run, is_oracle, points)
    yield _build_worlds_chart(run, is_oracle, rankings, world_count <= MAX_ANNOTATED_ROWS)


def _build_points_chart(
    run: RunData, is_oracle: dict[str, bool], points: list[list[PointRatio]]
) -> Chart:
    formatter = PointFormatter(run.vary)
    caption = (
        "RMSE as a multiple of the best, as the geometric mean at each sweep point "
        f"({describe_run(run)})."
    )
    rows = []
    for point in points:
        settings = point[0].settings
        ratios = {record.estimator: record.mean_ratio for record in point}
        rows.append(_MapRow(formatter.format_label(settings), point[0].group, settings, ratios))
    records = [record for point in points for record in point]
    return _RatioMap(caption, rows, is_oracle).to_chart("points", records)


def _build_worlds_chart(
    run: RunData, is_oracle: dict[str, bool], rankings: list[SweepRanking], is_annotated: bool
) -> Chart:
    formatter = SeriesFormatter(run)
    caption = f"RMSE as a multiple of the best in each world ({describe_run(run)})."
    rows = []
    records = []
    for ranking in rankings:
        order = list(range(len(ranking.worlds)))
        if not is_annotated:
            # Thin rows show a trend only if adjacent rows have the same loss and scenario.
            sort_keys = [(world.loss, world.scenario) for world in ranking.worlds]
            order.sort(key=sort_keys.__getitem__)
        estimators = [record.estimator for record in ranking.records]
        for index in order:
            world = ranking.worlds[index]
            label = formatter.format_world_label(world.settings, world.scenario, world.loss)
            ratios = dict(zip(estimators, ranking.ratios[index].tolist(), strict=True))
            rows.append(_MapRow(label, ranking.group, world.settings, ratios))
            records += [
                {
                    "settings": world.settings,
                    "scenario": world.scenario,
                    "loss": world.loss,
                    "estimator": record.estimator,
                    "oracle": record.oracle,
                    "ratio": ratios[record.estimator],
                    "best_rmse": float(ranking.best_rmse[index]),
                    "group": ranking.group,
                }
                for record in ranking.records
            ]
    return _RatioMap(caption, rows, is_oracle).to_chart("worlds", records)


@dataclass(frozen=True)
class _RatioMap:
    caption: str
    rows: list[_MapRow]
    columns: dict[str, bool]  # whether each estimator is an oracle, by name

    @cached_property
    def ratios(self) -> Array:
        """A matrix of rows × columns."""
        return to_plottable_array([list(map(row.ratios.get, self.columns)) for row in self.rows])

    @property
    def is_annotated(self) -> bool:
        """Whether each row has a label and each cell a number."""
        return len(self.rows) <= MAX_ANNOTATED_ROWS

    @property
    def label_step(self) -> int:
        """The distance between two rows that have a label."""
        if self.is_annotated:
            return 1
        return math.ceil(len(self.rows) / _SPARSE_LABEL_COUNT)

    @property
    def visible_row_labels(self) -> list[str]:
        return [row.label for row in self.rows[:: self.label_step]]

    @property
    def column_label_excess(self) -> float:
        """The inches that the longest slanted label extends beyond a built-in estimator's."""
        return 0.04 * max(0, max(map(len, self.columns)) - 13)

    @property
    def width(self) -> float:
        """In inches: one column of a paper if the map fits, otherwise at least the page."""
        longest_label = max(map(len, self.visible_row_labels))
        required_width = 0.3 + 0.05 * longest_label + 0.27 * len(self.columns)
        required_width += self.column_label_excess
        if required_width <= COLUMN_WIDTH:
            return COLUMN_WIDTH
        return max(PAGE_WIDTH, required_width)

    def to_chart(self, name: str, records: Sequence[object]) -> Chart:
        """Return the chart with the file name `name`, and with `records` as its CSV."""
        label_count = len(self.visible_row_labels)
        label_height = 0.1 if label_count > 30 else 0.16
        height = 1.6 + label_count * label_height + self.column_label_excess
        return Chart(name, self.caption, height, self.draw, records, self.width)

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        axes.set_facecolor("0.8")  # shows where a ratio is missing
        color_scale = LogNorm(1, _MAX_COLOR_RATIO, clip=True)
        image = axes.imshow(
            self.ratios, "YlOrBr", color_scale, aspect="auto", interpolation="nearest"
        )
        if self.is_annotated:
            self._annotate_cells(axes)
            self._draw_point_separators(axes)
        self._draw_groups(axes)
        self._label_axes(axes)
        self._add_colorbar(figure, image)
        add_title(figure, self.caption)

    def _annotate_cells(self, axes: Axes) -> None:
        is_oracle = np.array(list(self.columns.values()))
        lowest_ratios = np.nanmin(self.ratios[:, ~is_oracle], axis=1)
        for (row, column), ratio in np.ndenumerate(self.ratios):
            is_best = ratio <= lowest_ratios[row] * MAX_WINNING_RATIO and not is_oracle[column]
            axes.text(
                column,
                row,
                ">999" if ratio > 999 else format_ratio(ratio),
                color="white" if ratio > 9 else "black",
                weight="bold" if is_best else "normal",
                horizontalalignment="center",
                verticalalignment="center_baseline",
                size=5.5,
                in_layout=False,
            )

    def _draw_point_separators(self, axes: Axes) -> None:
        starts = _find_run_starts([row.settings for row in self.rows])
        if len(starts) < len(self.rows):
            axes.hlines(starts[1:] - 0.5, -0.5, len(self.columns) - 0.5, "black", linewidth=0.7)

    def _draw_groups(self, axes: Axes) -> None:
        """Separate the groups by thick lines, and name each on the right."""
        starts = _find_run_starts([row.group for row in self.rows])
        if len(starts) == 1:
            return
        axes.hlines(starts[1:] - 0.5, -0.5, len(self.columns) - 0.5, "black", linewidth=2)
        stops = np.append(starts[1:], len(self.rows))
        labels = [capitalize_first(self.rows[start].group or "") for start in starts]
        group_axis = axes.secondary_yaxis("right")
        group_axis.set_yticks((starts + stops - 1) / 2, labels, rotation=-90, va="center")
        group_axis.tick_params(length=0)
        group_axis.spines[:].set_visible(False)

    def _label_axes(self, axes: Axes) -> None:
        labeled_rows = range(0, len(self.rows), self.label_step)
        axes.set_yticks(labeled_rows, self.visible_row_labels, size=6)
        axes.xaxis.tick_top()
        labels = [
            format_estimator_name(name, is_oracle) for name, is_oracle in self.columns.items()
        ]
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="left", rotation_mode="anchor")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    def _add_colorbar(self, figure: Figure, image: AxesImage) -> None:
        label = "RMSE over that of the best estimator"
        if any(self.columns.values()):
            label += f"; {ORACLE_MARK} oracle"
        colorbar = figure.colorbar(
            image,
            location="bottom",
            label=label,
            ticks=[1, 2, 5, 10, _MAX_COLOR_RATIO],
            format=PLAIN_NUMBERS,
            extend="max",
            aspect=30,
            shrink=2.2 / self.width,
            pad=0.01,
        )
        colorbar.minorticks_off()


def _find_run_starts(values: Sequence[object]) -> Array:
    """Return the index at which each run of equal `values` starts."""
    changes = [previous != value for previous, value in pairwise(values)]
    return np.flatnonzero([True, *changes])

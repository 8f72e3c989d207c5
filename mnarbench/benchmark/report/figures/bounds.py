"""The figure of the deviations of each series from its expectation, with the tail bounds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mnarbench.benchmark.analysis.bounds import check_bounds, compute_deviation_quantiles
from mnarbench.benchmark.report.labels import describe_run
from mnarbench.benchmark.store.records import RunData, Series, SeriesMetadata
from mnarbench.reporting.document import ORACLE_NOTE, format_estimator_name
from mnarbench.reporting.plotting import (
    Chart,
    MarkerStyle,
    add_title,
    set_log_axis,
    set_row_labels,
    to_plottable_array,
)


class _StatisticMarker(NamedTuple):
    legend_label: str
    symbol: str
    face_color: str
    size: float


_MARKERS = {
    "quantile": _StatisticMarker("1 − η quantile", "|", "k", 7),
    "bernstein": _StatisticMarker("Bernstein bound", "D", "w", 3.5),
    "hoeffding": _StatisticMarker("Hoeffding bound (paper)", "s", "k", 3.5),
}


class _DeviationRow(NamedTuple):
    """One series, which is one row of the figure."""

    metadata: SeriesMetadata
    percents: dict[str, float]  # the quantiles and the bounds by name, in percent of the truth

    @property
    def axis_label(self) -> str:
        estimator = format_estimator_name(self.metadata.estimator, self.metadata.oracle)
        return f"{self.metadata.scenario}, {estimator}"

    def to_record(self) -> dict[str, Any]:
        return {
            "scenario": self.metadata.scenario,
            "estimator": self.metadata.estimator,
            "oracle": self.metadata.oracle,
            **{f"{name}_percent": percent for name, percent in self.percents.items()},
        }


def build_bounds_chart(run: RunData, eta: float, styles: dict[str, MarkerStyle]) -> Chart:
    """Return the figure `bounds-<loss>`.

    Args:
        run: The trials of one loss. Each series must have a theory and a truth other than 0.
        eta: The probability with which a bound may fail.
        styles: The marker style of each estimator.
    """
    rows = [_compute_row(series, eta) for series in run.series]
    title = f"η = {eta:g}; {describe_run(run)}"
    plot = _BoundsPlot(rows, styles, title, has_oracle=bool(run.oracles))
    name = f"bounds-{run.series[0].metadata.loss}"
    caption = f"How far the estimates fall from their expectation, and the tail bounds ({title})."
    height = 1.6 + 0.15 * len(rows)
    return Chart(name, caption, height, plot.draw, [row.to_record() for row in rows])


def _compute_row(series: Series, eta: float) -> _DeviationRow:
    levels = {"q25": 0.25, "median": 0.5, "q75": 0.75, "quantile": 1 - eta, "largest": 1.0}
    quantiles = compute_deviation_quantiles(series, list(levels.values()))
    statistics = dict(zip(levels, quantiles, strict=True))
    for check in check_bounds(series, eta):
        statistics[check.kind] = check.bound
    truth = series.metadata.truth
    percents = {name: 100 * value / abs(truth) for name, value in statistics.items()}
    return _DeviationRow(series.metadata, percents)


@dataclass(frozen=True)
class _BoundsPlot:
    rows: list[_DeviationRow]
    styles: dict[str, MarkerStyle]
    title: str
    has_oracle: bool

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        for y, row in enumerate(self.rows):
            self._draw_row(axes, y, row)
        set_row_labels(axes, [row.axis_label for row in self.rows])
        if any(row.percents["hoeffding"] > 0 for row in self.rows):
            set_log_axis(axes)
        axes.set(ylim=(len(self.rows) - 0.4, -0.6), xlabel="|Deviation|, % of the truth")
        axes.grid(axis="x", color="0.88", linewidth=0.4)
        add_title(figure, self.title)
        self._add_legend(figure)

    def _draw_row(self, axes: Axes, y: int, row: _DeviationRow) -> None:
        color = self.styles[row.metadata.estimator].color
        x = {name: float(to_plottable_array(percent)) for name, percent in row.percents.items()}
        axes.plot([x["q25"], x["largest"]], [y, y], color=color)
        axes.plot([x["q25"], x["q75"]], [y, y], color=color, linewidth=4, solid_capstyle="butt")
        for name, marker in _MARKERS.items():
            axes.plot(
                x[name],
                y,
                marker.symbol,
                color="k",
                markerfacecolor=marker.face_color,
                markersize=marker.size,
            )

    def _add_legend(self, figure: Figure) -> None:
        handles = {
            "middle half of the trials": Line2D([], [], color="0.5", linewidth=4),
            "up to the largest": Line2D([], [], color="0.5"),
        }
        for marker in _MARKERS.values():
            handles[marker.legend_label] = Line2D(
                [],
                [],
                color="k",
                linestyle="",
                marker=marker.symbol,
                markerfacecolor=marker.face_color,
            )
        short_oracle_note, _, _ = ORACLE_NOTE.partition(",")
        figure.legend(
            list(handles.values()),
            list(handles),
            loc="outside lower center",
            ncols=2,
            title=short_oracle_note if self.has_oracle else None,
        )

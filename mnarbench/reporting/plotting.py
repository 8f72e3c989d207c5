"""Marker styles, legends, titles and axes for charts. Importing this module imports Matplotlib."""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, SymmetricalLogLocator

from mnarbench._utils.arrays import Array
from mnarbench.reporting.document import ORACLE_MARK

COLUMN_WIDTH = 3.4  # inches: one column of a two-column paper
PAGE_WIDTH = 7.0  # inches: both columns
# A tick format. Matplotlib's default on a logarithmic axis is mathtext, which charts disable.
PLAIN_NUMBERS = "{x:g}"

_MAX_PLOTTABLE_VALUE = 1e150  # Matplotlib overflows when it scales an axis to larger values.
_TITLE_CHARACTERS_PER_INCH = 17
_LEGEND_WIDTH_CHARACTERS = 48
_MAX_LEGEND_COLUMNS = 4
_ROW_LABEL_CHARACTERS = 26
_LINE_HEIGHT = 0.125  # inches
_LEGEND_ROW_LINES = 1.25  # the height of a legend's row with its spacing, in lines of text

type AxisName = Literal["x", "y"]


class Chart(NamedTuple):
    """A figure before rendering.

    Attributes:
        name: The stem of its file names.
        caption: Its description on an HTML page.
        height, width: Its size in inches.
        draw: Draws it on an empty figure.
        csv_rows: The plotted values, as a dataclass or a dictionary for each CSV row.
    """

    name: str
    caption: str
    height: float
    draw: Callable[[Figure], None]
    csv_rows: Sequence[object]
    width: float = COLUMN_WIDTH


class MarkerStyle(NamedTuple):
    """The color and marker of a series. The marker alone identifies it in grayscale print."""

    color: str
    marker: Any  # any of Matplotlib's marker specifications


# The seven default estimators have the Okabe-Ito colors, which are colorblind-safe.
_ESTIMATOR_STYLES = {
    "Naive": MarkerStyle("#000000", "x"),
    "EIB": MarkerStyle("#E69F00", "s"),
    "IPS": MarkerStyle("#0072B2", "o"),
    "SNIPS": MarkerStyle("#56B4E9", "D"),
    "NCIS": MarkerStyle("#009E73", "v"),
    "DR": MarkerStyle("#D55E00", "^"),
    "DR-oracle": MarkerStyle("#CC79A7", "*"),
    "Clipped-IPS": MarkerStyle("#332288", "<"),
    "Clipped-DR": MarkerStyle("#882255", ">"),
    "Switch-DR": MarkerStyle("#999933", "p"),
    "DRos": MarkerStyle("#44AA99", "h"),
    "DR-lambda": MarkerStyle("#AA4499", "d"),
    "SNDR": MarkerStyle("#661100", "P"),
    "TDR": MarkerStyle("#888888", "X"),
    "MRDR": MarkerStyle("#117733", "H"),
    "Calibrated": MarkerStyle("#B2182B", (4, 1, 0)),
    "StableDR": MarkerStyle("#1B5E7B", (4, 0, 20)),
    "DR-BIAS": MarkerStyle("#7F7F00", (5, 0, 180)),
    "DR-MSE": MarkerStyle("#8C96C6", (6, 1, 0)),
}
_FALLBACK_COLORS = (
    "#6A3D9A",
    "#E7298A",
    "#66A61E",
    "#B15928",
    "#00B4B4",
    "#C9A100",
    "#01665E",
    "#F4A582",
    "#4D4D4D",
    "#3F7FFF",
    "#FF5050",
)
# These are filled, because markers that consist of lines print faintly.
_FALLBACK_MARKERS = ((4, 1, 45), (3, 1, 0), "8")


def assign_marker_styles(names: Iterable[str]) -> dict[str, MarkerStyle]:
    """A style for each of `names`, with distinct markers. A built-in estimator's is constant."""
    unique_names = list(dict.fromkeys(names))
    # The marker of Naive consists of lines, so no other series borrows it.
    unused_markers = [
        style.marker
        for name, style in _ESTIMATOR_STYLES.items()
        if name not in unique_names and name != "Naive"
    ]
    star_markers = ((point_count, 1, 0) for point_count in itertools.count(7))
    markers = itertools.chain(_FALLBACK_MARKERS, unused_markers, star_markers)
    colors = itertools.cycle(_FALLBACK_COLORS)

    styles = {}
    for name in unique_names:
        if name in _ESTIMATOR_STYLES:
            styles[name] = _ESTIMATOR_STYLES[name]
        else:
            styles[name] = MarkerStyle(next(colors), next(markers))
    return styles


def add_legend(figure: Figure, styles: Mapping[str, MarkerStyle], hollow: bool = False) -> None:
    """Add a legend of `styles`, by label, below `figure`, with filled or `hollow` markers."""
    face_color = "none" if hollow else None
    handles = [
        Line2D([], [], color=color, marker=marker, linestyle="", markerfacecolor=face_color)
        for color, marker in styles.values()
    ]
    entry_width = max(map(len, styles)) + 3
    column_count = max(1, min(_MAX_LEGEND_COLUMNS, _LEGEND_WIDTH_CHARACTERS // entry_width))
    title = None
    if any(label.endswith(ORACLE_MARK) for label in styles):
        title = f"{ORACLE_MARK} oracle: reads unobserved ratings"
    labels = [textwrap.fill(label, _LEGEND_WIDTH_CHARACTERS) for label in styles]
    # The height of a chart allows for a legend with the maximum number of columns.
    row_count = math.ceil(len(labels) / column_count) + (title is not None)
    extra_row_count = row_count - math.ceil(len(labels) / _MAX_LEGEND_COLUMNS)
    line_break_count = sum(label.count("\n") for label in labels)
    add_text_lines(figure, extra_row_count * _LEGEND_ROW_LINES + line_break_count)
    figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=column_count,
        handletextpad=0.3,
        columnspacing=0.9,
        title=title,
    )


def add_title(figure: Figure, text: str) -> None:
    """Add `text` above `figure`, wrapped to the figure's width."""
    line_length = int(_TITLE_CHARACTERS_PER_INCH * figure.get_figwidth())
    wrapped_text = textwrap.fill(text, line_length, max_lines=4, placeholder=" …")
    figure.suptitle(wrapped_text, fontsize=7.5)
    add_text_lines(figure, max(0, wrapped_text.count("\n") - 1))


def set_row_labels(axes: Axes, labels: Sequence[str]) -> None:
    """Label the rows 0, 1, ... of `axes`. Long `labels` wrap, and make rows higher."""
    wrapped_labels = [textwrap.fill(label, _ROW_LABEL_CHARACTERS) for label in labels]
    axes.set_yticks(range(len(labels)), wrapped_labels)
    max_line_breaks = max(label.count("\n") for label in wrapped_labels)
    add_text_lines(cast(Figure, axes.figure), max_line_breaks * len(labels))


def add_text_lines(figure: Figure, line_count: float) -> None:
    """Make `figure` higher by `line_count` lines of text, so that its axes keep their size."""
    figure.set_figheight(figure.get_figheight() + line_count * _LINE_HEIGHT)


def set_log_axis(axes: Axes, axis_name: AxisName = "x") -> None:
    """Make the axis `axis_name`, "x" or "y", of `axes` logarithmic, with plain tick labels."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    ticks_in_decade = (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(LogLocator(subs=ticks_in_decade))
    axis.set_major_formatter(PLAIN_NUMBERS)
    axis.set_minor_formatter(NullFormatter())


def select_axis_scale(axes: Axes, axis_name: AxisName, values: Array) -> None:
    """Give an axis a symmetric log scale if a few outliers would compress all other values.

    Args:
        axes: The axes of the plot.
        axis_name: "x" or "y".
        values: The values on that axis. NaNs are ignored.
    """
    magnitudes = np.abs(values[~np.isnan(values)])
    if not magnitudes.any():
        return
    lower_quartile = np.quantile(magnitudes[magnitudes > 0], 0.25)
    if magnitudes.max() < max(500, 20 * lower_quartile):
        return
    # Unlike a logarithmic scale, this one can show 0 and negative values.
    decade_count = np.log10(magnitudes.max())
    set_scale = axes.set_xscale if axis_name == "x" else axes.set_yscale
    set_scale("symlog", linthresh=1, linscale=decade_count / 3)
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    cast(SymmetricalLogLocator, axis.get_major_locator()).set_params(numticks=4)
    axis.set_major_formatter(PLAIN_NUMBERS)


def to_plottable_array(values: object) -> Array:
    """`values` as a float array, with NaN for None, clipped to a range that Matplotlib accepts."""
    clipped: Array = np.array(values, float).clip(-_MAX_PLOTTABLE_VALUE, _MAX_PLOTTABLE_VALUE)
    return clipped

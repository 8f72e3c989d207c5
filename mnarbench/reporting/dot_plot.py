"""A plot with a value for each estimator in each of several groups, such as scenarios."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from mnarbench._utils.arrays import Array
from mnarbench.reporting.plotting import MarkerStyle, select_axis_scale, set_row_labels


def get_dot_plot_height(group_count: int, estimator_count: int) -> float:
    """The inches for `group_count` groups of `estimator_count` dots, within a page if possible."""
    band_height = max(min(0.07 * estimator_count, 6.5 / group_count), 0.25)
    return 1.2 + 0.04 * estimator_count + group_count * band_height


def draw_dot_plot(
    axes: Axes, groups: Sequence[str], table: Mapping[str, Array], styles: Mapping[str, MarkerStyle]
) -> None:
    """Draw a horizontal band for each group, with a dot and an error bar for each estimator.

    Args:
        axes: The axes to draw on.
        groups: The labels of the bands, from the top.
        table: For each estimator, two rows: its values and the half-widths of their error bars.
        styles: The marker style of each estimator.
    """
    for band_index in range(0, len(groups), 2):
        axes.axhspan(band_index - 0.5, band_index + 0.5, color="0.95", linewidth=0)
    for position, (name, (values, half_widths)) in enumerate(table.items(), 1):
        y = np.arange(len(groups)) + position / (len(table) + 1) - 0.5
        color, marker = styles[name]
        axes.errorbar(values, y, xerr=half_widths, color=color, marker=marker, linestyle="")
    select_axis_scale(axes, "x", np.array([values for values, _ in table.values()]))
    set_row_labels(axes, groups)
    axes.set(ylim=(len(groups) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="0.85", linewidth=0.4)

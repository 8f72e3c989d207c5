"""The dot plot of one measure of each estimator, by scenario."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from mnarbench._utils.arrays import Array
from mnarbench.benchmark.analysis.measures import BIAS_AND_STD, MEASURES, Measure
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.report.labels import describe_run, format_estimator_labels
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import capitalize_first
from mnarbench.reporting.dot_plot import draw_dot_plot, get_dot_plot_height
from mnarbench.reporting.plotting import (
    Chart,
    MarkerStyle,
    add_legend,
    add_title,
    to_plottable_array,
)


def build_scenario_chart(run: RunData, measure_name: str, styles: dict[str, MarkerStyle]) -> Chart:
    """Return the figure `<measure>-<loss>`.

    Args:
        run: The trials of one loss, outside a sweep.
        measure_name: A key of `MEASURES`.
        styles: The marker style of each estimator.
    """
    measure = BIAS_AND_STD if measure_name == "bias" else MEASURES[measure_name]
    value_column, margin_column = _get_csv_columns(measure_name, measure)
    scenarios = run.scenarios
    estimator_labels = format_estimator_labels(run)
    dots = {estimator: np.full((2, len(scenarios)), np.nan) for estimator in estimator_labels}
    records = []
    for series in run.series:
        metadata = series.metadata
        value, margin = measure.get_value_and_margin(Performance(series))
        scenario_index = scenarios.index(metadata.scenario)
        dots[metadata.estimator][:, scenario_index] = to_plottable_array([value, margin])
        record = {
            "scenario": metadata.scenario,
            "estimator": metadata.estimator,
            "oracle": metadata.oracle,
            value_column: value,
            margin_column: margin,
        }
        records.append(record)

    run_description = describe_run(run)
    plot = _ScenarioPlot(measure, scenarios, dots, estimator_labels, styles, run_description)
    margin_name = "standard deviation" if measure.std_attribute else "Monte Carlo standard error"
    caption = (
        f"The {measure.title} of each estimator by scenario, with one {margin_name} "
        f"({run_description})."
    )
    name = f"{measure_name}-{run.series[0].metadata.loss}"
    height = get_dot_plot_height(len(scenarios), len(dots))
    return Chart(name, caption, height, plot.draw, records)


def _get_csv_columns(measure_name: str, measure: Measure) -> tuple[str, str]:
    """Return the names of the columns for the value and for its margin."""
    unit_suffix = "_percent" if measure.unit.factor == 100 else ""
    margin_name = "std" if measure.std_attribute else "mcse"
    return measure_name.replace("-", "_") + unit_suffix, margin_name + unit_suffix


@dataclass(frozen=True)
class _ScenarioPlot:
    measure: Measure
    scenarios: list[str]
    dots: dict[str, Array]  # by estimator, a row of values and a row of margins
    estimator_labels: dict[str, str]
    styles: dict[str, MarkerStyle]
    title: str

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        draw_dot_plot(axes, self.scenarios, self.dots, self.styles)
        if self.measure is BIAS_AND_STD:
            axes.axvline(0, color="0.4", linewidth=0.6)
        axis_label = capitalize_first(self.measure.title)
        if self.measure.std_attribute:
            axis_label += " ± std"
        axes.set(xlabel=axis_label + self.measure.unit.axis_suffix)
        add_title(figure, self.title)
        legend = {label: self.styles[name] for name, label in self.estimator_labels.items()}
        add_legend(figure, legend)

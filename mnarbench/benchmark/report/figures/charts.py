"""Which figures a run or a sweep has."""

from collections.abc import Iterator
from dataclasses import replace

from mnarbench.benchmark.analysis.measures import MEASURES
from mnarbench.benchmark.analysis.selection import evaluate_model_selection
from mnarbench.benchmark.report.figures.bounds import build_bounds_chart
from mnarbench.benchmark.report.figures.ratio_maps import iter_ratio_charts
from mnarbench.benchmark.report.figures.scenarios import build_scenario_chart
from mnarbench.benchmark.report.figures.selection import build_selection_chart
from mnarbench.benchmark.report.figures.sweep_curves import build_curve_chart
from mnarbench.benchmark.report.figures.sweep_maps import build_bias_map_chart, build_winner_chart
from mnarbench.benchmark.report.figures.sweep_slice import slice_sweep
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.plotting import Chart, MarkerStyle


def iter_run_charts(
    run: RunData, options: ReportOptions, styles: dict[str, MarkerStyle]
) -> Iterator[Chart]:
    """Yield all figures of a run.

    Args:
        run: The trials.
        options: Its `measure` and `eta` apply.
        styles: The marker style of each estimator.
    """
    if run.vary:
        yield from iter_ratio_charts(run)
    # Each loss has its own figures, so the key "loss" is not an axis.
    vary = {key: values for key, values in run.vary.items() if key != "loss"}
    for loss_run in replace(run, vary=vary).split_by_loss():
        if vary:
            yield from _iter_sweep_charts(loss_run, options.measure or "rmse", styles)
        else:
            yield from _iter_single_point_charts(loss_run, options, styles)


def _iter_single_point_charts(
    run: RunData, options: ReportOptions, styles: dict[str, MarkerStyle]
) -> Iterator[Chart]:
    """Yield the figures of a `run` that has one loss and is not a sweep."""
    yield build_scenario_chart(run, options.measure or "bias", styles)
    bounded_series = [
        series for series in run.series if series.metadata.theory and series.metadata.truth
    ]
    if bounded_series:
        yield build_bounds_chart(replace(run, series=bounded_series), options.eta, styles)
    selection_records = evaluate_model_selection(run, options.eta)
    if selection_records:
        yield build_selection_chart(run, selection_records, styles)


def _iter_sweep_charts(
    run: RunData, measure_name: str, styles: dict[str, MarkerStyle]
) -> Iterator[Chart]:
    """Yield for each scenario of a `run` of one loss a curve for each key, and maps over two."""
    keys = [key for key, values in run.vary.items() if len(values) > 1] or list(run.vary)
    winner_measure = MEASURES[measure_name]
    if not winner_measure.is_ranked:
        winner_measure = MEASURES["rmse"]
    for scenario in run.scenarios:
        scenario_series = [series for series in run.series if series.metadata.scenario == scenario]
        scenario_run = replace(run, series=scenario_series)
        for key in keys:
            line = slice_sweep(scenario_run, [key])
            if line is not None:
                yield build_curve_chart(line, measure_name, styles)
        if len(keys) < 2:
            continue
        plane = slice_sweep(scenario_run, keys[:2])
        if plane is not None:
            yield build_winner_chart(plane, winner_measure, styles)
            yield build_bias_map_chart(plane)

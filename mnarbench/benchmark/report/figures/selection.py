"""The bar chart of how often each estimator selects the best candidate."""

from functools import partial

from matplotlib.figure import Figure

from mnarbench.benchmark.analysis.selection import SelectionRecord
from mnarbench.benchmark.report.labels import describe_run
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import ORACLE_MARK, format_estimator_name
from mnarbench.reporting.plotting import Chart, MarkerStyle, add_title, set_row_labels


def build_selection_chart(
    run: RunData, records: list[SelectionRecord], styles: dict[str, MarkerStyle]
) -> Chart:
    """Return the figure `selection-<loss>`.

    Args:
        run: The trials of one loss, outside a sweep.
        records: The results of model selection in `run`, one for each estimator.
        styles: The marker style of each estimator.
    """
    run_description = describe_run(run)
    title = run_description
    if any(record.oracle for record in records):
        title += f"; {ORACLE_MARK} oracle"
    draw = partial(_draw_hit_rates, records=records, styles=styles, title=title)
    caption = f"How often each estimator picks the truly best candidate ({run_description})."
    height = 0.9 + 0.2 * len(records)
    return Chart(f"selection-{records[0].loss}", caption, height, draw, records)


def _draw_hit_rates(
    figure: Figure, records: list[SelectionRecord], styles: dict[str, MarkerStyle], title: str
) -> None:
    axes = figure.subplots()
    positions = range(len(records))
    bars = axes.barh(
        positions,
        [100 * (record.hit_rate or 0) for record in records],
        xerr=[100 * (record.hit_rate_mcse or 0) for record in records],
        color=[styles[record.estimator].color for record in records],
    )
    axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
    labels = [format_estimator_name(record.estimator, record.oracle) for record in records]
    set_row_labels(axes, labels)
    axes.invert_yaxis()
    axes.set(xlim=(0, 110), xlabel="Trials in which it picks the best, %")
    add_title(figure, title)

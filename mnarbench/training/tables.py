"""The tables of `train`."""

from mnarbench._utils.stats import SIGNIFICANCE_LEVEL
from mnarbench.errors import format_count
from mnarbench.metrics.registry import get_test_metric
from mnarbench.reporting.document import (
    MISSING_TEXT,
    Cell,
    NumberCell,
    Table,
    capitalize_first,
    create_number_cell,
    create_p_value_cell,
    format_fixed,
    format_plus_minus,
    format_setting,
    get_tie_marks,
    mark_best_cells,
)
from mnarbench.training.published import PUBLISHED_ERRORS
from mnarbench.training.records import (
    MSE_SNIPS_KEY,
    SNIPS_SUFFIX,
    FitScore,
    TrainingRecord,
)
from mnarbench.training.summary import MetricColumn, TrainingSummary

_DECIMALS = 3


def build_training_tables(summary: TrainingSummary, published: bool) -> dict[str, Table]:
    """The table of each section that applies to `summary`, by section name.

    With `published`, the metrics table has a column with the published results.
    """
    tables = {"metrics": _build_metrics_table(summary, published)}
    if summary.record.shared_cell_count:
        tables["unshared"] = _build_unshared_table(summary)
    if summary.differences:
        tables["differences"] = _build_differences_table(summary)
    if any(fit.settings for fit in summary.record.scores):
        tables["settings"] = _build_settings_table(summary)
    return tables


def _build_metrics_table(summary: TrainingSummary, published: bool) -> Table:
    columns = list(summary.select_columns(is_unshared=False).values())
    cells_by_heading = {}
    for column in columns:
        cells_by_heading[column.title] = build_metric_cells(summary, column)
        if column.key == MSE_SNIPS_KEY:
            cells_by_heading["95% interval"] = [
                _create_interval_cell(row.mse_snips_low, row.mse_snips_high)
                for row in summary.models
            ]
    if published:
        cells_by_heading["Published on Coat"] = [
            create_published_cell(model) for model in summary.fits_by_model
        ]
    caption = _format_caption(summary.record, is_unshared=False)
    return _build_model_table(summary, caption, columns, cells_by_heading)


def _build_unshared_table(summary: TrainingSummary) -> Table:
    columns = summary.select_columns(is_unshared=True)
    cells_by_heading = {
        heading: build_metric_cells(summary, column) for heading, column in columns.items()
    }
    caption = _format_caption(summary.record, is_unshared=True)
    return _build_model_table(summary, caption, list(columns.values()), cells_by_heading)


def _build_model_table(
    summary: TrainingSummary,
    caption: str,
    columns: list[MetricColumn],
    cells_by_heading: dict[str, list[NumberCell]],
) -> Table:
    """A table of `columns`, with a row for each model and the cells of `cells_by_heading`."""
    rows = zip(summary.fits_by_model, *cells_by_heading.values(), strict=True)
    header = ["Model", *cells_by_heading]
    notes = [*_describe_best_models(summary, columns), *list_metrics_notes(summary)]
    return Table(caption, header, [list[Cell](row) for row in rows], notes)


def _describe_best_models(summary: TrainingSummary, columns: list[MetricColumn]) -> list[str]:
    """A note for each set of models that may be best, with those of `columns` that share it."""
    if len(summary.fits_by_model) == 1:
        return []
    titles_by_models: dict[str, list[str]] = {}
    for column in columns:
        models = [name for name in summary.fits_by_model if name in summary.may_be_best[column.key]]
        titles_by_models.setdefault(" or ".join(models), []).append(column.title)
    return [
        f"The best in {' and in '.join(titles)}: {models}."
        for models, titles in titles_by_models.items()
    ]


def build_metric_cells(summary: TrainingSummary, column: MetricColumn) -> list[NumberCell]:
    """Each model's value, marked by the paired tests against the best model and the baseline."""
    tie_marks = get_tie_marks(summary.comparisons[column.key].ties.items())
    baseline_marks = _get_baseline_marks(summary, column)
    cells = []
    for row in summary.models:
        if row.seeds == 1:
            text = format_fixed(row[column.key], _DECIMALS)
        else:
            text = format_plus_minus(row[column.key], row[column.std_key], _DECIMALS)
        marks = tie_marks.get(row.model, "") + baseline_marks.get(row.model, "")
        cells.append(NumberCell(text, marks=marks))
    means = [row[column.key] for row in summary.models]
    return mark_best_cells(cells, means, column.metric.higher_is_better)


def _get_baseline_marks(summary: TrainingSummary, column: MetricColumn) -> dict[str, str]:
    """An arrow for each model that differs significantly from the baseline in `column`."""
    marks = {}
    for row in summary.differences:
        is_significant = row.p_value is not None and row.p_value < SIGNIFICANCE_LEVEL
        if row.metric == column.key and is_significant:
            marks[row.model] = "↑" if row.difference > 0 else "↓"
    return marks


def _format_caption(record: TrainingRecord, is_unshared: bool) -> str:
    metrics = [get_test_metric(name) for name in record.metrics]
    subject = "Results" if any(metric.higher_is_better for metric in metrics) else "Errors"
    opening = f"{subject} on {record.test_description}{describe_repeats(record)}."
    protocol = list_protocol_sentences(record, is_unshared)
    return " ".join([opening, *protocol, *list_metric_definitions(record)])


def describe_repeats(record: TrainingRecord) -> str:
    """The end of a caption's first sentence: the statistics and the seeds of `record`."""
    statistics = ", mean ± standard deviation" if len(record.seeds) > 1 else ""
    repeats = format_count(len(record.seeds), "mask" if record.split_kind == "study" else "seed")
    return f"{statistics} ({repeats}, from seed {record.seeds[0]})"


def list_protocol_sentences(record: TrainingRecord, is_unshared: bool) -> list[str]:
    """Sentences on the ratings of `record`, which lack its shared cells if `is_unshared`."""
    sentences = []
    shared_count = record.shared_cell_count
    if is_unshared:
        sentences.append(f"Unshared: without the {shared_count:,} cells in the log too.")
    elif shared_count:
        sentences.append(f"{shared_count:,} of these cells are in the log too.")
    is_searched = any(fit.validation_score is not None for fit in record.scores)
    if record.validation_share is not None and is_searched:
        sentences.append(f"Settings were chosen {_describe_selection(record)}.")
    if record.threshold is not None:
        sentences.append(f"Ratings of {record.threshold:g} or more are 1, and the others 0.")
    return sentences


def list_metric_definitions(record: TrainingRecord) -> list[str]:
    """Sentences on the conventions of the metrics of `record`."""
    metrics = [get_test_metric(name) for name in record.metrics]
    sentences = []
    if any(metric.averages_users for metric in metrics):
        sentences.append("Each user's test items are ranked, and all users are averaged.")
    for metric in metrics:
        if metric.definition:
            sentences.append(f"{capitalize_first(metric.title)} {metric.definition}.")
    return sentences


def _describe_selection(record: TrainingRecord) -> str:
    """The ratings on which the search of `record` selected the settings, for a caption."""
    if record.validation_share is None:
        return "by cross-validation on the training log alone"
    return f"on a separate validation set, {100 * record.validation_share:g}% of the random ratings"


def list_metrics_notes(summary: TrainingSummary) -> list[str]:
    """The notes on the methods and the tests of `summary`."""
    record = summary.record
    notes = []
    if not record.has_sampled_users and len(record.seeds) == 1:
        notes.append("One mask allows no paired test.")
    elif record.baseline:
        notes.append(
            f"↑ higher and ↓ lower than {record.baseline}, by a paired test at the "
            f"{SIGNIFICANCE_LEVEL:.0%} level."
        )
    if record.split_kind == "held-out":
        if any(column.suffix == SNIPS_SUFFIX for column in summary.columns):
            remedy = "SNIPS corrects for it"
        elif MSE_SNIPS_KEY in record.scores[0].metrics:
            remedy = "--test takes ratings of random items"
        else:
            remedy = "--propensities adds SNIPS"
        notes.append(f"Held-out ratings have the log's selection bias; {remedy}.")
    return notes + _list_method_notes(summary)


def _list_method_notes(summary: TrainingSummary) -> list[str]:
    """Each distinct note on a method, after the names of the rows that it applies to."""
    models_by_note: dict[str, list[str]] = {}
    for model in summary.fits_by_model:
        if note := summary.record.method_notes.get(model):
            models_by_note.setdefault(note, []).append(model)
    return [f"{' and '.join(models)}: {note}" for note, models in models_by_note.items()]


def _build_differences_table(summary: TrainingSummary) -> Table:
    title_by_key = {column.key: column.title for column in summary.columns}
    rows: list[list[Cell]] = [
        [
            title_by_key[row.metric],
            row.model,
            create_number_cell(row.difference, _DECIMALS, signed=True),
            _create_interval_cell(row.low, row.high, signed=True),
            create_p_value_cell(row.p_value),
        ]
        for row in summary.differences
    ]
    caption = f"Paired differences from {summary.record.baseline}."
    header = ["Metric", "Model", "Difference", "95% interval", "p"]
    return Table(caption, header, rows, [_describe_paired_tests(summary)])


def _describe_paired_tests(summary: TrainingSummary) -> str:
    record = summary.record
    variance_sources = []
    if record.has_sampled_users:
        has_items = any(score.item_influence for score in record.scores[0].metrics.values())
        variance_sources.append("test users and items" if has_items else "test users")
    if len(record.seeds) > 1:
        variance_sources.append("seeds" if record.has_sampled_users else "masks")
    if not variance_sources:
        return "An interval needs at least two masks."
    description = "Two-sided t-tests that allow for the variation between "
    description += " and between ".join(variance_sources)
    model_count = len(summary.fits_by_model)
    if model_count > 2:
        description += f", and for comparing all {model_count} models with each other"
    return description + "."


def _build_settings_table(summary: TrainingSummary) -> Table:
    record = summary.record
    first_fits = [fits[0] for fits in summary.fits_by_model.values() if fits[0].settings]
    method = "not searched"
    if record.search_metric and any(fit.validation_score is not None for fit in first_fits):
        metric_title = get_test_metric(record.search_metric).title
        method = f"chosen for {metric_title} {_describe_selection(record)}"
    rows: list[list[Cell]] = [[fit.model, _format_settings(record, fit)] for fit in first_fits]
    return Table(f"Settings with seed {record.seeds[0]}, {method}.", ["Model", "Settings"], rows)


def _format_settings(record: TrainingRecord, fit: FitScore) -> str:
    settings: dict[str, object] = dict(fit.settings)
    if fit.model in record.losses:
        settings["loss"] = record.losses[fit.model]
    return " ".join(f"{name}={format_setting(value)}" for name, value in settings.items())


def create_published_cell(model: str) -> NumberCell:
    """The published MAE and MSE of `model` on Coat."""
    if model not in PUBLISHED_ERRORS:
        return NumberCell(MISSING_TEXT)
    mae, mse = PUBLISHED_ERRORS[model]
    return NumberCell(f"{format_fixed(mae, _DECIMALS)} / {format_fixed(mse, _DECIMALS)}")


def _create_interval_cell(
    low: float | None, high: float | None, signed: bool = False
) -> NumberCell:
    if low is None:
        return NumberCell(MISSING_TEXT)
    low_text = format_fixed(low, _DECIMALS, signed)
    high_text = format_fixed(high, _DECIMALS, signed)
    return NumberCell(f"[{low_text}, {high_text}]")

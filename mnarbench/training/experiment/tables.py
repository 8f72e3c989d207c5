"""The tables of an experiment, with a group of columns for each data set."""

import statistics
from collections.abc import Mapping
from dataclasses import replace

from mnarbench.reporting.document import (
    MISSING_TEXT,
    Cell,
    NumberCell,
    Table,
    create_number_cell,
)
from mnarbench.training.experiment.record import ExperimentRecord
from mnarbench.training.records import TrainingRecord
from mnarbench.training.summary import TrainingSummary
from mnarbench.training.tables import (
    build_metric_cells,
    build_training_tables,
    create_published_cell,
    describe_repeats,
    list_metric_definitions,
    list_metrics_notes,
    list_protocol_sentences,
)

type Summaries = Mapping[str, TrainingSummary]  # by the label of the data set

_TIME_NOTE = "Time: the mean seconds of a final fit, without the search for its settings."


def build_experiment_tables(
    record: ExperimentRecord, summaries: Summaries
) -> dict[str, list[Table]]:
    """The tables of each section that applies to the `summaries` of `record`, by section name."""
    tables = {"metrics": [_build_grouped_table(record, summaries, "metrics")]}
    sharing_summaries = {
        label: summary for label, summary in summaries.items() if summary.record.shared_cell_count
    }
    if sharing_summaries:
        tables["unshared"] = [_build_grouped_table(record, sharing_summaries, "unshared")]
    for number, (label, summary) in enumerate(summaries.items(), 1):
        for section, table in build_training_tables(summary, published=False).items():
            if section not in ("metrics", "unshared"):
                labelled_table = replace(
                    table,
                    caption=f"{label}. {table.caption}",
                    label=f"{record.name}-{section}-{number}",
                )
                tables.setdefault(section, []).append(labelled_table)
    return tables


def get_fit_seconds(summary: TrainingSummary, model: str) -> float | None:
    """The mean time of the fits of `model` in `summary`, or None for saved predictions."""
    times = [fit.seconds for fit in summary.fits_by_model[model] if fit.seconds is not None]
    return statistics.fmean(times) if times else None


def _build_grouped_table(record: ExperimentRecord, summaries: Summaries, section: str) -> Table:
    """The `section` "metrics" or "unshared", with a row for each model of any data set."""
    is_unshared = section == "unshared"
    shows_time = record.training_time and not is_unshared
    rows: dict[str, list[Cell]] = {
        model: [model] for summary in summaries.values() for model in summary.fits_by_model
    }
    header = ["Model"]
    column_groups = [""]
    for label, summary in summaries.items():
        models = list(summary.fits_by_model)
        cells_by_heading = {
            heading: build_metric_cells(summary, column)
            for heading, column in summary.select_columns(is_unshared).items()
        }
        if label in record.published_datasets and not is_unshared:
            cells_by_heading["Published"] = list(map(create_published_cell, models))
        if shows_time:
            cells_by_heading["Time"] = [
                create_number_cell(get_fit_seconds(summary, model), 2) for model in models
            ]
        for heading, cells in cells_by_heading.items():
            header.append(heading)
            column_groups.append(label)
            cell_by_model = dict(zip(models, cells, strict=True))
            for model, row in rows.items():
                row.append(cell_by_model.get(model, NumberCell(MISSING_TEXT)))

    caption, dataset_notes = _describe_datasets(summaries, is_unshared)
    definitions = dict.fromkeys(
        sentence
        for summary in summaries.values()
        for sentence in list_metric_definitions(summary.record)
    )
    notes = {label: list_metrics_notes(summary) for label, summary in summaries.items()}
    footnotes = [*_merge_notes(notes), *dataset_notes]
    if definitions:
        footnotes.append(" ".join(definitions))
    if shows_time:
        footnotes.append(_TIME_NOTE)
    return Table(
        caption,
        header,
        list(rows.values()),
        footnotes,
        column_groups=column_groups,
        label=f"{record.name}-{section}",
    )


def _describe_datasets(summaries: Summaries, is_unshared: bool) -> tuple[str, list[str]]:
    """A caption with what holds for all data sets, and a note on the rest for each of them."""
    records = [summary.record for summary in summaries.values()]
    repeats = {describe_repeats(record) for record in records}
    common_repeats = repeats.pop() if len(repeats) == 1 else ""
    protocols = [_list_protocol_sentences(record, is_unshared) for record in records]
    common_sentences = [
        sentence
        for sentence in protocols[0]
        # A count of cells belongs after the note that names those cells.
        if all(sentence in protocol for protocol in protocols) and not sentence[0].isdigit()
    ]
    notes = []
    for record, protocol in zip(records, protocols, strict=True):
        own_repeats = "" if common_repeats else describe_repeats(record)
        own_sentences = [sentence for sentence in protocol if sentence not in common_sentences]
        opening = f"Measured on {record.test_description}{own_repeats}."
        notes.append(" ".join([opening, *own_sentences]))
    *first_labels, last_label = summaries
    labels = f"{', '.join(first_labels)} and {last_label}" if first_labels else last_label
    return " ".join([f"Results on {labels}{common_repeats}.", *common_sentences]), notes


def _list_protocol_sentences(record: TrainingRecord, is_unshared: bool) -> list[str]:
    sentences = list_protocol_sentences(record, is_unshared)
    if record.search_metric is None:
        sentences.append("Settings were not searched.")
    return sentences


def _merge_notes(notes_by_dataset: Mapping[str, list[str]]) -> list[str]:
    """Each distinct note once, after the labels of its data sets unless it applies to all."""
    labels_by_note: dict[str, list[str]] = {}
    for label, notes in notes_by_dataset.items():
        for note in notes:
            labels_by_note.setdefault(note, []).append(label)
    return [
        note if len(labels) == len(notes_by_dataset) else f"{', '.join(labels)}: {note}"
        for note, labels in labels_by_note.items()
    ]

"""The estimate of every trial, for `report --per-trial`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench.benchmark.report.labels import describe_run
from mnarbench.benchmark.report.point_labels import PointFormatter
from mnarbench.benchmark.store.records import RunData, SeriesMetadata
from mnarbench.errors import resolve_name
from mnarbench.reporting.document import (
    FORMATS,
    ORACLE_NOTE,
    Cell,
    NumberCell,
    Page,
    Table,
    create_number_cell,
    format_estimator_name,
)
from mnarbench.reporting.formats import render_page
from mnarbench.reporting.formats.records import format_csv_rows, iter_json_chunks

TRIALS_PER_CHUNK = 8192  # The text of this many trials fits in the CPU cache.
_COLUMNS = "scenario", "loss", "estimator", "trial"


class _EstimateChunk(NamedTuple):
    """Up to `TRIALS_PER_CHUNK` stored trials of one series."""

    metadata: SeriesMetadata
    trial_indices: list[int]
    values: Array  # trials × value columns


def render_trials(
    run: RunData, format: str, run_metadata: Mapping[str, Any], has_intervals: bool
) -> Iterator[str]:
    """Return the estimate of each stored trial, as chunks of text.

    Args:
        run: The trials.
        format: One of `FORMATS`.
        run_metadata: The value of the key "run" in JSON.
        has_intervals: Whether the bounds of its interval follow each estimate.
    """
    format = resolve_name(format, FORMATS, "format")
    if format == "csv":
        return _iter_csv_chunks(run, has_intervals)
    if format == "json":
        records = _iter_json_records(run, has_intervals)
        return iter_json_chunks({"run": run_metadata, "trials": records})
    page = Page(f"mnarbench: {run.study.name}", [_build_table(run, has_intervals)])
    return iter([render_page(page, format)])


def _list_value_columns(has_intervals: bool) -> list[str]:
    return ["estimate", "low", "high"] if has_intervals else ["estimate"]


def _iter_estimate_chunks(run: RunData, has_intervals: bool) -> Iterator[_EstimateChunk]:
    for series in run.series:
        stored_indices = np.flatnonzero(series.stored_mask)
        columns = [series.estimate]
        if has_intervals:
            columns += series.interval
        values = np.column_stack(columns)
        for chunk_slice in iter_slices(0, len(stored_indices), TRIALS_PER_CHUNK):
            indices = stored_indices[chunk_slice]
            yield _EstimateChunk(series.metadata, indices.tolist(), values[indices])


def _iter_json_records(run: RunData, has_intervals: bool) -> Iterator[dict[str, Any]]:
    for metadata, trial_indices, values in _iter_estimate_chunks(run, has_intervals):
        for trial_index, trial_values in zip(trial_indices, values.tolist(), strict=True):
            record = {
                "scenario": metadata.scenario,
                "loss": metadata.loss,
                "estimator": metadata.estimator,
                "trial": trial_index,
                "estimate": trial_values[0],
                "oracle": metadata.oracle,
                "settings": metadata.settings,
            }
            if has_intervals:
                record["low"], record["high"] = trial_values[1:]
            yield record


def _build_table(run: RunData, has_intervals: bool) -> Table:
    point_formatter = PointFormatter(run.vary)
    rows: list[list[Cell]] = []
    for metadata, trial_indices, values in _iter_estimate_chunks(run, has_intervals):
        series_cells = [
            *point_formatter.format_cells(metadata.settings),
            metadata.scenario,
            metadata.loss,
            format_estimator_name(metadata.estimator, metadata.oracle),
        ]
        for trial_index, trial_values in zip(trial_indices, values.tolist(), strict=True):
            value_cells = [create_number_cell(value, 6) for value in trial_values]
            rows.append([*series_cells, NumberCell(str(trial_index)), *value_cells])
    caption = f"The estimate of each trial ({describe_run(run)})."
    columns = [*_COLUMNS, *_list_value_columns(has_intervals)]
    header = [*point_formatter.header, *(column.capitalize() for column in columns)]
    notes = [ORACLE_NOTE] if run.oracles else []
    return Table(caption, header, rows, notes)


def _iter_csv_chunks(run: RunData, has_intervals: bool) -> Iterator[str]:
    # An additional column marks the oracles, unless their names already do.
    has_oracle_column = any("oracle" not in name for name in run.oracles)
    oracle_header = ["oracle"] if has_oracle_column else []
    yield format_csv_rows(
        [[*_COLUMNS, *_list_value_columns(has_intervals), *oracle_header, *run.vary]]
    )
    for chunk in _iter_estimate_chunks(run, has_intervals):
        yield _format_csv_chunk(chunk, has_oracle_column)


def _format_csv_chunk(chunk: _EstimateChunk, has_oracle_column: bool) -> str:
    """Format all lines of `chunk` with one %-template, to avoid a Python loop over its trials."""
    metadata = chunk.metadata
    leading_fields = [metadata.scenario, metadata.loss, metadata.estimator]
    trailing_fields = list(metadata.settings.values())
    if has_oracle_column:
        trailing_fields.insert(0, metadata.oracle)

    # The text of a line before and after its values. %d stands for the trial index.
    line_prefix = _format_template_fields(leading_fields) + ",%d,"
    line_suffix = "\n"
    if trailing_fields:
        line_suffix = f",{_format_template_fields(trailing_fields)}\n"
    # msgspec formats floats five times as fast as Python, also without loss. NaN becomes null.
    if chunk.values.shape[1] == 1:  # A flat list is faster to build than a list of lists.
        json_array = msgspec.json.encode(chunk.values.ravel().tolist())
        trial_separator = ","
    else:
        json_array = msgspec.json.encode(chunk.values.tolist())
        trial_separator = "],["
    values_text = json_array.decode().strip("[]").replace("null", "")
    lines = values_text.replace(trial_separator, line_suffix + line_prefix)
    template = line_prefix + lines + line_suffix
    return template % tuple(chunk.trial_indices)


def _format_template_fields(fields: list[Any]) -> str:
    """Return `fields` as part of a CSV line, escaped for a %-template."""
    return format_csv_rows([fields]).removesuffix("\n").replace("%", "%%")

"""The time columns of a table, which order the rows that repeat a pair."""

import itertools
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench.io.arrow_columns import is_text
from mnarbench.io.columns import DATE_NAME, TIME_NAMES, normalize_column_name
from mnarbench.io.raw_table import SAMPLE_SIZE, ArrowColumn, RawTable

MIN_UNIX_TIME = 1e8  # Seconds, in 1973. A day has fewer milliseconds than this.

_OTHER_DATE_NAME = r".*(?<!candi)(?<!vali)(?<!up)date|dt|ds"
_DATE_PART_NAMES = "year", "month", "day"
_CLOCK_NAME = r"timeofday|clock(time)?|hhmm(ss)?|hourmin"
_CLOCK_PART_NAMES = "hour", "min(ute)?", "sec(ond)?"

# The exact types come first: float64 rounds a Unix time to 256 nanoseconds.
_CAST_TYPES = (
    pa.int64(),
    pa.decimal128(38, 18),
    pa.float64(),
    pa.timestamp("ns"),
    pa.timestamp("ns", "UTC"),
)
_DATE_FORMATS = "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"
_CLOCK_FORMATS = "%H:%M", "%H:%M:%S"


@dataclass(frozen=True)
class RowTimes:
    """The time of each row of a table.

    Attributes:
        sort_keys: An Arrow table of the parsed time columns, the most significant first. Each
            keeps its own type, so that no time is rounded.
        description: The names of those columns, for messages.
    """

    sort_keys: pa.Table
    description: str

    def take_rows(self, rows: Array) -> RowTimes:
        """Return the times at the indices `rows`."""
        return RowTimes(self.sort_keys.take(rows), self.description)

    def compute_ranks(self, rows: Array) -> Array:
        """Rank `rows` by time, and equal times by position. A missing time has the rank NaN."""
        sort_keys = self.sort_keys.take(rows)
        directions = [(name, "ascending") for name in sort_keys.column_names]
        order = np.asarray(pc.sort_indices(sort_keys, directions))
        ranks = np.empty(len(rows))
        ranks[order] = np.arange(len(rows))
        for column in sort_keys.columns:
            ranks[np.asarray(pc.is_null(column, nan_is_null=True))] = np.nan
        return ranks


def find_time_columns(table: RawTable, assigned_columns: Container[int]) -> list[int]:
    """Return the indices of the columns that can order the rows, the most significant first.

    They are the time column and, since it may hold only a date or only a time of day, the columns
    that are named like the other part.

    Args:
        table: The table.
        assigned_columns: The indices of the columns that have another role.
    """
    if not table.header:
        has_fourth_column = table.column_count == 4 and 3 not in assigned_columns
        return [3] if has_fourth_column else []
    names = {
        index: normalize_column_name(name)
        for index, name in enumerate(table.header)
        if index not in assigned_columns
    }
    time_columns = _find_first_matches(names, TIME_NAMES)
    if not time_columns:
        return []
    time_column = time_columns[0]
    time_name = names.pop(time_column)
    if re.fullmatch(DATE_NAME, time_name):
        return [time_column, *_find_clock_columns(names)]
    return [*_find_date_columns(names), time_column]


def _find_date_columns(names: Mapping[int, str]) -> list[int]:
    date_columns = _find_first_matches(names, [DATE_NAME])
    if date_columns:
        return date_columns
    # Any of these may date the event. One that dates the item is constant within a pair.
    date_columns = [index for index, name in names.items() if re.fullmatch(_OTHER_DATE_NAME, name)]
    return date_columns + _find_first_matches(names, _DATE_PART_NAMES)


def _find_clock_columns(names: Mapping[int, str]) -> list[int]:
    clock_columns = _find_first_matches(names, [_CLOCK_NAME])
    return clock_columns or _find_first_matches(names, _CLOCK_PART_NAMES)


def _find_first_matches(names: Mapping[int, str], patterns: Iterable[str]) -> list[int]:
    """For each of `patterns` that matches any of `names`, the index of its first match."""
    indices = []
    for pattern in patterns:
        matches = [index for index, name in names.items() if re.fullmatch(pattern, name)]
        indices.extend(matches[:1])
    return indices


def combine_times(table: RawTable, parsed_columns: Mapping[int, ArrowColumn]) -> RowTimes:
    """Combine a date and a time of day, or select the one column that holds both.

    Args:
        table: The table.
        parsed_columns: The result of `parse_times` for each index from `find_time_columns`.
    """
    indices = list(parsed_columns)
    *dates, times = parsed_columns.values()
    if dates and _includes_date(times, table.header[indices[-1]], dates):
        indices = indices[-1:]
    sort_keys = [parsed_columns[index] for index in indices]
    if pa.types.is_time(sort_keys[0].type):  # A time of day alone cannot order two days.
        sort_keys = [pa.nulls(len(times), pa.int64())]
    description = " and ".join(map(table.describe_column, indices))
    key_names = list(map(str, range(len(sort_keys))))
    return RowTimes(pa.table(sort_keys, names=key_names), description)


def _includes_date(times: ArrowColumn, column_name: str, dates: list[ArrowColumn]) -> bool:
    """Whether `times` are to be ordered without the columns `dates`."""
    is_named_time = normalize_column_name(column_name).endswith("time")
    if pa.types.is_date(times.type):
        return True
    if pa.types.is_timestamp(times.type):
        # Spreadsheets and parsers give a time of day a constant placeholder date.
        return not is_named_time or len(pc.unique(times.cast(pa.date32())).drop_null()) > 1
    minimum = pc.min(times).as_py()
    if pa.types.is_time(times.type) or minimum is None or minimum < MIN_UNIX_TIME:
        return False
    # Large numbers are Unix times or, in a column named "time", perhaps microseconds of the day.
    return not is_named_time or any(column.null_count for column in dates)


def parse_times(table: RawTable, column: ArrowColumn) -> ArrowColumn:
    """Convert a `column` of `table` to a type that sorts by time, with null for a missing value.

    All values are null unless the column holds numbers, a temporal type, or text that fits exactly
    one format. A column in which every date parses as day first and as month first fits two.
    """
    if is_text(column):
        return _parse_time_text(table.mask_missing(column))
    if pa.types.is_floating(column.type):
        return column.cast(pa.float64())
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64())
    is_exact_number = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
    if is_exact_number or pa.types.is_temporal(column.type):
        return column
    return pa.nulls(len(column), pa.int64())


def _parse_time_text(text: ArrowColumn) -> ArrowColumn:
    for arrow_type in _CAST_TYPES:
        with suppress(pa.ArrowInvalid):
            text[:SAMPLE_SIZE].cast(arrow_type)  # Most types fail here, without a full pass.
            return text.cast(arrow_type)

    candidates = []
    for date_format, clock_format in itertools.product(_DATE_FORMATS, ["", *_CLOCK_FORMATS]):
        with suppress(pa.ArrowInvalid):
            candidates.append(pc.strptime(text, f"{date_format} {clock_format}".strip(), "s"))
    if len(candidates) == 1:
        return candidates[0]
    return _parse_time_of_day(text)


def _parse_time_of_day(text: ArrowColumn) -> ArrowColumn:
    """Parse text such as 9:05 or 09:05:30.25. All values are null if any has another format."""
    with suppress(pa.ArrowInvalid):
        padded = pc.replace_substring_regex(text, r"^(\d:)", r"0\1")
        timestamps = pc.utf8_replace_slice(padded, 0, 0, "1970-01-01 ").cast(pa.timestamp("ns"))
        return timestamps.cast(pa.time64("ns"))
    return pa.nulls(len(text), pa.int64())

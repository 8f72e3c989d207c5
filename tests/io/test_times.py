"""The time columns that determine which row of a repeated pair is the latest."""

from datetime import date, time, timedelta
from decimal import Decimal

import pandas as pd
import pytest

from mnarbench import InputError
from tests.support.readers import load_dataset, load_ratings, write_file

NANOSECONDS = 1_741_860_000_000_000_000
DATES = ["2025-03-14", "2025-03-14", "2025-03-13"]


def create_repeats(**time_columns):
    """Three rows of one pair. The tests make the first, whose rating is 5, the latest."""
    return pd.DataFrame({"user": "a", "item": "x", "rating": [5, 2, 1], **time_columns})


@pytest.mark.parametrize(
    "time_columns",
    [
        {"date": DATES, "time": [1000, 900, 1800]},
        {"date": DATES, "time": ["1000", "0900", "1800"]},
        {"date": DATES, "time": ["10:00:00", "09:00:00", "18:00:00"]},
        {"date": DATES, "time": ["10:00", "9:00", "18:00"]},
        {"date": DATES, "time": ["09:00:00.5", "09:00:00.25", "18:00:00"]},
        {"date": DATES, "time": [f"1900-01-01 {hour}:00" for hour in (11, 10, 18)]},
        {"date": DATES, "time": [hour * 3_600_000_000 for hour in (10, 9, 18)]},
        {"date": DATES, "timestamp": ["10:00", "09:00", "18:00"]},
        {"date": DATES, "hour": [9, 9, 18], "minute": [30, 5, 45]},
        {"date": [20250314, 20250314, 20250313], "hourmin": [1000, 900, 1800]},
        {"date": list(map(date.fromisoformat, DATES)), "time": [time(10), time(9), time(18)]},
        {"time": [1000, 900, 1800], "order_date": ["14/03/2025", "14/03/2025", "13/03/2025"]},
        {"month": [4, 4, 3], "day": [1, 1, 31], "time": [1000, 900, 1800]},
        {"date": "01/02/2025", "time": [1_741_860_003, 1_741_860_002, 1_741_860_001]},
        {"date": DATES[::-1], "updated_at": ["2025-05-03", "2025-05-02", "2025-05-01"]},
        {"timestamp": [NANOSECONDS + 10, NANOSECONDS + 1, NANOSECONDS]},
        {"timestamp": pd.to_datetime([NANOSECONDS + 10, NANOSECONDS + 1, NANOSECONDS])},
        {"timestamp": [Decimal(f"1741860000.00000000{digit}") for digit in (3, 2, 1)]},
    ],
    ids="+".join,
)
def test_latest_row_is_kept(time_columns):
    frame = create_repeats(**time_columns)
    for log in frame, write_file(frame.to_csv(index=False)):
        assert load_ratings(log, repeats="latest") == {("a", "x"): 5}
        with pytest.raises(InputError, match="not its latest by time"):
            load_dataset(log, repeats="last")


def test_duration_is_combined_with_the_date():
    frame = create_repeats(date=DATES, time=[timedelta(hours=hour) for hour in (10, 9, 18)])
    assert load_ratings(frame, repeats="latest") == {("a", "x"): 5}


@pytest.mark.parametrize(
    ("time_columns", "description"),
    [
        ({"date": ["02/03/2025", "02/03/2025", "01/03/2025"], "time": 900}, "'date' and 'time'"),
        ({"date": DATES, "time": ["1:00 PM", "9:00 AM", "6:00 PM"]}, "'date' and 'time'"),
        ({"date": [*DATES[:2], None], "time": [1000, 900, 1800]}, "'date' and 'time'"),
        ({"time": [time(10), time(9), time(18)]}, "'time'"),
    ],
)
def test_error_names_the_time_columns(time_columns, description):
    frame = create_repeats(**time_columns)
    for log in frame, write_file(frame.to_csv(index=False)):
        with pytest.raises(InputError, match=f"its time in {description} is missing"):
            load_dataset(log, repeats="latest")

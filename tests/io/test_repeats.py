"""The rules for a pair that has several rows."""

import pandas as pd
import pytest
from pytest import approx

from mnarbench import InputError
from tests.support.readers import (
    EXPECTED_IPS,
    PROPENSITIES,
    estimate_ips,
    format_log,
    load_dataset,
    load_ratings,
    write_file,
)

EVENTS = pd.DataFrame({"user": list("aabab"), "item": "x", "rating": [1, 2, 3, 4, 5]})
TIMES = pd.Series(pd.to_datetime([f"2025-03-{day:02}" for day in (9, 30, 20, 10, 2)]))


@pytest.mark.parametrize(("repeats", "rating"), [("last", 2), ("mean", 3.5)])
def test_rule_determines_the_rating(repeats, rating):
    log = write_file(format_log("{u},{i},{r}") + "0,0,2\n")
    change = ((1.25 - rating) ** 2 - (1.25 - 5) ** 2) / PROPENSITIES[0, 0] / 24
    assert estimate_ips(log, repeats=repeats) == approx(EXPECTED_IPS + change)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("timestamp", [90, 3000, 200, 100, 20]),
        ("created_at", TIMES),
        ("Time", TIMES.dt.tz_localize("Asia/Tokyo")),
        ("date", TIMES.dt.date),
        ("date", TIMES.dt.strftime("%d/%m/%Y")),
        ("time", TIMES.dt.strftime("%m/%d/%Y 9:30")),
    ],
)
def test_repeats_by_time(name, times):
    frame = EVENTS.assign(**{name: times})
    expected = {("a", "x"): 2, ("b", "x"): 3}
    for log in frame, write_file(frame.to_csv(index=False)):
        assert load_ratings(log, repeats="latest") == expected
        with pytest.raises(InputError, match=r'not its latest by time.*`repeats="latest"`'):
            load_dataset(log, repeats="last")
    assert load_ratings(frame.sort_values(name), repeats="last") == expected


def test_repeats_without_a_header_and_with_equal_times():
    log = write_file(EVENTS.assign(time=[7, 7, 9, 5, 8]).to_csv(header=False, index=False))
    assert load_ratings(log, repeats="latest") == {("a", "x"): 2, ("b", "x"): 3}


def test_latest_requires_parsable_times(caplog):
    with pytest.raises(InputError, match="has no time column"):
        load_dataset(EVENTS, repeats="latest")
    frame = EVENTS.assign(date=[f"0{day}/03/2025" for day in (5, 4, 3, 2, 1)])
    with pytest.raises(InputError, match="ISO 8601"):
        load_dataset(frame, repeats="latest")
    assert load_ratings(frame, repeats="last") == {("a", "x"): 4, ("b", "x"): 5}
    assert "The later row may be the older" in caplog.text

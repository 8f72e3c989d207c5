"""Decimal marks, grouped thousands and Booleans."""

import pytest

from mnarbench import InputError
from tests.support.readers import load_dataset, load_ratings, write_file


@pytest.mark.parametrize(
    ("separator", "values", "decimal", "expected"),
    [
        (",", ['"1,200"', "950"], None, "could mark thousands"),
        (",", ['"1,200"', "950"], ".", [1200, 950]),
        (",", ['"1,200"', "950"], ",", [1.2, 950]),
        (",", ['"1,200,000.5"', "9.5"], ".", [1200000.5, 9.5]),
        (",", ['"1,200.5"', "9.5"], None, "Name the decimal mark"),
        (",", ['"3,5"', "9.5"], ".", "'3,5' is not a number"),
        (";", ["1.200", "950"], None, "could mark thousands"),
        ("\t", ["1.200", "950"], None, "could mark thousands"),
        ("\t", ["1.200", "950"], ".", [1.2, 950]),
        (";", ["1.200,5", "950"], ",", [1200.5, 950]),
        (";", ["1,200", "3,125"], None, [1.2, 3.125]),
        (";", ["1.200", "3.125"], None, [1.2, 3.125]),
        ("\t", ["1,200", "0,125"], None, [1.2, 0.125]),
        (",", ["True", "false"], None, [1, 0]),
        (",", ["no", "YES"], None, [0, 1]),
        (",", ["3", "true"], None, "line 3: the rating 'true' is not a number"),
    ],
)
def test_numbers_are_unambiguous_or_rejected(separator, values, decimal, expected):
    rows = ["user", "item", "rating"], ["a", "x", values[0]], ["b", "x", values[1]]
    log = write_file("\n".join(map(separator.join, rows)))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            load_dataset(log, decimal=decimal)
    else:
        assert list(load_ratings(log, decimal=decimal).values()) == expected


@pytest.mark.parametrize("separator", [";", "\t"])
def test_thousands_mark_is_detected_beyond_the_sample_rows(separator):
    values = [*range(1, 200), "1.200"]
    rows = [f"u{n}{separator}x{separator}{value}\n" for n, value in enumerate(values)]
    log = write_file(separator.join(["user", "item", "rating\n"]) + "".join(rows))
    with pytest.raises(InputError, match=r"line 201: the '\.' in the rating '1\.200' could mark"):
        load_dataset(log)
    assert load_ratings(log, decimal=",")["u199", "x"] == 1200


@pytest.mark.parametrize(
    ("last_field", "expected"),
    [("2,5", "line 202: the ',' in the rating '2,5'"), ("", "line 202: .* is missing"), (" 2", 2)],
)
def test_decimal_column_with_another_format_beyond_the_sample_rows(last_field, expected):
    values = [*["1.5"] * 200, last_field]
    rows = [f"u{n};x;{value}\n" for n, value in enumerate(values)]
    log = write_file("user;item;rating\n" + "".join(rows))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            load_dataset(log)
    else:
        assert list(load_ratings(log).values()) == [*[1.5] * 200, expected]

"""Delimited text in the dialects that spreadsheets and libraries write."""

import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.readers import (
    CLEAN_CSV,
    EXPECTED_IPS,
    HEADER,
    estimate_ips,
    format_log,
    write_file,
)

CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN_CSV.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": format_log('u{u},{i},"{r}","{f}","{p}"', header=HEADER).replace(
        ".", ","
    ),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "bom and crlf": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "upper case": CLEAN_CSV.upper(),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "all quoted": "".join(
        '"' + line.replace(",", '", "') + '"\n' for line in CLEAN_CSV.splitlines()
    ),
    "reordered": format_log(
        "{p},{i},{f},{r},{u}", header="Propensity,Item ID,Prediction,Rating,User ID"
    ),
    "index": format_log("{n},{u},{i},{r},{f},{p}", header="," + HEADER),
    "r row names": format_log('"{n}" {u} {i} {r} {f} {p}', header=HEADER.replace(",", " ")),
    "text column": format_log('{u},{i},{r},{f},{p},"a, ""b""\n{n} é"', header=HEADER + ",note"),
    "titles": "Ratings by user and item\nExported 2024-01-05,,,,\n\n" + CLEAN_CSV,
    "excel hint": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "empty rows": CLEAN_CSV.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": HEADER + "\n" + format_log("{u},{i},{r},{f},{p},"),
    "no last line end": CLEAN_CSV.rstrip(),
    "ids like missing values": CLEAN_CSV.replace("u0", "NA").replace("u1", "null"),
    "ids that differ by zeros": CLEAN_CSV.replace("u1", "1").replace("u2", "01"),
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_csv_variants_give_the_same_estimate(name):
    assert estimate_ips(write_file(CSV_VARIANTS[name]), None, None) == approx(EXPECTED_IPS)


def test_multi_block_file_is_read_to_its_last_line():
    row_count = 150_000  # About 3 MB, and Arrow parses blocks of 1 MB.
    users = [*range(row_count - 1), "07"]
    lines = [f"{user},1,{index % 5},4.25,0.5" for index, user in enumerate(users)]
    text = "\n".join([HEADER, *lines, ""])
    assert evaluate(write_file(text)).diagnostics.users == row_count
    with pytest.raises(InputError, match=f"line {row_count + 2}: the rating 'three'"):
        evaluate(write_file(text + "x,1,three,4,0.5\n"))

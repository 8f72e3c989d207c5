"""Feature files in the layouts of MovieLens and RecBole, with synthetic content."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from mnarbench import InputError
from mnarbench.io.features import read_features
from mnarbench.io.options import ReadOptions
from mnarbench.io.population import Population

IDS = np.arange(1, 13)
AGE = 18 + 7 * IDS % 31
GENDER = np.array(["F", "M"])[IDS % 2]
GENRE_INDICATORS = (IDS[:, None] % 7 + 1 >> np.arange(3)) % 2
GENRES = [np.compress(row, ["Action", "Drama", "Sci-Fi"]).tolist() for row in GENRE_INDICATORS]
USER_FEATURES = np.column_stack([(AGE - AGE.min()) / np.ptp(AGE), GENDER == "F", GENDER == "M"])


def load_features(source, role="item", **options):
    ids = pa.array(IDS).cast(pa.string())
    population = Population(ids, ids, (12, 12), "", False)
    if role == "user":
        return read_features(source, None, population, ReadOptions(**options))[0]
    return read_features(None, source, population, ReadOptions(**options))[1]


def write_feature_file(template, header="", encoding="utf-8"):
    rows = [
        template.format(
            n=number,
            age=AGE[number - 1],
            gender=GENDER[number - 1],
            zip="T8H1N" if number == 5 else 7919 * number + 10_000 * (number == 1),
            bits="|".join(map(str, GENRE_INDICATORS[number - 1])),
            piped="|".join(GENRES[number - 1]),
            spaced=" ".join(GENRES[number - 1]),
        )
        for number in IDS[::-1]
    ]
    Path("features.txt").write_text("\n".join(filter(None, [header, *rows])), encoding)
    return "features.txt"


@pytest.mark.parametrize(
    ("template", "header", "excluded_pattern"),
    [
        ("{n}|Café {n} (1995)|{n}-Jan-1995||http://x/?a%20{n}|{bits}", "", "column 2.*3.*4.*5"),
        ("{n}::Story {n}, The (1995)::{piped}", "", "column 2"),
        ('{n},"Story {n}, The (1995)",{piped}', "movieId,title,genres", "'title'"),
        ("{n}\tT{n} U{n}\t{spaced}", "item_id:token\tname:token_seq\tCLASS:TOKEN_SEQ", "'name"),
        ("{n};{piped};5", "id;tags;version", r"'version' \(it never varies\)"),
    ],
)
def test_genres_become_indicators(template, header, excluded_pattern, caplog):
    caplog.set_level(logging.INFO)
    assert (
        load_features(write_feature_file(template, header, "latin-1"), encoding="latin-1")
        == GENRE_INDICATORS
    ).all()
    assert "3 features of 12 items. Left out: " in caplog.text
    assert re.search(f"Left out: {excluded_pattern}", caplog.text)


@pytest.mark.parametrize(
    ("template", "header"),
    [
        ("{n}|{age}|{gender}|{zip}", ""),
        ("{n}::{age}::{gender}::0{n}77", ""),
        ("{n},{age},{gender},9{n}77", "user,age,gender,Zip-code"),
        ("{n}\t{age}\t{gender}\t{n}", "user_id:token\tage:float\tgender:token\tarea:token"),
    ],
)
def test_postal_codes_are_not_numbers(template, header):
    assert load_features(write_feature_file(template, header), "user") == approx(USER_FEATURES)


def test_no_column_is_dropped_for_its_name():
    frame = pd.DataFrame(
        GENRE_INDICATORS, columns=["runtime", "prime_time", "is_candidate"]
    ).assign(item=IDS)
    frame.to_csv("items.csv")
    assert (load_features("items.csv") == GENRE_INDICATORS).all()


def test_lists_and_files_without_numbers():
    assert (load_features({"item": IDS, "genres": GENRES}) == GENRE_INDICATORS).all()
    assert (load_features(write_feature_file("{n},{gender}")) == USER_FEATURES[:, 1:]).all()


@pytest.mark.parametrize("marker", ["", "NA", "?"])
def test_missing_value_gets_the_mean_and_an_indicator(marker):
    rows = [
        f"{number},{marker if number == 3 else number - 1},{marker if number == 4 else 'a'}\n"
        for number in IDS
    ]
    Path("users.csv").write_text("user,age,group\n" + "".join(rows))
    age = np.where(IDS == 3, 64 / 11, IDS - 1) / 11
    expected = np.column_stack([age, IDS == 3, IDS == 4, IDS != 4])
    assert load_features("users.csv", "user", missing_value="?") == approx(expected)


def test_bands_dates_thousands_and_absent_rows(caplog):
    caplog.set_level(logging.INFO)
    bands = np.where(IDS % 2, "18-24", "25-34")
    columns = {"band": bands, "since": "2020-01-08", "pay": [f"{number},000" for number in IDS]}
    frame = pd.DataFrame({"item": IDS, **columns})
    frame[:-1].to_csv("items.csv", index=False)
    is_absent = IDS == 12
    pay = np.where(is_absent, 0.5, (IDS - 1) / 10)
    expected = np.column_stack(
        [is_absent, bands == "18-24", (bands == "25-34") & ~is_absent, pay, is_absent]
    )
    assert load_features("items.csv") == approx(expected)
    assert "No row for 1 of them" in caplog.text and "'since' (neither" in caplog.text
    with pytest.raises(InputError, match="no row for 7 of the 12 items"):
        load_features(frame[:5])


def test_error_names_an_invalid_number_or_a_duplicate_id():
    for column, value, message in (
        ("age", "3o", "'age' '3o' is not a number"),
        ("item", "1", "'1' already has"),
    ):
        frame = pd.DataFrame({"item": IDS, "age": AGE}).astype(str)
        frame.loc[4, column] = value
        frame.to_csv("items.csv", index=False)
        with pytest.raises(InputError, match=f"line 6: .*{message}"):
            load_features("items.csv")


@pytest.mark.parametrize("invalid_cells", [["#DIV/0!"], ["12 EUR", "tbd"], ["#VALUE!"] * 7])
def test_invalid_cells_among_numbers_are_named(invalid_cells):
    spend = [*invalid_cells, *map(str, 1.5 * IDS[len(invalid_cells) :])]
    pd.DataFrame({"item": IDS, "spend": spend}).to_csv("items.csv", index=False)
    with pytest.raises(
        InputError, match=f"line 2: the feature 'spend' '{invalid_cells[0]}' is not a number"
    ):
        load_features("items.csv")


def test_categories_that_are_mostly_numbers():
    sizes = np.array(["1", "2", "3+"])[IDS % 3]
    assert (load_features({"item": IDS, "size": sizes}) == np.eye(3)[IDS % 3]).all()

"""Line breaks within quoted fields, and quotes that are never closed."""

import numpy as np
import pytest

from mnarbench import InputError
from tests.support.readers import FRAME, RATINGS_BY_PAIR, load_dataset, load_ratings, write_file


@pytest.mark.parametrize("separator", ["\t", ",", "::"])
@pytest.mark.parametrize("titles", [('"Best of', 'single 7"'), ('"a', "b"), ('"a" b', '7" "')])
@pytest.mark.parametrize("position", [0, 2, 3])
def test_stray_quote_merges_no_rows(separator, titles, position):
    rows = [list(FRAME), *FRAME.astype(str).to_numpy().tolist()]
    titles_by_row = {0: "title", 1: "1917", 2: titles[0], 30: titles[1]}
    for row_index, row in enumerate(rows):
        row.insert(position, titles_by_row.get(row_index, "plain"))
    assert load_ratings(write_file("\n".join(map(separator.join, rows)))) == RATINGS_BY_PAIR


def test_stray_quotes_on_adjacent_lines_merge_no_rows():
    text = 'title,user,item,rating\n"Best of,a,x,1\nsingle 7",b,x,2\nplain,c,x,3\n'
    assert load_ratings(write_file(text)) == {("a", "x"): 1, ("b", "x"): 2, ("c", "x"): 3}


def test_two_stray_quotes_on_one_line():
    text = 'title,user,item,rating,note\n7" single,a,x,1,"good\nplain,b,x,2,fine\n'
    assert load_ratings(write_file(text)) == {("a", "x"): 1, ("b", "x"): 2}


def test_long_fields_and_line_breaks_within_quotes():
    reviews = ["a, b\n\nc" if row % 2 else "x," * 600_000 * (row == 2) for row in range(len(FRAME))]
    text = FRAME.assign(review=reviews).to_csv(index=False)
    assert load_ratings(write_file(text)) == RATINGS_BY_PAIR
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: the rating 'x'"):
        load_dataset(write_file(text + "1,1,x,\n"))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize("row_step", [1, 7])
def test_line_break_in_any_column(position, row_step, header):
    frame = FRAME.copy()
    reviews = np.where(frame.index % row_step, "fine", 'warm, "soft"\nbut heavy')
    frame.insert(position, "review", reviews)
    options = {f"{name}_column": frame.columns.get_loc(name) + 1 for name in FRAME}
    assert (
        load_ratings(write_file(frame.to_csv(index=False, header=header)), **options)
        == RATINGS_BY_PAIR
    )


def test_line_break_in_the_header():
    text = FRAME.rename(columns={"user": "User\nID"}).to_csv(index=False)
    assert load_ratings(write_file(text)) == RATINGS_BY_PAIR
    with pytest.raises(InputError, match=f"line {len(FRAME) + 3}: the rating 'x'"):
        load_dataset(write_file(text + "1,1,x\n"))

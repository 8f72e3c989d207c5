"""Clicks and excluded pairs, as users save them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from mnarbench import InputError
from mnarbench.io.options import ReadOptions
from mnarbench.io.pairs import read_clicks, read_pairs
from mnarbench.io.sources import open_source

PAIRS = {("1", "7"), ("2", "8"), ("2", "9")}


def list_pairs(table):
    assert (table.values == 1).all()
    assert len(table.values) == len(set(zip(*table.ids, strict=True)))
    return set(zip(*table.ids, strict=True))


def read_text(text, threshold=None):
    Path("log.csv").write_text(text)
    options = ReadOptions()
    return read_clicks(open_source("log.csv", "", options), options, {}, threshold)[0]


@pytest.mark.parametrize(
    "text",
    [
        "user,item\n1,7\n2,8\n2,9\n",
        "user;item\n1;7\n;\n2;8\n2;9\n2;9\n",
        "1\t7\n2\t8\n2\t9\n",
        "1,7,1700000000\n2,8,1700000001\n2,9,1700000002\n",
        "item_id,user_id,position\n7,1,0\n8,2,1\n9,2,0\n9,2,3\n",
        "user,item,rating\n1,7,3\n2,8,1\n2,9,12\n2,9,5\n",
        "user,item,click\n1,7,1\n2,8,1\n2,9,1\n",
    ],
)
def test_every_row_is_a_click(text):
    assert list_pairs(read_text(text)) == PAIRS
    assert list_pairs(read_pairs("log.csv", "", ReadOptions())) == PAIRS


@pytest.mark.parametrize("column", ["rating", "clicked"])
def test_negative_row_needs_a_threshold(column):
    text = f"user,item,{column}\n1,7,1\n1,8,0\n2,8,1\n2,9,1\n"
    with pytest.raises(InputError, match="line 3: user '1', item '8' has the value 0"):
        read_text(text)
    assert list_pairs(read_text(text, threshold=1)) == PAIRS


def test_row_numbers_are_not_taken_for_users():
    with pytest.raises(InputError, match="has no header"):
        read_text("0,1,1700000000\n1,2,1700000001\n2,2,1700000002\n")


@pytest.mark.parametrize("source", [[(1, 7), (2, 8), (2, 9)], np.array([[1, 7], [2, 8], [2, 9]])])
def test_pairs_in_memory(source):
    assert list_pairs(read_pairs(source, "pairs", ReadOptions())) == PAIRS


def test_stored_cells_of_a_sparse_matrix():
    table = read_pairs(sparse.csr_array([[0, 4, 0], [2, 0, 0]]), "pairs", ReadOptions())
    assert np.column_stack(table.codes).tolist() == [[0, 1], [1, 0]]


def test_repeated_pair_is_a_click_if_any_row_reaches_the_threshold():
    text = "user,item,rating\n1,7,5\n1,7,5\n1,8,1\n1,8,2\n2,8,4\n2,8,1\n2,9,4\n2,9,5\n"
    assert list_pairs(read_text(text, threshold=4)) == PAIRS
    options = ReadOptions(repeats="last")
    clicks, _ = read_clicks(open_source("log.csv", "", options), options, {}, 4)
    assert list_pairs(clicks) == PAIRS - {("2", "8")}


@pytest.mark.parametrize("header", ["user,item\n", ""])
def test_threshold_without_ratings_is_rejected(header):
    with pytest.raises(InputError, match="`threshold` needs ratings"):
        read_text(f"{header}1,7\n2,8\n2,9\n", threshold=4)

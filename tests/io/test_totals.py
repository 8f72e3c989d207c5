"""Rows and columns of totals, and ids that only have their label."""

import pandas as pd
import pytest

from mnarbench import InputError
from tests.support.readers import FRAME, load_dataset, load_ratings, write_file


@pytest.mark.parametrize("label", ["All", "Total"])
def test_id_with_the_label_of_a_total_is_read(label):
    expected = {("ann", "coat"): 2, ("bob", "coat"): 4, ("bob", label): 3}
    rows = [(*pair, rating) for pair, rating in expected.items()]
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"])
    assert load_ratings(write_file(frame.to_csv())) == expected
    assert (
        load_ratings(frame.pivot(index="user", columns="item")["rating"][["coat", label]])
        == expected
    )


@pytest.mark.parametrize("aggregate", ["mean", "sum"])
def test_margins_of_a_pivot_table_are_rejected(aggregate):
    pivot = FRAME.pivot_table("rating", "user", "item", aggregate, margins=True).round(2)
    for table in pivot, pivot.iloc[:-1], pivot.iloc[:, :-1]:
        with pytest.raises(InputError, match="'All' looks like a total"):
            load_dataset(write_file(table.to_csv()))

"""Files that list the ids of a matrix's rows or columns."""

import pytest

from mnarbench.io.id_maps import read_id_maps
from mnarbench.io.options import ReadOptions
from tests.support.readers import write_file


@pytest.mark.parametrize("header", ["", "item_id\n"])
@pytest.mark.parametrize("ids", [["Heat", "Toy Story", "Birds, The"], ["x", "y", "1", "2", "3"]])
def test_each_line_of_an_id_list_is_one_id(ids, header):
    _, items = read_id_maps(
        ["ann"], write_file(header + "\n".join(ids), "items.txt"), ReadOptions()
    )
    assert items.to_pylist() == ids

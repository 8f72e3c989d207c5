"""Files of several blocks, which are parsed independently."""

import pytest

from mnarbench import InputError
from mnarbench.io import row_parser
from tests.support.readers import load_ratings, write_file

EXPECTED = {(str(n), str(n % 7)): n / 4 for n in range(100)}
TEXT = "user,item,rating\n" + "".join(f"{u},{i},{rating}\n" for (u, i), rating in EXPECTED.items())


@pytest.fixture(autouse=True, params=[1, 50], ids=["one line", "several lines"])
def small_blocks(request, monkeypatch):
    monkeypatch.setattr(row_parser, "_MIN_BLOCK_BYTES", request.param)
    monkeypatch.setattr(row_parser, "_MIN_BLOCK_BYTES_PER_FIELD", 0)


@pytest.mark.parametrize("ending", ["", "\n", "\n" * 200, "\n \n" * 60, "\n,," * 60])
def test_blocks_give_each_row_once(ending):
    assert load_ratings(write_file(TEXT.removesuffix("\n") + ending)) == EXPECTED


@pytest.mark.parametrize(
    "user",
    ["007", "-7", "-0", "+7", "0xF4240", "7.5", "NA", "2000000000", "99999999999", "\ufeff7"],
)
def test_id_in_a_later_block_keeps_its_text(user):
    ratings = load_ratings(write_file(f"{TEXT}{user},0,3\n"))
    assert ratings == EXPECTED | {(user, "0"): 3}


@pytest.mark.parametrize(
    ("line", "message"), [("1,2,3,4", "line 102"), ("1,2,x", "line 102: the rating 'x' is not a")]
)
def test_error_in_a_later_block_names_its_line(line, message):
    with pytest.raises(InputError, match=message):
        load_ratings(write_file(f"{TEXT}{line}\n"))

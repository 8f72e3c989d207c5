"""Which column of a long table is the user, the item and the value."""

import json

import pytest
from pytest import approx

from mnarbench import InputError
from tests.support.readers import (
    EXPECTED_IPS,
    FRAME,
    PREDICTIONS,
    PROPENSITIES,
    RATINGS_BY_PAIR,
    estimate_ips,
    format_log,
    load_dataset,
    load_ratings,
    to_shuffled_table,
    write_file,
)


def test_options_select_the_columns(run_cli, caplog):
    write_file(format_log("{p},{i},{u},{r},{f}", header="chance,what,who,stars given,ours"))
    write_file(format_log("{p},{i},{u},{r},{f}"), "bare.csv")
    for log, *names in [
        ("log.csv", "who", "what", "stars given", "ours", "chance"),
        ("bare.csv", *"32451"),
    ]:
        options = (
            "--user-column",
            "--item-column",
            "--rating-column",
            "--predictions",
            "--propensities",
        )
        arguments = [part for pair in zip(options, names, strict=True) for part in pair]
        rows = json.loads(run_cli("evaluate", log, *arguments, "--format", "json"))["estimates"]
        assert rows[1]["estimator"] == "IPS" and rows[1]["estimate"] == approx(EXPECTED_IPS)
    assert "Read log.csv: 9 rows, 4 users, 6 items; user is 'who', item is 'what'" in caplog.text


def test_column_cannot_have_two_roles():
    log = write_file(format_log("{u},{i},{r},{f}", header="user,item,given,stars"))
    with pytest.raises(InputError, match="each need a separate column"):
        estimate_ips(log, "stars")
    assert estimate_ips(log, "stars", rating_column="given") == approx(EXPECTED_IPS)


def test_rating_is_inferred_only_from_a_single_candidate():
    ids = FRAME[["user", "item"]]
    rating = FRAME.rating
    for frame in ids.assign(watch_time=rating, position=1), ids.assign(bought=rating, score=0.37):
        for log in frame, write_file(frame.to_csv()):
            with pytest.raises(InputError, match="which column is the rating"):
                load_dataset(log)
            assert load_ratings(log, rating_column=frame.columns[2]) == RATINGS_BY_PAIR
    assert (
        load_ratings(ids.assign(watch_time=rating, timestamp=5, seen="2024-01-05"))
        == RATINGS_BY_PAIR
    )
    assert load_ratings(ids.assign(score=rating, votes=3)) == RATINGS_BY_PAIR
    assert load_ratings(ids.assign(grade=rating, remark="fine")) == RATINGS_BY_PAIR


def test_amazon_files_are_joined_in_either_column_order():
    user = "A2SUAM1J3GNN{}"
    item = "000001371{}"
    predictions = to_shuffled_table(PREDICTIONS, "score", user, item)
    propensities = to_shuffled_table(PROPENSITIES, "p", user, item)
    pair = user.format("{u}"), item.format("{i}")
    for order in pair, pair[::-1]:
        log = write_file(format_log(",".join([*order, "{r}", "1252800000"])), "amazon.csv")
        assert estimate_ips(log, predictions, propensities) == approx(EXPECTED_IPS)


def test_one_irregular_id_does_not_swap_amazon_columns():
    rows = [(f"B00000000{n}" if n else "7x", f"A2SUAM1J3GNN{n}") for n in range(9)]
    log = write_file("".join(f"{item},{user},5.0,1252800000\n" for item, user in rows))
    assert list(load_ratings(log)) == [(user, item) for item, user in rows]

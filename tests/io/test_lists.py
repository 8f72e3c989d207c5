"""Top-K lists and values by item, as libraries export them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnarbench
from mnarbench import InputError
from tests.support.clicks import ITEM_EXPOSURE, make_lists
from tests.support.evaluation import (
    ITEM_IDS,
    LOG,
    LOG_MATRIX,
    OBSERVED,
    PROPENSITIES,
    RANKS,
    SCORES,
    SHAPE,
    get_answer_numbers,
    make_table,
)

LISTS = make_lists(SCORES, 4).sort_values(["user", "score"], ascending=[True, False])
BY_USER = LISTS.groupby("user").agg(list).reset_index()
SCORES_BY_USER = {
    user: dict(zip(items, scores, strict=True)) for user, items, scores in BY_USER.to_numpy()
}


def evaluate_lists(source, log=LOG, **options):
    return get_answer_numbers(mnarbench.evaluate(log, {"m": source}, loss="dcg@4", **options))


def save_text(name, text):
    Path(name).write_text(text)
    return name


def save_records():
    records = [
        [{"item_id": item, "rating": score} for item, score in scores.items()]
        for scores in SCORES_BY_USER.values()
    ]
    pd.DataFrame({"user_id": BY_USER.user, "recommendations": records}).to_parquet("m.parquet")
    return "m.parquet"


def save_trec_run():
    lines = [f"{user} Q0 {item} 0 {score} run" for user, item, score in LISTS.to_numpy()]
    return save_text("m.trec", "\n".join(lines))


def save_rank_columns():
    table = pd.DataFrame(BY_USER.item.tolist(), BY_USER.user, [f"rec_{k}" for k in range(1, 5)])
    return save_text("m.csv", table.iloc[:, ::-1].to_csv())


LAYOUTS = {
    "records": save_records,
    "TREC": save_trec_run,
    "rank columns": save_rank_columns,
    "JSON of scores": lambda: save_text("m.json", json.dumps(SCORES_BY_USER, indent=1)),
    "JSON of items": lambda: save_text("m.json", BY_USER.set_index("user").item.to_json()),
    "JSON Lines": lambda: save_text("m.json", BY_USER.to_json(orient="records", lines=True)),
    "parallel lists": lambda: BY_USER.rename(columns={"item": "item_ids", "score": "scores"}),
    "lists as text": lambda: save_text("m.csv", BY_USER[["user", "item"]].to_csv(index=False)),
    "dictionary of scores": lambda: SCORES_BY_USER,
    "dictionary of items": lambda: dict(zip(BY_USER.user, BY_USER.item, strict=True)),
    "masked table": lambda: make_table(np.where(RANKS <= 4, SCORES, -np.inf)),
    "lowest float": lambda: make_table(np.where(RANKS <= 4, SCORES, np.finfo("f4").min)),
}


@pytest.mark.parametrize("create_source", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_equal_the_long_table(create_source):
    assert evaluate_lists(create_source()) == pytest.approx(evaluate_lists(LISTS))


def test_padding_is_no_item():
    user, item = np.nonzero(np.arange(SHAPE[0])[:, None] % 5 >= RANKS)
    lists = pd.DataFrame({"user": user, "item": item, "score": SCORES[user, item]})
    padding = pd.DataFrame({"user": np.arange(SHAPE[0]).repeat(2), "item": -1, "score": -3.4e38})
    masked = np.where(np.arange(SHAPE[0])[:, None] % 5 >= RANKS, SCORES, -np.inf)
    options = {"log": LOG_MATRIX, "propensities": PROPENSITIES}
    actual = evaluate_lists(pd.concat([lists, padding]), **options)
    assert actual == pytest.approx(evaluate_lists(masked, **options))


def test_masked_scores_need_a_ranking_metric():
    with pytest.raises(InputError, match="only a ranking metric"):
        mnarbench.evaluate(LOG, make_table(np.where(OBSERVED, SCORES, -np.inf)))


def test_user_with_factors_but_no_list_or_rating_leaves_the_population():
    user, item = np.nonzero(RANKS <= 4)
    lists = {"user": user, "item": item, "rank": RANKS[user, item]}
    factors = np.random.default_rng(0).normal(size=(SHAPE[0] + 1, 2)), np.eye(SHAPE[1], 2)
    log = {"user": np.nonzero(OBSERVED)[0], "item": np.nonzero(OBSERVED)[1]}
    log |= {"rating": LOG.rating, "propensity": LOG.propensity}
    evaluation = mnarbench.evaluate(log, {"m": lists, "f": factors}, loss="dcg@4", first_id=0)
    assert get_answer_numbers(evaluation)[:3] == pytest.approx(evaluate_lists(lists, log))
    assert evaluation.diagnostics.omitted_users == 1


@pytest.mark.parametrize(
    "source",
    [
        {"item": ITEM_IDS, "pscore": ITEM_EXPOSURE},
        dict(zip(ITEM_IDS, ITEM_EXPOSURE, strict=True)),
        pd.Series(ITEM_EXPOSURE, pd.Index(ITEM_IDS, name="item")),
    ],
)
def test_one_propensity_for_each_item(source):
    evaluation = mnarbench.evaluate(LOG, SCORES[OBSERVED], source)
    assert evaluation.weights == pytest.approx(1 / ITEM_EXPOSURE[np.nonzero(OBSERVED)[1]])


def test_vector_must_have_exactly_one_value_for_each_item():
    np.save("p.npy", ITEM_EXPOSURE)
    evaluation = mnarbench.evaluate(LOG_MATRIX, SCORES, "p.npy")
    assert evaluation.weights == pytest.approx(1 / ITEM_EXPOSURE[np.nonzero(OBSERVED)[1]])
    with pytest.raises(InputError, match=f"has 100 values for {OBSERVED.sum()} ratings"):
        mnarbench.evaluate(LOG_MATRIX, SCORES, np.full(100, 0.5))


@pytest.mark.parametrize("loss", ["mse", "dcg@4"])
def test_one_score_for_each_item(loss):
    scores = SCORES.mean(axis=0)
    options = {"loss": loss, "exclude": make_table(SCORES, RANKS == 2)}
    actual = mnarbench.evaluate(LOG, {"m": {"item": ITEM_IDS, "score": scores}}, **options)
    expected = mnarbench.evaluate(LOG, make_table(scores * np.ones(SHAPE)), **options)
    assert get_answer_numbers(actual) == pytest.approx(get_answer_numbers(expected))

"""The kinds of source for predictions, and how their ids are matched to the log."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

from mnarbench import InputError, evaluate, train
from mnarbench.evaluation.sources import (
    FactorSource,
    FunctionSource,
    TabularSource,
    classify_source,
)
from tests.support.evaluation import (
    ITEM_FACTORS,
    ITEM_IDS,
    LOG,
    LOG_MATRIX,
    OBSERVED,
    PROPENSITIES,
    RATINGS,
    SCORES,
    USER_FACTORS,
    USER_IDS,
    draw_mask,
    get_answer_numbers,
    make_table,
)

FACTORS_WITH_IDS = {
    "user_factors": USER_FACTORS,
    "item_factors": ITEM_FACTORS,
    "users": USER_IDS,
    "items": ITEM_IDS,
}


def predict_scores(user_ids, item_ids):
    user = [int(user_id[1:]) for user_id in user_ids]
    item = [int(item_id[1:]) for item_id in item_ids]
    return SCORES[user, item]


def compute_answer(*arguments, **options):
    return get_answer_numbers(evaluate(*arguments, **options))


def test_sources_are_classified_by_their_content():
    np.savez("factors.npz", **FACTORS_WITH_IDS)
    np.savez("matrix.npz", predictions=SCORES)
    sources_by_kind = {
        FactorSource: ["factors.npz", FACTORS_WITH_IDS, (USER_FACTORS, ITEM_FACTORS)],
        FunctionSource: [predict_scores],
        TabularSource: ["matrix.npz", "score", SCORES, SCORES[OBSERVED], make_table(SCORES)],
    }
    for expected_kind, sources in sources_by_kind.items():
        for source in sources:
            assert type(classify_source("model", source)) is expected_kind


@pytest.mark.parametrize("loss", ["mse", "mae", "dcg@5"])
@pytest.mark.parametrize("is_dense", [True, False])
def test_every_form_of_a_model_gives_the_same_answer(loss, is_dense, monkeypatch):
    if not is_dense:
        monkeypatch.setattr("mnarbench.estimation.matrices.MAX_DENSE", 0)
    user_order = np.random.default_rng(0).permutation(60)
    shuffled_ids = [USER_IDS[user] for user in user_order]
    shuffled_factors = {"user_factors": USER_FACTORS[user_order], "users": shuffled_ids}
    np.savez("factors.npz", **FACTORS_WITH_IDS | shuffled_factors)
    canceling_biases = {
        "user_bias": np.full(60, 0.25),
        "item_bias": np.full(50, 0.5),
        "global_bias": -0.75,
    }
    Path("users.txt").write_text("\n".join(shuffled_ids))
    pd.DataFrame({"index": range(50), "item": ITEM_IDS})[::-1].to_csv("items.csv", index=False)
    id_files = {"user_ids": "users.txt", "item_ids": "items.csv"}
    index_by_user_id = {user_id: index for index, user_id in enumerate(shuffled_ids)}

    expected = compute_answer(LOG, make_table(SCORES), loss=loss)
    for model, options in [
        ("factors.npz", {}),
        ([FACTORS_WITH_IDS | canceling_biases], {}),
        ((pd.DataFrame(USER_FACTORS, USER_IDS), pd.DataFrame(ITEM_FACTORS, ITEM_IDS)), {}),
        ((USER_FACTORS[user_order], ITEM_FACTORS), id_files),
        (SCORES[user_order], {"user_ids": index_by_user_id, "item_ids": ITEM_IDS}),
        (predict_scores, {}),
    ]:
        assert compute_answer(LOG, model, loss=loss, **options) == approx(expected)


def test_factors_without_ids_are_matched_like_a_matrix():
    expected = compute_answer(LOG_MATRIX, SCORES, PROPENSITIES)
    factors = (USER_FACTORS, ITEM_FACTORS)
    assert compute_answer(LOG_MATRIX, factors, PROPENSITIES) == approx(expected)
    with pytest.raises(InputError, match="no common width"):
        evaluate(LOG_MATRIX, (USER_FACTORS, ITEM_FACTORS.T), PROPENSITIES)


def test_two_matrices_of_one_shape_are_two_models():
    assert len(evaluate(LOG_MATRIX, (SCORES, SCORES + 1), PROPENSITIES).answer) == 2


@pytest.mark.parametrize("source", [FACTORS_WITH_IDS, predict_scores], ids=["factors", "function"])
def test_a_stacked_model_is_never_replaced_by_another_of_its_name(source):
    stacked = pd.concat([make_table(SCORES + 1).assign(model=name) for name in ("a", "b")])
    evaluation = evaluate(LOG, {"stacked": stacked, "c": source})
    assert [record.model for record in evaluation.answer] == ["c", "a", "b"]
    with pytest.raises(InputError, match="two models of `predictions` are named 'a'"):
        evaluate(LOG, {"stacked": stacked, "a": source})


def test_a_numeric_id_map_is_read_in_the_right_direction_or_rejected():
    raw_ids = np.random.default_rng(0).permutation(60)
    pd.DataFrame({"inner": range(60), "raw": raw_ids}).to_csv("map.csv", index=False)
    pd.Series(range(60), raw_ids).to_csv("headerless.csv", header=False)
    log = make_table(RATINGS, OBSERVED, "rating").replace(r"^\D", "", regex=True)
    expected = compute_answer(LOG_MATRIX, SCORES, PROPENSITIES)
    for user_ids in (
        raw_ids,
        pd.Series(raw_ids),
        pd.Series(range(60), raw_ids),
        "map.csv",
        "headerless.csv",
        pd.read_csv("map.csv")[::-1],
    ):
        id_maps = {"user_ids": user_ids, "item_ids": range(50)}
        answer = compute_answer(log, SCORES[raw_ids], PROPENSITIES[OBSERVED], **id_maps)
        assert answer == approx(expected)

    ambiguous_maps = {"user_ids": dict(enumerate(raw_ids)), "item_ids": range(50)}
    with pytest.raises(InputError, match="not clear which holds the ids"):
        evaluate(LOG_MATRIX, SCORES[raw_ids], PROPENSITIES, **ambiguous_maps)


@pytest.mark.parametrize("convert_log", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize("user_ids", [np.arange(60)[::-1], USER_IDS], ids=["integers", "text"])
def test_id_maps_apply_to_a_matrix_of_clicks(convert_log, user_ids):
    clicks = 1.0 * OBSERVED
    id_maps = {"user_ids": user_ids, "item_ids": np.arange(50)[::-1]}
    evaluation = evaluate(
        convert_log(clicks), clicks, positives_only=True, loss="precision@1", **id_maps
    )
    assert evaluation.logged_metrics[0].estimate == 1


@pytest.mark.parametrize(
    ("log", "user_ids"),
    [
        (sparse.csr_array(LOG_MATRIX), np.arange(60)[::-1]),
        (LOG_MATRIX, USER_IDS),
        (LOG_MATRIX, 2 * np.arange(60)[::-1]),
    ],
)
def test_id_maps_apply_to_matrices_of_ratings_and_propensities(log, user_ids):
    answer = compute_answer(log, SCORES, PROPENSITIES, user_ids=user_ids, item_ids=range(50))
    assert answer == approx(compute_answer(LOG_MATRIX, SCORES, PROPENSITIES))


def test_id_maps_of_row_numbers_do_not_reorder_a_dense_log(caplog):
    id_maps = {"user_ids": np.arange(60)[::-1], "item_ids": range(50)}
    answer = compute_answer(LOG_MATRIX, SCORES[::-1], PROPENSITIES, **id_maps)
    assert answer == approx(compute_answer(LOG_MATRIX, SCORES, PROPENSITIES))
    assert "taken as row and column numbers of the log" in caplog.text


def test_an_id_map_may_go_from_indices_to_text_ids():
    answer = compute_answer(LOG, SCORES, user_ids=dict(enumerate(USER_IDS)), item_ids=ITEM_IDS)
    assert answer == approx(compute_answer(LOG, make_table(SCORES)))


@pytest.mark.parametrize("model", [make_table(SCORES), predict_scores], ids=["table", "function"])
def test_a_random_sample_outside_the_cells_of_the_model_is_rejected(model):
    sample = make_table(RATINGS, draw_mask(2, 0.05), "rating")
    sample.loc[len(sample) - 1, "user"] = "u999"
    with pytest.raises(InputError, match=r"user 'u999'.* is not among"):
        evaluate(LOG, model, random_sample=sample)


@pytest.mark.parametrize("spelling", ["7", "7.0"])
def test_an_id_that_lost_its_leading_zeros_is_rejected(spelling):
    log = LOG.assign(user=LOG.user.str[1:].str.zfill(3), prediction=SCORES[OBSERVED])
    sample = pd.DataFrame({"user": ["003", spelling, "new"], "item": "i1", "rating": [1, 2, 3]})
    with pytest.raises(InputError, match=r"user '7(\.0)?' where the log has '007'"):
        evaluate(log, random_sample=sample)
    with pytest.raises(InputError, match="where the log has '007'"):
        train(log, "MF", test=sample, search=False)

"""The answer by segment, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mnarbench
from mnarbench import InputError
from tests.support.clicks import (
    CLICKED,
    CLICKS,
    EXPOSURE,
    ITEM_PROPENSITIES,
    MODELS,
    index_estimates,
)
from tests.support.evaluation import (
    ITEM_IDS,
    LOG,
    OBSERVED,
    RANKS,
    RATINGS,
    SCORES,
    SHAPE,
    USER_IDS,
    make_table,
    render_single_line,
)

IS_ODD = np.arange(SHAPE[0]) % 2 == 1
USER_FEATURES = pd.DataFrame({"user": USER_IDS, "kind": np.where(IS_ODD, "odd", "even")})
LOGGED_MODELS = {"a": SCORES[OBSERVED], "b": 0.9 * SCORES[OBSERVED]}


def get_limit(evaluation, segment):
    return int(evaluation.segment_definitions[segment].split()[-2])


def test_segments_share_one_fit_of_the_propensities():
    evaluation = mnarbench.evaluate(
        LOG,
        LOGGED_MODELS,
        "popularity",
        segment=["user-activity", "item-popularity", "user:kind"],
        user_features=USER_FEATURES,
    )
    user, item = np.nonzero(OBSERVED)
    is_heavy = OBSERVED.sum(axis=1) > get_limit(evaluation, "heavy users")
    is_head = OBSERVED.sum(axis=0) > get_limit(evaluation, "head items")
    assert (is_heavy.mean(), is_head.mean()) == pytest.approx((0.5, 0.2), abs=0.07)
    masks = {
        "light users": ~is_heavy[user],
        "heavy users": is_heavy[user],
        "head items": is_head[item],
        "tail items": ~is_head[item],
        "user:kind=even": ~IS_ODD[user],
        "user:kind=odd": IS_ODD[user],
    }
    errors = (SCORES - RATINGS)[OBSERVED] ** 2
    estimates = index_estimates(evaluation.segments, "model", "segment")
    for name, mask in masks.items():
        expected = np.average(errors[mask], weights=evaluation.weights[mask])
        assert estimates["a", name] == pytest.approx(expected)
    assert len(evaluation.segment_verdicts) == len(masks)


def test_verdicts_allow_for_all_segments():
    options = {"segment": "user:kind", "user_features": USER_FEATURES}
    verdict = mnarbench.evaluate(LOG, LOGGED_MODELS, **options).segment_verdicts[1]
    is_odd = IS_ODD[np.nonzero(OBSERVED)[0]]
    models = {name: values[is_odd] for name, values in LOGGED_MODELS.items()}
    (alone,) = mnarbench.evaluate(LOG[is_odd], models).verdicts
    ratio = (verdict.high - verdict.low) / (alone.high - alone.low)
    assert ratio == pytest.approx(stats.norm.isf(0.025 / 2) / stats.norm.isf(0.025))


def test_item_segments_divide_a_ranking_metric():
    features = {"item": ITEM_IDS, "price": np.arange(SHAPE[1]) * 1.5}
    evaluation = mnarbench.evaluate(
        make_table(RATINGS, column="rating"),
        {"m": MODELS["taste"]},
        "uniform",
        loss="dcg@25",
        segment="item:price",
        item_features=features,
    )
    gains = (RATINGS * (RANKS <= 25) / np.log2(RANKS + 1)).mean(axis=0)
    expected = {
        "item:price=0 to 18": gains[:13].sum(),
        "item:price=19.5 to 36": gains[13:25].sum(),
        "item:price=37.5 to 54": gains[25:37].sum(),
        "item:price=55.5 to 73.5": gains[37:].sum(),
    }
    assert {row.segment: row.estimate for row in evaluation.segments} == pytest.approx(expected)


def test_click_belongs_to_the_segment_of_the_other_clicks():
    options = {"loss": "precision@10", "positives_only": True, "segment": "user-activity"}
    evaluation = mnarbench.evaluate(CLICKS, MODELS, ITEM_PROPENSITIES, **options)
    counts = CLICKED.sum(axis=1)
    limit = get_limit(evaluation, "light users")
    totals = (CLICKED * (RANKS <= 10) / EXPOSURE).sum(axis=1) / 10
    expected = totals[counts - 1 <= limit].sum() / np.sum(counts <= limit)
    estimates = index_estimates(evaluation.segments, "model", "segment")
    assert estimates["taste", "light users"] == pytest.approx(expected)


def test_segments_of_a_logged_metric():
    evaluation = mnarbench.evaluate(
        CLICKS,
        MODELS,
        loss="hit-rate@1",
        positives_only=True,
        segment="user:kind",
        user_features=USER_FEATURES,
    )
    has_hit = (CLICKED & (RANKS == 1)).any(axis=1)
    estimates = index_estimates(evaluation.segments, "model", "segment", "estimator")
    expected = has_hit[IS_ODD & CLICKED.any(axis=1)].mean()
    assert estimates["taste", "user:kind=odd", "Logged"] == pytest.approx(expected)
    assert "Hit rate@1 in each segment, as logged" in render_single_line(evaluation)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segment": "activity"}, "Did you mean 'user-activity'"),
        ({"segment": "user:kind"}, "needs `user_features`"),
        ({"segment": "user:knid", "user_features": USER_FEATURES}, "Did you mean 'kind'"),
        (
            {"segment": "user:name", "user_features": USER_FEATURES.assign(name=USER_IDS)},
            "needs 2 to 20 values, and the column has 60",
        ),
    ],
)
def test_invalid_segments(options, message):
    with pytest.raises(InputError, match=message):
        mnarbench.evaluate(LOG, LOGGED_MODELS, **options)


@pytest.mark.parametrize("is_file", [True, False])
def test_na_is_a_value_of_a_text_feature(is_file):
    features = pd.DataFrame(
        {"user": USER_IDS, "country": ["NA", "US", ""] * 20, "tier": ["NA", "1", "2"] * 20}
    )
    features.to_csv("users.csv", index=False)
    evaluation = mnarbench.evaluate(
        LOG,
        MODELS,
        segment=["user:country", "user:tier"],
        user_features="users.csv" if is_file else features,
    )
    definitions = evaluation.segment_definitions
    assert definitions["user:country=NA"] == "20 users"
    assert len(definitions) == 6
    assert "user:tier=NA" not in definitions

"""The users and items that an evaluation describes."""

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from mnarbench.estimation import matrices
from tests.support.evaluation import (
    ITEM_FACTORS,
    ITEM_IDS,
    OBSERVED,
    PROPENSITIES,
    RANKS,
    RATINGS,
    SCORES,
    SHAPE,
    USER_FACTORS,
    USER_IDS,
    compute_rank_weights,
    draw_mask,
    get_estimate,
    make_table,
    render_single_line,
)

HAS_USER = np.arange(60) % 4 > 0
HAS_ITEM = np.arange(50) % 5 > 0
IS_RATED = np.outer(HAS_USER, HAS_ITEM)
RATED = np.ix_(HAS_USER, HAS_ITEM)
IS_LOGGED = OBSERVED & IS_RATED
LOG_MATRIX = RATINGS * IS_LOGGED
LOG_TABLE = make_table(RATINGS, IS_LOGGED, "rating")
FACTORS = {
    "user_factors": USER_FACTORS,
    "item_factors": ITEM_FACTORS,
    "users": USER_IDS,
    "items": ITEM_IDS,
}

# Every third user is active, and has a random sample.
IS_ACTIVE = np.arange(60) % 3 == 0
SKEWED_PROPENSITIES = np.broadcast_to(np.where(IS_ACTIVE, 0.5, 0.1)[:, None], SHAPE)
SKEWED_LOG = RATINGS * (np.random.default_rng(1).random(SHAPE) < SKEWED_PROPENSITIES)
ACTIVE_SAMPLE = RATINGS * draw_mask(2, 0.3) * IS_ACTIVE[:, None]


def collect_estimates(evaluation):
    return {record.estimator: record.estimate for record in evaluation.estimates}


def get_shape(evaluation):
    diagnostics = evaluation.diagnostics
    return diagnostics.users, diagnostics.items, diagnostics.size


@pytest.mark.parametrize("method", ["popularity", "logistic"])
def test_the_default_equals_an_evaluation_of_the_rated_rows_and_columns(method):
    evaluation = evaluate(LOG_MATRIX, SCORES, method)
    expected = evaluate(LOG_MATRIX[RATED], SCORES[RATED], method)
    assert collect_estimates(evaluation) == approx(collect_estimates(expected))
    assert get_shape(evaluation) == (45, 40, 1800)
    assert (evaluation.diagnostics.omitted_users, evaluation.diagnostics.omitted_items) == (15, 10)
    assert "15 users and 10 items without an evaluated rating" in render_single_line(evaluation)


@pytest.mark.parametrize("max_dense", [matrices.MAX_DENSE, 0])
@pytest.mark.parametrize(
    "options",
    [
        {"predictions": make_table(SCORES)},
        {"predictions": FACTORS},
        {"predictions": FACTORS | {"clip": np.array([-99, 99])}},
        {"predictions": make_table(SCORES, IS_RATED), "fill": "mean"},
        {"predictions": [FACTORS, make_table(SCORES, IS_RATED | (RANKS < 40))], "fill": "mean"},
    ],
)
def test_every_form_of_model_is_restricted(options, max_dense, monkeypatch):
    monkeypatch.setattr(matrices, "MAX_DENSE", max_dense)
    evaluation = evaluate(LOG_TABLE, propensities="popularity", **options)
    expected = evaluate(LOG_MATRIX[RATED], SCORES[RATED], "popularity")
    assert get_shape(evaluation) == (45, 40, 1800)
    for answer in evaluation.answer:
        assert answer.estimate == approx(expected.answer[0].estimate)


def test_a_function_is_restricted(monkeypatch):
    monkeypatch.setattr(matrices, "MAX_DENSE", 0)
    evaluation = evaluate(LOG_MATRIX, lambda users, items: SCORES[users, items], "popularity")
    expected = evaluate(LOG_MATRIX[RATED], SCORES[RATED], "popularity")
    assert evaluation.answer[0].estimate == approx(expected.answer[0].estimate)


@pytest.mark.parametrize(
    "options",
    [
        {"propensities": "popularity", "population": "all"},
        {"propensities": "popularity", "users": 60},
        {"propensities": "popularity", "random_sample": RATINGS * draw_mask(2, 0.1)},
        {"propensities": PROPENSITIES},
    ],
)
def test_these_options_keep_all_users_and_items(options):
    evaluation = evaluate(LOG_MATRIX, SCORES, **options)
    assert get_shape(evaluation) == (60, 50, 3000)
    assert evaluation.diagnostics.omitted_users == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [({"population": "rated", "users": 60}, "cannot be combined"), ({"population": "x"}, "rated")],
)
def test_an_invalid_population_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(LOG_MATRIX, SCORES, "popularity", **options)


def test_matrices_of_features_keep_a_row_for_every_id():
    evaluation = evaluate(
        LOG_MATRIX, SCORES, "logistic", user_features=USER_FACTORS, item_features=ITEM_FACTORS
    )
    expected = evaluate(
        LOG_MATRIX[RATED],
        SCORES[RATED],
        "logistic",
        user_features=USER_FACTORS[HAS_USER],
        item_features=ITEM_FACTORS[HAS_ITEM],
    )
    assert evaluation.weights == approx(expected.weights)


@pytest.mark.parametrize("model", [FACTORS, make_table(SCORES), make_table(SCORES, RANKS <= 5)])
def test_unrated_items_keep_their_ranks(model):
    evaluation = evaluate(LOG_TABLE, {"m": model}, "popularity", loss="dcg@5")
    discounts = compute_rank_weights(SCORES, 5, is_discounted=True) / 50
    weights = np.zeros(SHAPE)
    weights[IS_LOGGED] = evaluation.weights
    omitted_discount = discounts[HAS_USER].sum() - discounts[RATED].sum()
    mean_rating = np.average(RATINGS, weights=weights)
    total = (weights * discounts * RATINGS).sum() + omitted_discount * mean_rating
    assert get_estimate(evaluation, "IPS") == approx(total / HAS_USER.sum())
    omitted_fraction = 1 - discounts[RATED].sum() / discounts[HAS_USER].sum()
    assert f"have {omitted_fraction:.1%} of the rank weight" in render_single_line(evaluation)


def test_ips_is_unbiased_for_the_total_over_the_rated_cells():
    # The expectation is exact: every subset of the uncertain cells is enumerated.
    ratings = np.array([[1.0, 2, 5], [4, 3, 2], [5, 1, 4]])
    propensities = np.array([[1, 1, 0.3], [0.2, 0.6, 0], [0.5, 0, 0.4]])
    errors = (ratings - 1.5) ** 2
    predictions = np.where(propensities > 0, 1.5, ratings)
    uncertain_cells = np.flatnonzero(propensities % 1)
    bias = 0.0
    for outcome in np.ndindex(*[2] * len(uncertain_cells)):
        is_logged = propensities == 1
        is_logged.flat[uncertain_cells] = outcome
        probability = np.where(is_logged, propensities, 1 - propensities).prod()
        evaluation = evaluate(ratings * is_logged, predictions, propensities, population="rated")
        is_rated = np.outer(is_logged.any(axis=1), is_logged.any(axis=0))
        estimated_total = get_estimate(evaluation, "IPS") * evaluation.diagnostics.size
        bias += probability * (estimated_total - errors[is_rated & (propensities > 0)].sum())
    assert bias == approx(0, abs=1e-9)


@pytest.mark.parametrize("propensities", [None, "popularity"])
def test_a_sample_of_active_users_restricts_the_population_to_them(propensities):
    evaluation = evaluate(SKEWED_LOG, SCORES, propensities, random_sample=ACTIVE_SAMPLE)
    expected = evaluate(
        SKEWED_LOG[IS_ACTIVE],
        SCORES[IS_ACTIVE],
        propensities,
        random_sample=ACTIVE_SAMPLE[IS_ACTIVE],
    )
    assert collect_estimates(evaluation) == approx(collect_estimates(expected))
    assert get_shape(evaluation) == (20, 50, 1000)
    assert "than the 40 other users" in render_single_line(evaluation)


def test_the_weights_of_active_users_keep_the_order_of_the_log():
    log = make_table(RATINGS, SKEWED_LOG > 0, "rating").sample(frac=1, random_state=0)
    log["propensity"] = np.linspace(0.2, 0.8, len(log))
    evaluation = evaluate(
        log,
        make_table(SCORES),
        random_sample=make_table(RATINGS, ACTIVE_SAMPLE > 0, "rating"),
        estimators=lambda sample: sample.error.mean(),
    )
    is_active = log["user"].isin(np.array(USER_IDS)[IS_ACTIVE])
    assert evaluation.weights == approx(1 / log["propensity"][is_active].to_numpy())


def test_a_sample_of_random_users_represents_all():
    is_sampled = draw_mask(2, 0.3) & (np.arange(60) < 21)[:, None]
    evaluation = evaluate(SKEWED_LOG, SCORES, random_sample=RATINGS * is_sampled)
    assert get_shape(evaluation) == (60, 50, 3000)


def test_a_sample_of_popular_items_restricts_the_population_to_them():
    evaluation = evaluate(SKEWED_LOG.T, SCORES.T, random_sample=ACTIVE_SAMPLE.T)
    assert get_shape(evaluation) == (50, 20, 1000)
    assert "than the 40 other items" in render_single_line(evaluation)


def test_unsampled_users_are_not_counted_as_unrated():
    log = SKEWED_LOG * (np.arange(50) > 1)
    evaluation = evaluate(log, SCORES, random_sample=ACTIVE_SAMPLE, population="rated")
    report = render_single_line(evaluation)
    assert "Not in the population: 2 items without an evaluated rating, or 4.0%" in report
    assert "--population all" not in report


def test_a_sample_of_active_users_does_not_answer_for_all():
    options = {"random_sample": ACTIVE_SAMPLE, "population": "all"}
    evaluation = evaluate(SKEWED_LOG, SCORES, SKEWED_PROPENSITIES, **options)
    assert evaluation.answer == evaluate(SKEWED_LOG, SCORES, SKEWED_PROPENSITIES).answer
    assert "random sample is not used" in render_single_line(evaluation)
    with pytest.raises(InputError, match="more active than the others"):
        evaluate(SKEWED_LOG, SCORES, **options)

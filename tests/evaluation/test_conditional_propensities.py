"""Held-out ratings, in the population of the cells that no model was fitted to."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench import evaluate
from mnarbench.estimation import matrices
from tests.support.evaluation import (
    ITEM_FACTORS,
    LOG_MATRIX,
    OBSERVED,
    PROPENSITIES,
    RATINGS,
    SCORES,
    SHAPE,
    USER_FACTORS,
    compute_rank_weights,
    draw_mask,
    get_estimate,
)

IS_HELD_OUT = OBSERVED & draw_mask(3, 0.4)
IS_FITTED = OBSERVED & ~IS_HELD_OUT
SHARE = IS_HELD_OUT.sum() / OBSERVED.sum()
CONDITIONAL_PROPENSITIES = SHARE * PROPENSITIES / (1 - (1 - SHARE) * PROPENSITIES)
ERRORS = (SCORES - RATINGS) ** 2


def save_model(is_fitted=IS_FITTED, path="model.npz", scale=1.0):
    """Save the factors of `scale` times `SCORES`, as fitted to the cells in `is_fitted`."""
    user, item = np.nonzero(is_fitted)
    np.savez(
        path,
        user_factors=scale * USER_FACTORS,
        item_factors=ITEM_FACTORS,
        fitted_user=user.astype(str),
        fitted_item=item.astype(str),
    )
    return path


@pytest.mark.parametrize(
    "arguments",
    [
        {"log": LOG_MATRIX, "propensities": PROPENSITIES},
        {"log": RATINGS * IS_HELD_OUT, "propensities": SHARE * PROPENSITIES},
        {"log": RATINGS * IS_HELD_OUT, "propensities": PROPENSITIES, "share": SHARE},
    ],
)
def test_a_held_out_rating_has_its_propensity_given_the_fitted_cells(arguments):
    evaluation = evaluate(predictions=save_model(), **arguments)
    expected_weights = 1 / CONDITIONAL_PROPENSITIES[IS_HELD_OUT]
    unfitted_count = np.count_nonzero(~IS_FITTED)
    assert evaluation.weights == approx(expected_weights)
    assert evaluation.diagnostics.size == unfitted_count
    assert f"without the {IS_FITTED.sum()} cells" in evaluation.diagnostics.population
    expected_ips = expected_weights @ ERRORS[IS_HELD_OUT] / unfitted_count
    assert get_estimate(evaluation, "IPS") == approx(expected_ips)


def test_a_share_without_known_fitted_cells_only_scales_the_propensities():
    evaluation = evaluate(RATINGS * IS_HELD_OUT, SCORES, PROPENSITIES, share=0.4)
    assert evaluation.weights == approx(1 / (0.4 * PROPENSITIES[IS_HELD_OUT]))


def test_a_log_that_is_independent_of_the_fitted_cells_keeps_its_propensities():
    is_fitted = np.random.default_rng(4).random(SHAPE) < PROPENSITIES
    evaluation = evaluate(LOG_MATRIX, save_model(is_fitted), PROPENSITIES)
    assert evaluation.weights == approx(1 / PROPENSITIES[OBSERVED & ~is_fitted])


def test_relative_weights_sum_to_the_number_of_unfitted_cells():
    evaluation = evaluate(LOG_MATRIX, save_model(), weights=0.01 / PROPENSITIES)
    assert evaluation.weights.sum() == approx(np.count_nonzero(~IS_FITTED))


@pytest.mark.parametrize("method", ["popularity", "logistic"])
def test_fitted_weights_sum_to_the_unfitted_cells_of_each_user_and_item(method):
    is_fitted = draw_mask(5, 0.25)
    is_logged = draw_mask(6, 0.75) & ~is_fitted
    weights = np.zeros(SHAPE)
    weights[is_logged] = evaluate(RATINGS * is_logged, save_model(is_fitted), method).weights
    assert weights.sum(axis=0) == approx((~is_fitted).sum(axis=0), rel=0.01)
    assert weights.sum(axis=1) == approx((~is_fitted).sum(axis=1), rel=0.01)


@pytest.mark.parametrize("max_dense", [matrices.MAX_DENSE, 0])
@pytest.mark.parametrize("imputation", ["offsets", "bins"])
@pytest.mark.parametrize("loss", ["mse", "mae", "dcg@10"])
def test_a_log_of_all_unfitted_cells_gives_their_exact_mean(
    loss, imputation, max_dense, monkeypatch
):
    monkeypatch.setattr(matrices, "MAX_DENSE", max_dense)
    ratings = RATINGS * ~IS_FITTED
    evaluation = evaluate(ratings, save_model(), np.ones(SHAPE), loss=loss, imputation=imputation)
    rank_weights = compute_rank_weights(np.where(IS_FITTED, -99, SCORES), 10, is_discounted=True)
    expected = {
        "mse": ERRORS[~IS_FITTED].mean(),
        "mae": np.sqrt(ERRORS[~IS_FITTED]).mean(),
        "dcg@10": (rank_weights * RATINGS).mean(),
    }
    for estimator in ("IPS", "EIB", "DR", "SNDR"):
        assert get_estimate(evaluation, estimator) == approx(expected[loss])


def test_a_sample_of_all_unfitted_cells_gives_their_exact_mean():
    evaluation = evaluate(LOG_MATRIX, save_model(), PROPENSITIES, random_sample=RATINGS)
    assert get_estimate(evaluation, "Combined") == approx(ERRORS[~IS_FITTED].mean())


def test_the_cells_that_any_model_was_fitted_to_are_excluded():
    is_fitted_by_other = OBSERVED & draw_mask(7, 0.5)
    models = [save_model(), save_model(is_fitted_by_other, "other.npz", scale=0.9)]
    excluded_masks = []

    def record_excluded_cells(sample):
        is_excluded = np.zeros(sample.shape, bool)
        is_excluded[sample.excluded] = True
        excluded_masks.append(is_excluded)
        return 0.0

    evaluation = evaluate(LOG_MATRIX, models, PROPENSITIES, estimators=record_excluded_cells)
    assert (excluded_masks[0] == IS_FITTED | is_fitted_by_other).all()
    assert evaluation.diagnostics.size == np.count_nonzero(~excluded_masks[0])


def test_fitted_cells_are_excluded_from_the_rated_users_too():
    has_user = np.arange(60) % 4 > 0
    is_logged = ~IS_FITTED & has_user[:, None]
    evaluation = evaluate(RATINGS * is_logged, save_model(), np.ones(SHAPE), population="rated")
    assert evaluation.diagnostics.size == is_logged.sum()
    assert get_estimate(evaluation, "DR") == approx(ERRORS[is_logged].mean())


def test_held_out_part_may_keep_the_propensities_of_the_whole_log():
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (60, 50)).astype(float)
    user, item = np.nonzero(rng.random(ratings.shape) < 0.1 * ratings)
    rating = ratings[user, item]
    log = {"user": user, "item": item, "rating": rating, "propensity": 0.1 * rating}
    is_held_out = rng.random(len(user)) < 0.2
    training = {name: column[~is_held_out] for name, column in log.items()}
    held_out = {name: column[is_held_out] for name, column in log.items()}
    model = mnarbench.train(training, "MF", test=held_out, search=False).model()
    expected = mnarbench.evaluate(log, model).weights
    assert mnarbench.evaluate(held_out, model).weights == pytest.approx(expected)


def test_share_of_held_out_ratings_is_inferred_from_excluded_pairs():
    evaluation = evaluate(RATINGS * IS_HELD_OUT, SCORES, PROPENSITIES, exclude=RATINGS * IS_FITTED)
    assert evaluation.weights == approx(1 / CONDITIONAL_PROPENSITIES[IS_HELD_OUT])

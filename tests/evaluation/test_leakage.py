"""A model is never scored on the ratings that it was fitted to."""

import io

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from mnarbench import InputError, evaluate, train
from tests.support.evaluation import (
    ITEM_FACTORS,
    LOG,
    LOG_MATRIX,
    OBSERVED,
    PROPENSITIES,
    RATINGS,
    SCORES,
    USER_FACTORS,
    draw_mask,
    get_estimate,
    make_table,
)


def list_fitted_ids(rows):
    """Return the arrays that record these `rows` of the log as fitted."""
    user, item = np.nonzero(OBSERVED)
    return {"fitted_user": user[rows].astype(str), "fitted_item": item[rows].astype(str)}


@pytest.mark.parametrize("path", ["model.npz", None])
def test_the_fitted_ratings_of_a_trained_model_are_excluded(path):
    training = train(LOG, "MF", search=False, save_predictions=path)
    evaluation = evaluate(LOG, path or training.model())
    assert evaluation.diagnostics.left_out == len(training.model().fitted_cells[0])
    assert get_estimate(evaluation, "SNIPS") == approx(training.models[0].mse_snips)
    assert evaluation.diagnostics.size == RATINGS.size - evaluation.diagnostics.left_out
    assert evaluation.diagnostics.weight_ratio == approx(1, abs=0.3)


def test_a_model_that_was_fitted_to_every_rating_is_rejected():
    test = make_table(RATINGS, ~OBSERVED, "rating")
    model = train(LOG, "MF", search=False, test=test).model()
    with pytest.raises(InputError, match="fitted to every rating"):
        evaluate(LOG, model)


def test_the_random_sample_replaces_a_log_that_was_fitted_entirely():
    np.savez("model.npz", scores=SCORES, **list_fitted_ids(slice(None)))
    is_sampled = draw_mask(2, 0.1)
    evaluation = evaluate(LOG_MATRIX, "model.npz", random_sample=RATINGS * is_sampled)
    errors = (SCORES - RATINGS)[is_sampled & ~OBSERVED] ** 2
    assert get_estimate(evaluation, "SNIPS") == approx(errors.mean())
    assert evaluation.diagnostics.left_out == OBSERVED.sum()
    assert evaluation.answer[0].estimator == "Random sample"
    assert evaluation.answer[0].estimate == approx(errors.mean())


@pytest.mark.parametrize("file_name", ["matrix.npy", "matrix.npz", "factors.npz"])
@pytest.mark.parametrize("rename", [str.upper, "{}.gz".format, "{}.bz2".format])
def test_fitted_ratings_are_excluded_however_the_file_is_named(file_name, rename):
    fitted_ids = list_fitted_ids(slice(None, None, 2))
    content = io.BytesIO()
    if file_name == "matrix.npy":
        for array in (SCORES, *fitted_ids.values()):
            np.save(content, array)
    elif file_name == "matrix.npz":
        np.savez(content, scores=SCORES, **fitted_ids)
    else:
        np.savez(content, user_factors=USER_FACTORS, item_factors=ITEM_FACTORS, **fitted_ids)
    with pa.output_stream(rename(file_name)) as file:
        file.write(content.getvalue())

    evaluation = evaluate(LOG_MATRIX, rename(file_name), PROPENSITIES)
    unfitted_errors = (SCORES - RATINGS)[OBSERVED][1::2] ** 2
    assert get_estimate(evaluation, "Naive") == approx(unfitted_errors.mean())

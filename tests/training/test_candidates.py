"""The rows of the table: models, their settings, and saved predictions."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.learners.presets import LEARNERS
from tests.support.training import (
    FAST_OPTIONS,
    create_constant_predictor,
    get_estimate,
    to_rating_table,
)

pytestmark = pytest.mark.usefixtures("dataset")


def get_model_names(training):
    return [row.model for row in training.models]


def test_all_skips_learners_that_the_log_does_not_suit(dataset):
    log = to_rating_table(dataset.log)
    log["rating"] = log.rating + log.index / 1000  # Continuous ratings, and no propensities.
    names = set(get_model_names(mnarbench.train(log, "all", **FAST_OPTIONS)))
    assert names >= {"PMF", "MF", "MF-HI", "MF-JL", "FM", "FM-JL", "NFM", "NFM-JL"}
    assert names.isdisjoint({"CPT-v", "MF-MNAR"})
    assert not any(LEARNERS[name].weighted for name in names)


def test_duplicate_names_are_numbered():
    models = {"mf (2)": "PMF", "mf": "MF", "MF": "MF-HI"}
    training = mnarbench.train("log.npy", models, **FAST_OPTIONS)
    assert get_model_names(training) == ["mf (2)", "mf", "MF (3)"]


def test_repeated_model_gets_one_row():
    assert get_model_names(mnarbench.train("log.npy", ["MF", "mf"], **FAST_OPTIONS)) == ["MF"]


def test_non_numeric_keyword_can_be_varied_or_fixed(dataset):
    def fit_constant(log, level="low"):
        return create_constant_predictor({"low": 2.0, "high": 4.0}[level])

    ratings = to_rating_table(dataset.test).rating
    expected_mses = [((ratings - prediction) ** 2).mean() for prediction in (2, 4)]
    options = {"log": "log.npy", "models": fit_constant, "test": "test.npy", "results": "results"}
    varied = mnarbench.train(vary={"level": ["low", "high"]}, **options)
    assert [row.mse for row in varied.models] == approx(expected_mses)
    fixed = mnarbench.train(fixed={"level": "high"}, **options)
    assert fixed.models[0].mse == approx(expected_mses[1])


def test_keyword_named_kind_can_be_varied():
    def fit_model(log, kind="a"):
        return create_constant_predictor(1.0 + len(kind))

    training = mnarbench.train("log.npy", fit_model, vary={"kind": ["a", "bb"]})
    names = get_model_names(training)
    assert names == ["fit_model(kind=a)", "fit_model(kind=bb)"]
    assert [training.model(name).predict(0, 0) for name in names] == [2, 3]


def test_saved_predictions_are_compared_like_the_model_that_made_them(dataset):
    options = {"log": "log.npy", "models": "MF", "test": "test.npy", **FAST_OPTIONS}
    mnarbench.train(save_predictions="saved.npz", **options)
    exact = to_rating_table(dataset.test).rename(columns={"rating": "prediction"})
    exact["prediction"] += np.resize([1e-6, -1e-6], len(exact))
    predictions = {"saved": "saved.npz", "exact": exact[::-1]}
    training = mnarbench.train(predictions=predictions, baseline="exact", seeds=2, **options)

    mf_row, saved_row, exact_row = training.models
    assert (saved_row.mse, exact_row.mse) == approx((training.scores[0].mse, 0), abs=1e-9)
    mf_difference, _ = (row for row in training.differences if row.metric == "mse")
    assert 0 < mf_difference.low < mf_difference.difference == approx(mf_row.mse)
    assert mf_difference.p_value < 1e-6

    latex = training.report("latex")
    assert r"exact & \textbf{0.000}" in latex
    assert r"\underline" in latex
    assert r"\rlap{$^{\uparrow}$}" in latex
    assert r"\downarrow}" not in latex
    csv_lines = training.report("csv").splitlines()
    assert len({line.count(",") for line in csv_lines}) == 1
    assert "mse_p_value" in csv_lines[0]

    with pytest.raises(mnarbench.InputError, match=r"prediction of user .* is missing"):
        mnarbench.train(predictions={"incomplete": exact[1:]}, **options)


def test_saved_predictions_that_were_fitted_to_the_test_set_are_rejected():
    mnarbench.train("test.npy", "MF", save_predictions="leaky.npz", **FAST_OPTIONS)
    with pytest.raises(mnarbench.InputError, match="was fitted to"):
        mnarbench.train("log.npy", "MF", test="test.npy", predictions="leaky.npz", **FAST_OPTIONS)


def test_monotonic_function_of_the_test_ratings_is_rejected_as_predictions(dataset):
    test = to_rating_table(dataset.test)
    for values in test.rating, test.rating / 5, 1 * (test.rating > 2):
        predictions = {"copy": test.assign(rating=values)}
        with pytest.raises(mnarbench.InputError, match="predicts nothing"):
            mnarbench.train("log.npy", "MF", test=test, predictions=predictions, **FAST_OPTIONS)


def test_saved_model_is_not_tested_on_the_sample_behind_its_propensities():
    options = {"log": "log.npy", "test": "test.npy", **FAST_OPTIONS}
    outputs = {"save_predictions": "nb.npz", "save_held_out": "held.csv"}
    (original,) = mnarbench.train(models="MF-IPS", sample_share=0.2, **outputs, **options).models
    with pytest.raises(mnarbench.InputError, match="propensities were"):
        mnarbench.train(models="MF", predictions="nb.npz", **options)

    training = mnarbench.train(models="MF", predictions="nb.npz", sample_share=0.2, **options)
    assert training.models[1].mse == approx(original.mse)
    evaluation = mnarbench.evaluate("held.csv", "nb.npz")
    for estimator in "IPS", "SNIPS":
        assert get_estimate(evaluation, estimator).estimate == approx(original.mse_unshared)

"""Rows that name their own propensity model."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.estimation.propensity.popularity import PopularityPropensity
from tests.support.training import FAST_OPTIONS, STUDY_OVERRIDES, to_rating_table

PROPENSITY_SOURCE = """
def flatten(sample):
    return sample.propensity**0.5
"""
STUDY_OPTIONS = {"seeds": 2, **FAST_OPTIONS}


def list_errors(training, model):
    return [row.mse for row in training.scores if row.model == model]


@pytest.fixture
def log(dataset):
    """A log with two columns of propensities. It also writes the function own.py:flatten."""
    Path("own.py").write_text(PROPENSITY_SOURCE)
    table = to_rating_table(dataset.log)
    propensity = dataset.propensities[table.user, table.item]
    return table.assign(propensity=propensity, other=propensity**0.7).sample(frac=1, random_state=0)


@pytest.mark.parametrize("options", [{}, {"test": "test.npy"}], ids=["held out", "test"])
@pytest.mark.parametrize("spec", ["popularity", "logistic", "other", "own.py:flatten"])
def test_row_equals_the_separate_command(log, spec, options):
    name = f"MF-IPS(propensity={spec})"
    options = options | {"seeds": 2, **FAST_OPTIONS}
    training = mnarbench.train(log, ["MF-IPS", name], "uniform", **options)
    separate = mnarbench.train(log, "MF-IPS", spec, **options)
    assert list_errors(training, name) == list_errors(separate, "MF-IPS")
    assert list_errors(training, name) != list_errors(training, "MF-IPS")
    assert np.array_equal(training.model(name, 1).matrix(), separate.model(repeat=1).matrix())


def test_naive_bayes_uses_the_sample_of_each_seed(dataset):
    name = "MF-IPS(propensity=naive-bayes)"
    options = {"test": "test.npy", "sample_share": 0.2, "seeds": 2, **FAST_OPTIONS}
    training = mnarbench.train("log.npy", name, "p.npy", **options)
    separate = mnarbench.train("log.npy", "MF-IPS", "naive-bayes", **options)
    assert list_errors(training, name) == list_errors(separate, "MF-IPS")


def test_row_needs_no_propensities_for_the_table(dataset):
    name = "MF-IPS(propensity=p.npy)"
    options = {"vary": {"rounds": [2, 3]}, "results": "results", **FAST_OPTIONS}
    training = mnarbench.train("log.npy", ["MF", name], **options)
    separate = mnarbench.train("log.npy", "MF-IPS", "p.npy", **options | {"results": None})
    assert [row.mse for row in training.models[2:]] == [row.mse for row in separate.models]
    assert training.models[2].mse_snips is None
    with pytest.raises(mnarbench.InputError, match="MF-DR-JL: it needs the propensity"):
        mnarbench.train("log.npy", [name, "MF-DR-JL"], **FAST_OPTIONS)


def test_snips_keeps_the_weights_of_the_table(dataset):
    name = "MF-IPS(propensity=popularity)"
    training = mnarbench.train("log.npy", name, "uniform", **FAST_OPTIONS)
    assert training.models[0].mse_snips == approx(training.models[0].mse)


@pytest.mark.parametrize(
    ("spec", "overrides"),
    [
        ("popularity", {"kind": "popularity"}),
        ("naive-bayes", {"kind": "naive-bayes"}),
        ("noise(sigma=1)", {"kind": "noise", "sigma": 1}),
        ("own.py:flatten", {"kind": "mix", "beta": 0, "function": "own.py:flatten"}),
    ],
)
def test_row_equals_the_separate_study(spec, overrides):
    Path("own.py").write_text(PROPENSITY_SOURCE)
    name = f"MF-IPS(propensity={spec})"
    training = mnarbench.train(models=["MF-IPS", name], overrides=STUDY_OVERRIDES, **STUDY_OPTIONS)
    overrides = STUDY_OVERRIDES | {"propensity": overrides}
    separate = mnarbench.train(models="MF-IPS", overrides=overrides, **STUDY_OPTIONS)
    assert list_errors(training, name) == list_errors(separate, "MF-IPS")
    assert list_errors(training, name) != list_errors(training, "MF-IPS")


@pytest.mark.parametrize(
    ("options", "expected_count"), [({"log": "log.npy"}, 1), ({"overrides": STUDY_OVERRIDES}, 2)]
)
def test_each_model_is_fitted_once(dataset, monkeypatch, options, expected_count):
    batches = []
    fit = PopularityPropensity.fit

    def record_fit(model, batch):
        batches.append(batch)
        return fit(model, batch)

    monkeypatch.setattr(PopularityPropensity, "fit", record_fit)
    models = ["MF-IPS(propensity=popularity)", "MF-SNIPS(propensity=Popularity)"]
    mnarbench.train(models=models, seeds=2, **options, **FAST_OPTIONS)
    assert len(batches) == expected_count


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("MF(propensity=popularity)", "MF uses no propensities"),
        ("MF-IPS(propensity=naive-bayes)", "propensity=naive-bayes: naive Bayes needs"),
        ("MF-IPS(propensity=populairty)", "propensity=populairty: "),
    ],
)
def test_invalid_row_is_rejected(dataset, model, message):
    with pytest.raises(mnarbench.InputError, match=message):
        mnarbench.train("log.npy", model, **FAST_OPTIONS)

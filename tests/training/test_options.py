"""The arguments of `train`, and its errors for invalid ones."""

import inspect
from dataclasses import fields

import numpy as np
import pytest

import mnarbench
from mnarbench.training.options import TrainingOptions

pytestmark = pytest.mark.usefixtures("dataset")


def test_every_option_is_a_documented_parameter_of_train():
    parameter_names = list(inspect.signature(mnarbench.train).parameters)
    assert parameter_names == [field.name for field in fields(TrainingOptions)]
    for name in parameter_names:
        assert f"{name}:" in mnarbench.train.__doc__ or f"{name}," in mnarbench.train.__doc__


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("log.npy --model MF-IPS", "MF-IPS: it needs the propensity"),
        ("log.npy --model MF-IPS", "--propensities"),
        ("log.npy --model MF-DRJL", "Did you mean 'MF-DR-JL'"),
        ("log.npy --model all(factors=2)", "use --fix"),
        ("log.npy --fix factor=3", "Did you mean 'factors'"),
        ("log.npy --fix factors=2.5", "factors must be"),
        ("log.npy --fix penalty=nan", "penalty must be a number"),
        ("log.npy --study learning", "a log or --study, not both"),
        ("log.npy --set factors=2", "a log or --set, not both"),
        ("log.npy --save-predictions f.csv", ".npy or .npz"),
        ("log.npy --floor 2 --propensities logistic", "floor must be"),
        ("log.npy --test log.npy", "the log's ratings"),
        ("log.npy --save-predictions log.npy", "is an input"),
        ("log.npy --save-held-out held.xlsx", ".csv or .parquet"),
        ("log.npy --test test.npy --published", "for Coat"),
        ("log.npy --metric auc", "--threshold"),
        ("log.npy --metric log", "--metric log needs labels"),
        ("log.npy --threshold 6", "all the same label"),
        ("log.npy --threshold nan", "all the same label"),
        ("log.npy --metric ndcg", "Did you mean 'ndcg@K'"),
        ("log.npy --metric ndcg@K", "needs a number"),
        ("log.npy --metric ndcg@0", "K must be at least 1"),
        ("log.npy --sample-share 0.1", "needs --test"),
        ("log.npy --test test.npy --sample-share 1", "does not split"),
        ("log.npy --predictions p.npy", "--test"),
        ("log.npy --test test.npy --predictions log.npy --baseline MF-IPS", "unknown model"),
        ("log.npy --vary factors=2,3 --fix factors=2", "both fixed and varied"),
        ("log.npy --vary factors=2,many", "factors must be"),
        ("log.npy --model MF(depth=2)", "unknown setting of MF"),
        ("log.npy --model mine.py", "FILE.py:"),
        ("log.npy --no-search --section unshared", "no section 'unshared'"),
        ("--study wang2019", "nothing to learn"),
        ("--test test.npy", "--test needs a log"),
        ("--predictions p.npy", "--predictions needs a log"),
    ],
)
def test_invalid_command_line_is_rejected(run_cli, arguments, expected_message):
    assert expected_message in run_cli("train", *arguments.split(), code=2)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"seed": -1}, "`seed` must be a non-negative integer, not -1"),
        ({"seeds": 2.5}, "`seeds` must be a non-negative integer, not 2.5"),
        ({"seeds": 0}, "must be at least 1"),
        ({"threshold": "3"}, "`threshold` must be a number, not '3'"),
        ({"models": 3}, "unknown model '3'"),
        ({"models": "MF-IPS"}, "`propensities`"),
    ],
)
def test_invalid_argument_is_named(arguments, expected_message):
    with pytest.raises(mnarbench.InputError, match=expected_message):
        mnarbench.train("log.npy", **arguments)


def test_model_and_saved_predictions_need_distinct_names(dataset):
    predictions = {"mf": np.full(dataset.log.shape, 2.5)}
    with pytest.raises(mnarbench.InputError, match="both have a model named mf"):
        mnarbench.train("log.npy", "MF", test="test.npy", predictions=predictions)


def test_log_with_a_single_rating_value_is_rejected(dataset):
    with pytest.raises(mnarbench.InputError, match="negatives"):
        mnarbench.train(np.sign(dataset.log))

"""Saved predictions with a file for each seed."""

import json

import numpy as np
import pytest
from pytest import approx

import mnarbench
from tests.support.training import FAST_OPTIONS, TRAIN_WITH_TEST

FILES = ["s1.npy", "s2.npy", "s10.npy"]
OPTIONS = {"log": "log.npy", "models": "MF", "test": "test.npy", **FAST_OPTIONS}


@pytest.fixture
def expected_errors(dataset):
    """The test MSE of each of `FILES`, which this writes."""
    rng = np.random.default_rng(0)
    errors = []
    for file in FILES:
        predictions = rng.uniform(1, 5, dataset.test.shape)
        np.save(file, predictions)
        errors.append(((predictions - dataset.test)[dataset.test > 0] ** 2).mean())
    return errors


def test_list_becomes_one_row_with_paired_tests(expected_errors):
    for sources in FILES, [np.load(file) for file in FILES], "s*.npy":
        training = mnarbench.train(predictions={"Ours": sources}, baseline="MF", **OPTIONS)
        trained, saved = training.models
        assert trained.seeds == saved.seeds == 3
        assert saved.mse == approx(np.mean(expected_errors))
        assert saved.mse_std == approx(np.std(expected_errors, ddof=1))
        difference = next(row for row in training.differences if row.metric == "mse")
        assert difference.low < saved.mse - trained.mse < difference.high


@pytest.mark.parametrize("specs", [["Ours=s*.npy"], [f"Ours={file}" for file in FILES]])
def test_command_line_groups_files_by_name(run_cli, expected_errors, specs):
    np.save("lr=s1.npy", np.load("s2.npy"))  # An existing file is never split at "=".
    arguments = [f"--predictions={spec}" for spec in [*specs, "lr=s1.npy"]]
    output = run_cli(*TRAIN_WITH_TEST, "--model=MF", "--no-search", "--format=json", *arguments)
    fits = json.loads(output)["fits"][3:]
    expected_rows = [("Ours", 0), ("Ours", 1), ("Ours", 2), ("lr=s1", None)]
    assert [(fit["model"], fit["seed"]) for fit in fits] == expected_rows
    assert [fit["mse"] for fit in fits] == approx([*expected_errors, expected_errors[1]])


def test_each_model_is_measured_on_the_test_ratings_of_its_seed(dataset):
    options = OPTIONS | {"models": "MF-IPS", "sample_share": 0.2}
    first = mnarbench.train(seeds=2, **options)
    models = [first.model(repeat=repeat) for repeat in range(2)]
    trained, saved = mnarbench.train(predictions={"Ours": models}, **options).models
    assert (saved.mse, saved.mse_std) == approx((trained.mse, trained.mse_std))
    with pytest.raises(mnarbench.InputError, match="Ours was fitted to"):
        mnarbench.train(predictions={"Ours": models[::-1]}, **options)


def test_nested_list_and_pair_of_factors_remain_one_model(expected_errors):
    rng = np.random.default_rng(0)
    factors = rng.random((90, 2)), rng.random((60, 2))
    predictions = {"rows": np.load("s1.npy").tolist(), "factors": factors}
    training = mnarbench.train(predictions=predictions, **OPTIONS)
    assert [row.seeds for row in training.models] == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictions": {"A": FILES}, "seeds": 2}, "A has 3 sets of predictions, but .* 2 seeds"),
        ({"predictions": {"A": FILES, "B": FILES[:2]}}, "B has 2 sets"),
        ({"predictions": {"A": []}}, "empty list for A"),
        ({"predictions": ["s1.npy", "s1=s2.npy"]}, "s1 are given twice"),
        ({"predictions": "A=t?.npy"}, r"t\?.npy"),
    ],
)
def test_invalid_group_is_rejected(expected_errors, options, message):
    with pytest.raises(mnarbench.InputError, match=message):
        mnarbench.train(**options, **OPTIONS)

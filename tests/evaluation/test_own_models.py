"""Estimators with their own propensity and imputation models, in `evaluate`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mnarbench
from mnarbench.errors import InputError
from tests.support.evaluation import (
    CONSTANT_SCORES,
    ITEM_IDS,
    LOG,
    RATINGS,
    SCORES,
    USER_IDS,
    draw_mask,
    make_table,
)

MODELS = {"factors": make_table(SCORES), "constant": make_table(CONSTANT_SCORES)}
RANDOM_SAMPLE = make_table(RATINGS, draw_mask(1, 0.1), "rating")


def shrink(sample):
    return sample.propensity**0.9


def impute_mean(sample):
    mean = np.average(sample.error, weights=1 / sample.propensity)
    return np.full(len(sample.error), mean), mean * sample.size


def evaluate(log=LOG, **options):
    return mnarbench.evaluate(log, MODELS, loss=["mse", "mae"], **options)


def assert_same_records(result, name, expected_result, expected_name):
    records = [r for r in result.estimates + result.differences if r.estimator == name]
    expected_records = [
        record
        for record in expected_result.estimates + expected_result.differences
        if record.estimator == expected_name
    ]
    assert len(records) == 6
    for record, expected in zip(records, expected_records, strict=True):
        assert vars(replace(record, estimator=expected_name)) == approx(vars(expected))


def test_each_row_equals_the_separate_evaluation_with_its_models():
    # The name of a row, its estimator, its models, and the options that give them to all rows.
    rows = {
        "A": ("DR", {"propensity": "popularity"}, {"propensities": "popularity"}),
        "B": (
            "DR",
            {"propensity": "popularity", "imputation": "bins"},
            {"propensities": "popularity", "imputation": "bins"},
        ),
        "C": ("Clipped-DR", {"propensity": "naive-bayes"}, {"propensities": "naive-bayes"}),
        "D": ("SNDR", {"imputation": "steck"}, {"imputation": "steck"}),
        "E": ("DR", {"propensity": shrink}, {"propensities": shrink}),
        "F": ("DR", {"imputation": impute_mean}, {"imputation": impute_mean}),
        "G": ("IPS", {"propensity": "exact(floor=0.2)"}, {"floor": 0.2}),
    }
    specs = {name: {"kind": kind, **models} for name, (kind, models, _) in rows.items()}
    together = evaluate(estimators=specs, random_sample=RANDOM_SAMPLE)
    for name, (kind, _, options) in rows.items():
        separate = evaluate(random_sample=RANDOM_SAMPLE, **options)
        assert_same_records(together, name, separate, kind)
    default = evaluate(random_sample=RANDOM_SAMPLE)
    for kind in "DR", "Combined":
        assert_same_records(together, kind, default, kind)
    assert "B has propensity popularity and imputation bins." in " ".join(together.notes)


def test_a_row_describes_the_population_of_the_other_rows():
    log = LOG[LOG["user"].isin(USER_IDS[:40])]
    result = evaluate(log, estimators="DR(propensity=popularity)")
    expected = evaluate(log, propensities="popularity", population="all")
    assert result.diagnostics.users == 60
    assert_same_records(result, "DR(propensity=popularity)", expected, "DR")


def test_a_row_with_the_logistic_model_reads_the_features():
    features = {
        "user_features": pd.DataFrame({"user": USER_IDS, "mean": RATINGS.mean(axis=1)}),
        "item_features": pd.DataFrame({"item": ITEM_IDS, "mean": RATINGS.mean(axis=0)}),
    }
    result = evaluate(estimators="IPS(propensity=logistic)", **features)
    expected = evaluate(propensities="logistic", **features)
    assert_same_records(result, "IPS(propensity=logistic)", expected, "IPS")


def test_the_command_shows_the_row_and_names_the_default_models(run_cli):
    LOG.to_csv("log.csv", index=False)
    MODELS["factors"].to_csv("model.csv", index=False)
    Path("mine.py").write_text("def halve(sample):\n    return sample.propensity / 2\n")
    row = "SNIPS(propensity=mine.py:halve)"
    output = run_cli("evaluate", "log.csv", "--predictions", "model.csv", "--estimator", row)
    cells = {line.split()[0]: line.split()[1:] for line in output.splitlines() if line}
    assert cells[row][0] == cells["SNIPS"][0]
    expected_note = "the propensities are from a column of the log, and the imputation is offsets"
    assert expected_note in " ".join(output.split())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("DR(imputation=oracle)", "is an oracle"),
        ("DR(propensity=noise)", "only in a study"),
        ("DR(propensity=mix(beta=0.2))", "starts from supplied propensities"),
        ("DR(propensity=naive-bayes)", "needs `random_sample`"),
        ("DR(propensity=logistc)", "Did you mean 'logistic'"),
    ],
)
def test_a_model_that_the_log_cannot_provide_is_an_error(spec, message):
    with pytest.raises(InputError, match=message):
        evaluate(estimators=spec, propensities="uniform")

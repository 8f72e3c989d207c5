"""Weights that are supplied instead of propensities, and columns that mix up the two."""

import json

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.binary_log import (
    ALL_CELLS,
    LOG,
    OBSERVED,
    SCORES,
    SQUARED_ERRORS,
    WEIGHTS,
    make_table,
)
from tests.support.evaluation import get_estimate

EXPECTED_SNIPS = np.average(SQUARED_ERRORS, weights=WEIGHTS[OBSERVED])


def test_every_form_of_weights_gives_the_same_estimate(run_cli):
    log = LOG.assign(weight=WEIGHTS[OBSERVED])
    log.to_csv("log.csv")
    make_table(ALL_CELLS, other=SCORES, ipw=WEIGHTS).to_csv("weights.csv")
    expected = SQUARED_ERRORS @ WEIGHTS[OBSERVED] / SCORES.size
    table = make_table(w=WEIGHTS)[::-1]
    for weights in "weight", "weights.csv", log.weight, table, WEIGHTS, WEIGHTS * OBSERVED:
        assert get_estimate(evaluate(log, weights=weights), "IPS") == approx(expected)
    output = json.loads(run_cli("evaluate", "log.csv", "--weights", "weight", "--format", "json"))
    assert output["answer"][0]["estimate"] == approx(EXPECTED_SNIPS)


def test_normalized_weights_are_scaled_to_the_population(caplog):
    log = LOG.assign(weight=WEIGHTS[OBSERVED] / WEIGHTS[OBSERVED].sum())
    for options in {}, {"users": 45}, {"share": 0.5}:
        evaluation = evaluate(log, weights="weight", **options)
        assert get_estimate(evaluation, "SNIPS") == approx(EXPECTED_SNIPS)
        assert get_estimate(evaluation, "IPS") == approx(EXPECTED_SNIPS)
    assert "proportional to 1/p" in caplog.text


@pytest.mark.parametrize("name", ["weight", "IPW", "sampleWeight", "inv_propensity", "1/p", "w"])
def test_weights_are_never_taken_as_propensities(name):
    log = LOG.assign(**{name: WEIGHTS[OBSERVED] / 100})
    table = log[["user", "item", name]]
    table.to_csv("table.csv")
    np.savez("matrix.npz", **{name.replace("/", "_"): WEIGHTS / 100})
    for source in name, "5", log[name], table, "table.csv", f"table.csv:{name}", "matrix.npz":
        with pytest.raises(InputError, match=r"named as a weight.*`weights`"):
            evaluate(log, propensities=source)
    with pytest.raises(InputError, match="named as a weight"):
        evaluate(log, "table.csv", "uniform")


def test_a_series_of_weights_may_inherit_the_name_of_the_propensities():
    propensities = LOG.assign(propensity=1 / WEIGHTS[OBSERVED])["propensity"]
    assert evaluate(LOG, weights=1 / propensities).weights == approx(WEIGHTS[OBSERVED])
    with pytest.raises(InputError, match=r"the Series of weight values.*named as a propensity"):
        evaluate(LOG, weights=propensities)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "propensity"}, "named as a propensity"),
        ({"weights": WEIGHTS, "propensities": "uniform"}, "not both"),
        ({"weights": WEIGHTS - 1.25}, "the weight of .* is 0, but must be above 0"),
        ({"weights": np.where(OBSERVED, WEIGHTS, -1)}, "the weight of .* is -1"),
        ({"weights": make_table(weight=WEIGHTS)[1:]}, "has no weight for user"),
        ({"propensities": WEIGHTS}, "give them with `weights`"),
        ({"propensities": make_table(distance=SCORES)}, "named as a distance"),
    ],
)
def test_invalid_weights_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(LOG.assign(propensity=0.5), **options)

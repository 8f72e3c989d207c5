"""The matrices that `simulate` returns and writes."""

import csv
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.errors import InputError
from tests.support import reference
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES

ORACLE_OMEGA = {"One": 0.52, "Four": 0.64, "Rot": 0.44, "Skew": 0.32, "CRS": 0.44}


def test_each_trial_uses_the_mask_file_with_its_index(run_cli):
    run_cli("simulate", *SMALL_OPTIONS, "--masks", 3)
    run_cli("estimate", "--trials", 3)
    header, *rows = csv.reader(run_cli("report", "--per-trial", "--format", "csv").splitlines())
    assert header == ["scenario", "loss", "estimator", "trial", "estimate"]
    assert len(rows) == 5 * 7 * 3
    (run_directory,) = Path("results").glob("wang2019*")
    ratings = np.load(run_directory / "ratings.npy")
    propensities = np.load(run_directory / "propensities.npy")
    expected = {}
    for scenario, omega in ORACLE_OMEGA.items():
        predictions = np.load(run_directory / scenario / "predictions.npy")
        for trial in range(3):
            mask = np.load(run_directory / scenario / f"mask-{trial}.npy")
            mixed_propensities = reference.mix_propensities(propensities, mask, 0.5)
            expected[scenario, trial] = reference.compute_estimates(
                mask, ratings, predictions, mixed_propensities, "mse", {}, omega
            )
    for scenario, _, estimator, trial, estimate in rows:
        assert float(estimate) == approx(expected[scenario, int(trial)][estimator], rel=1e-9)


def test_missing_random_sample_error_names_the_override():
    with pytest.raises(InputError, match=r'add `overrides=\{"random_sample": 1000\}`'):
        mnarbench.simulate(overrides=SMALL_OVERRIDES).random_sample("Skew")


@pytest.mark.parametrize("method", ["mask", "random_sample"])
def test_negative_trial_is_rejected(method):
    simulation = mnarbench.simulate(overrides=SMALL_OVERRIDES | {"random_sample": 10})
    with pytest.raises(InputError, match="`trial` must be at least 0, not -1"):
        getattr(simulation, method)("Skew", -1)

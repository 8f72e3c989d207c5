"""The distribution of the masks."""

import math

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.simulation.cache import WorldCache
from mnarbench.study.loading import load_study
from tests.support.commands import SMALL_OVERRIDES


def draw_flat_masks(overrides, scenario, trial_count):
    """The masks of the first `trial_count` trials, as trials × cells."""
    spec = load_study(overrides=overrides).study.get_world_spec(scenario, {})
    sampler, _ = WorldCache({}).get_sampler(spec)
    masks = np.zeros((trial_count, *spec.shape), bool)
    for mask, draw in zip(masks, sampler.draw_cell_trials(range(trial_count), None), strict=True):
        cells = draw.get_cells()
        mask[cells.user, cells.item] = True
        assert mask.sum() == len(cells.user)
    return masks.reshape(trial_count, -1)


@pytest.mark.parametrize(
    ("scenario", "observation"),
    [
        ("One", {}),
        ("Skew", {}),
        ("Skew", {"observation.kind": "popularity", "observation.alpha": 0.8}),
    ],
)
def test_cells_are_independent_draws_with_their_propensities(scenario, observation, monkeypatch):
    # A stratum then has several tiles, of which the last is shorter.
    monkeypatch.setattr("mnarbench.simulation.masks.TILE_SIZE", 16)
    overrides = {"users": 10, "items": 12, "observation.density": 0.1} | observation
    trial_count = 8000
    p = mnarbench.simulate(overrides=overrides).propensities.ravel()
    z = (draw_flat_masks(overrides, scenario, trial_count) - p) / np.sqrt(p * (1 - p))

    # Each of these statistics is standard normal.
    cell_means = z.mean(axis=0) * math.sqrt(trial_count)
    pair_correlations = (z.T @ z)[np.triu_indices(len(p), 1)] / math.sqrt(trial_count)
    serial_correlation = (z[1:] * z[:-1]).mean() * math.sqrt(z.size)
    assert abs(cell_means).max() < 4.5
    assert (cell_means**2).mean() == approx(1, abs=0.45)
    assert pair_correlations.mean() == approx(0, abs=0.05)
    assert pair_correlations.std() == approx(1, abs=0.05)
    assert abs(serial_correlation) < 4.5


def test_propensity_of_one_observes_every_cell():
    overrides = SMALL_OVERRIDES | {"observation.kind": "uniform", "observation.density": 1}
    simulation = mnarbench.simulate(overrides=overrides)
    assert simulation.mask("One").all()
    assert simulation.mask("Skew", 7).all()


def test_masks_do_not_depend_on_the_estimation_settings():
    estimation_settings = {"propensity.kind": "noise", "imputation.kind": "bins"}
    expected = mnarbench.simulate(overrides=SMALL_OVERRIDES).mask("Skew")
    actual = mnarbench.simulate(overrides=SMALL_OVERRIDES | estimation_settings).mask("Skew")
    assert (actual == expected).all()

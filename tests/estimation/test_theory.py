"""Bias and variance against an enumeration of all masks of a small population."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from msgspec.structs import astuple
from pytest import approx

from mnarbench.estimation.engine.groups import FormulaGroup
from mnarbench.estimation.engine.lanes import Lanes
from mnarbench.estimation.engine.variances import ModelInfluence
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.rows import Rows
from mnarbench.estimation.theory import compute_theories
from mnarbench.metrics.pointwise import MAE
from tests.support.estimation import FixedImputation, build_fixed_batch, draw_population

CELL_COUNT = 7


class ExactMoments(NamedTuple):
    mean: float
    variance: float
    mean_estimated_variance: float


def enumerate_masks(name, errors, imputed_errors, p, p_hat):
    """The moments of the estimator `name` over all masks, with the true propensities `p`."""
    masks = np.array(list(itertools.product([False, True], repeat=len(errors))))
    probabilities = np.where(masks, p, 1 - p).prod(axis=1)
    values = []
    estimated_variances = []
    for mask in masks:
        batch = build_fixed_batch(errors, imputed_errors, p_hat, mask)
        estimator = ESTIMATORS[name]()
        lanes = Lanes(batch.chunks)
        imputation = estimator.fit_imputation(batch)
        group = FormulaGroup([estimator], imputation, batch, lanes)
        influence = ModelInfluence([group], batch, lanes)
        list(influence.iter_terms(batch.chunks[0], keeps_terms=False))
        values.append(group.values.item())
        estimated_variances.append(influence.get_variances().item())
    mean = probabilities @ values
    variance = probabilities @ (values - mean) ** 2
    return ExactMoments(mean, variance, probabilities @ estimated_variances)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["IPS", "DR"])
def test_theory_matches_the_enumeration(name, seed):
    errors, imputed_errors, p, _ = draw_population(seed, CELL_COUNT)
    _, _, p_hat, _ = draw_population(seed + 100, CELL_COUNT)
    if name == "IPS":
        imputed_errors = np.zeros(CELL_COUNT)
    imputation = FixedImputation(imputed_errors.sum(), errors - imputed_errors)
    population = Rows(MAE, np.zeros(CELL_COUNT), errors, p)
    (theory,) = compute_theories([population], lambda rows: 1 / p_hat, [imputation], CELL_COUNT)

    expected = enumerate_masks(name, errors, imputed_errors, p, p_hat)
    assert theory.bias == approx(expected.mean - errors.mean())
    assert theory.variance == approx(expected.variance)
    terms = (errors - imputed_errors) / p_hat / CELL_COUNT
    assert theory.squares == approx((terms**2).sum())
    assert theory.squares_of_ips == approx(((errors / p_hat / CELL_COUNT) ** 2).sum())
    assert theory.absolute_bias == approx(abs(terms * (p - p_hat)).sum())
    assert theory.largest == approx(abs(terms).max())
    assert theory.premise == (imputed_errors <= 2 * errors).all()


@pytest.mark.parametrize("row_count", [1, 8, 21])
def test_theory_of_counted_rows_equals_that_of_their_cells(row_count):
    errors, imputed_errors, p, _ = draw_population(0, row_count)
    counts = np.arange(row_count) + 2

    def compute_theory(repeats, count):
        rows = Rows(MAE, np.zeros(1), errors.repeat(repeats), p.repeat(repeats), count)
        imputation = FixedImputation(0.0, (errors - imputed_errors).repeat(repeats))
        (theory,) = compute_theories([rows], lambda rows: 0.7 * rows.weight, [imputation], 100)
        return astuple(theory)

    assert compute_theory(1, counts.astype(float)) == approx(compute_theory(counts, None))


def test_dr_is_unbiased_if_either_model_is_correct():
    errors, wrong_errors, p, _ = draw_population(0, CELL_COUNT)
    _, _, wrong_p, _ = draw_population(1, CELL_COUNT)
    truth = errors.mean()
    assert enumerate_masks("DR", errors, wrong_errors, p, p).mean == approx(truth)
    assert enumerate_masks("DR", errors, errors, p, wrong_p).mean == approx(truth)
    assert enumerate_masks("DR", errors, wrong_errors, p, wrong_p).mean != approx(truth, rel=0.01)


def test_the_variance_estimate_from_one_log_is_unbiased():
    errors, imputed_errors, p, _ = draw_population(2, CELL_COUNT)
    moments = enumerate_masks("DR", errors, imputed_errors, p, p)
    assert moments.mean_estimated_variance == approx(moments.variance)

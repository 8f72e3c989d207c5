"""Raked weights, their leverages and their effect on intervals, against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.estimation.batch import AllCells, RatedCells, SampleBatch
from mnarbench.estimation.kinds import PROPENSITY_MODELS
from mnarbench.estimation.matrices import CellIndices, LazyMatrix
from mnarbench.estimation.propensity.raking import Raking
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MSE
from mnarbench.metrics.registry import get_metric
from tests.support.estimation import (
    ERRORS,
    PREDICTIONS,
    RATINGS,
    compute_expected_margin,
    find_interval,
    get_lower_margin,
)
from tests.support.raking_reference import build_group_indicators, rake_dense_matrix

SHAPE = (70, 50)


class RakingCase:
    """A fit to a log with separate, pooled and unrated users, and its dense counterpart."""

    def __init__(self, constant, has_interactions, is_shuffled, density=0.9):
        rng = np.random.default_rng(2)
        rates = density * np.outer(rng.uniform(0, 1, SHAPE[0]), rng.uniform(0.1, 1, SHAPE[1]))
        self.observed = rng.random(SHAPE) < rates
        self.observed[5] = False
        self.is_excluded = ~self.observed & (rng.random(SHAPE) < 0.05)
        cells = np.argwhere(self.observed)
        if is_shuffled:
            cells = rng.permutation(cells)
        self.cells = tuple(cells.T)

        scales = [rng.uniform(0.5, 2, length) for length in SHAPE]
        initial = np.outer(*scales)
        interactions = None
        if has_interactions:
            values = rng.uniform(0.2, 3, SHAPE)
            interactions = LazyMatrix.from_dense(SHAPE, values.copy)
            initial *= values
        self.expected = rake_dense_matrix(self.observed, initial, constant, ~self.is_excluded)
        self.terms = (self.expected - constant) * self.observed
        log = RatedCells(*self.cells, np.ones(len(cells)))
        raking = Raking(log, SHAPE, CellIndices(*np.nonzero(self.is_excluded)))
        self.fit = raking.fit_weights(*scales, constant, interactions)

    def get_group_matrix(self, axis):
        """Return members × members, with 1 / Σ terms of the group where two members share one."""
        groups = build_group_indicators(self.observed.sum(axis=1 - axis))
        return groups.T / (groups @ self.terms.sum(axis=1 - axis)) @ groups


@pytest.fixture(
    params=[(0.0, False, False), (0.0, False, True, 0.08), (1.0, True, False), (1.0, True, True)],
    ids=["sorted", "sparse", "interactions", "shuffled"],
)
def case(request):
    return RakingCase(*request.param)


def create_rows(span):
    ones = np.ones(span.stop - span.start)
    return Rows(get_metric("mse"), ones, ones, ones, span=span)


def test_weights_equal_dense_raking(case):
    expected = np.where(case.is_excluded, 1, case.expected.clip(1))
    span = slice(3, len(case.cells[0]))
    assert case.fit.compute_weights(create_rows(span)) == approx(expected[case.cells][span])
    assert case.fit.weight_matrix.get_rows(slice(2, 40)) == approx(expected[2:40])
    assert case.fit.weight_matrix.get_entries(*case.cells) == approx(expected[case.cells])


def test_leverage_combines_the_fractions_of_both_groups(case):
    user_fractions = case.terms * case.get_group_matrix(0).diagonal()[:, None]
    item_fractions = case.terms * case.get_group_matrix(1).diagonal()
    expected = 1 - (1 - user_fractions) * (1 - item_fractions)
    span = slice(3, len(case.cells[0]))
    assert case.fit.compute_leverage(create_rows(span)) == approx(expected[case.cells][span])


@pytest.mark.parametrize("column_count", [8, 24])
def test_effects_equal_two_rounds_of_dense_backfitting(case, column_count):
    rng = np.random.default_rng(3)
    gradients = [rng.normal(size=(length, column_count)) for length in SHAPE]
    item_effects = np.zeros_like(gradients[1])
    for _ in range(2):
        user_effects = case.get_group_matrix(0) @ (gradients[0] - case.terms @ item_effects)
        item_effects = case.get_group_matrix(1) @ (gradients[1] - case.terms.T @ user_effects)
    tables = [table[:, None] for table in gradients]
    user_table, item_table = case.fit.adjustment.compute_effects(None, tables).tables
    assert user_table[:, 0] == approx(-user_effects)
    assert item_table[:, 0] == approx(-item_effects)


def test_an_empty_log_has_weights_of_1_and_no_effects():
    no_indices = np.empty(0, int)
    raking = Raking(RatedCells(no_indices, no_indices, np.empty(0)), (3, 2))
    fit = raking.fit_weights(np.ones(3), np.ones(2), 0.0)
    assert fit.weight_matrix.get_rows(slice(None)) == approx(np.ones((3, 2)))
    effects = fit.adjustment.compute_effects(None, [np.ones((3, 1, 8)), np.ones((2, 1, 8))])
    assert not np.concatenate(effects.tables).any()


def test_raking_leaves_the_variance_that_user_and_item_effects_do_not_explain():
    # At this density, every user and item has enough ratings to be raked separately.
    mask = np.random.default_rng(1).random(RATINGS.shape) < 0.65
    result = mnarbench.evaluate(RATINGS * mask, PREDICTIONS, "popularity")

    user_count, item_count = RATINGS.shape
    user, item = np.nonzero(mask)
    weight = result.weights
    error = ERRORS[mask]
    design = np.hstack([np.eye(user_count)[user], np.eye(item_count)[item]])
    root_weight = np.sqrt(weight)
    effects, *_ = np.linalg.lstsq(design * root_weight[:, None], error * root_weight)
    influence = weight * (error - design @ effects) / weight.sum()
    leverage = 1 - (1 - weight / item_count) * (1 - weight / user_count)
    expected = compute_expected_margin(influence, leverage, weight)
    assert get_lower_margin(find_interval(result.estimates, "SNIPS")) == approx(expected, rel=1e-4)


@pytest.mark.parametrize("floor", [None, 0.2])
@pytest.mark.parametrize("kind", ["popularity", "logistic"])
def test_the_sum_of_all_weights_matches_that_of_the_dense_matrix(kind, floor):
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((60, 40)) < rng.random((60, 1)) * rng.random(40) * 1.5)
    cells = RatedCells(user, item, np.ones(len(user)))
    batch = SampleBatch([], AllCells((60, 40), MSE), None, lambda: cells)
    weights = PROPENSITY_MODELS[kind]().fit(batch).clip_weights(floor)
    dense_weights = weights.weight_matrix.get_rows(slice(0, 60))
    assert weights.sum_all_weights(None) == approx(dense_weights.sum(), rel=1e-12)

"""Each objective's least-squares problem, against the objective's definition."""

import pytest

from mnarbench.learners.presets import LEARNERS
from tests.support.learners import (
    SETTINGS,
    assert_problem_matches_loss,
    create_context,
    to_dense_matrix,
)
from tests.support.observations import create_observations

DATA = create_observations()
MASK = to_dense_matrix(DATA, 1)
RATINGS = to_dense_matrix(DATA, DATA.rating)
WEIGHTS = to_dense_matrix(DATA, 1 / DATA.propensity)


def compute_unweighted_loss(predictions):
    return (MASK * (predictions - RATINGS) ** 2).sum()


def compute_ips_loss(predictions):
    mean_weight = (1 / DATA.propensity).mean()
    return (WEIGHTS * (predictions - RATINGS) ** 2).sum() / mean_weight


def compute_snips_loss(predictions):
    return len(DATA) * (WEIGHTS * (predictions - RATINGS) ** 2).sum() / WEIGHTS.sum()


def compute_heuristic_imputation_loss(predictions):
    missing_loss = ((1 - MASK) * (predictions - SETTINGS["gamma"]) ** 2).sum()
    return compute_unweighted_loss(predictions) + SETTINGS["omega"] * missing_loss


@pytest.mark.parametrize(
    ("name", "compute_expected_loss"),
    [
        ("MF", compute_unweighted_loss),
        ("MF-IPS", compute_ips_loss),
        ("MF-SNIPS", compute_snips_loss),
        ("MF-HI", compute_heuristic_imputation_loss),
    ],
)
def test_problem_matches_the_definition(name, compute_expected_loss):
    problems = LEARNERS[name].objective.iter_problems(create_context(DATA), model=None)
    assert_problem_matches_loss(next(problems), DATA, compute_expected_loss)

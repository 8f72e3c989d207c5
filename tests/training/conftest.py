from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mnarbench
from tests.support.training import STUDY_OVERRIDES

LEARNER_SOURCE = """
import numpy as np
import mnarbench
from helper import PRIOR

@mnarbench.learner(shrinkage=[1, 4, 16])
def fit_means(log, shrinkage=4, shift=0):
    print("fitting")
    totals = np.bincount(log.item, log.rating, log.shape[1])
    counts = np.bincount(log.item, minlength=log.shape[1])
    means = (totals + PRIOR * shrinkage) / (counts + shrinkage)
    return lambda user, item: means[item] + shift
"""


class RatingMatrices(NamedTuple):
    """Users × items matrices. In `log` and `test`, 0 marks a missing rating."""

    log: np.ndarray
    propensities: np.ndarray
    test: np.ndarray
    true_ratings: np.ndarray


@pytest.fixture(scope="session")
def rating_matrices():
    simulation = mnarbench.simulate("learning", overrides=STUDY_OVERRIDES)
    is_in_test = np.random.default_rng(0).random(simulation.shape) < 0.1
    matrices = RatingMatrices(
        log=simulation.ratings * simulation.mask("Skew"),
        propensities=simulation.propensities.copy(),
        test=simulation.ratings * is_in_test,
        true_ratings=simulation.ratings.copy(),
    )
    for matrix in matrices:
        matrix.flags.writeable = False
    return matrices


@pytest.fixture
def dataset(rating_matrices):
    """The matrices, also saved as log.npy, p.npy and test.npy."""
    np.save("log.npy", rating_matrices.log)
    np.save("p.npy", rating_matrices.propensities)
    np.save("test.npy", rating_matrices.test)
    return rating_matrices


@pytest.fixture
def learner_spec():
    """A user's learner in mine.py, which imports `PRIOR` from helper.py."""
    Path("mine.py").write_text(LEARNER_SOURCE)
    Path("helper.py").write_text("PRIOR = 2")
    return "mine.py:fit_means"

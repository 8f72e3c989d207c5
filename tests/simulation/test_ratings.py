"""The models of the true ratings."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.errors import InputError
from tests.support.commands import SMALL_OVERRIDES


def compute_explained_variance(matrix, rank):
    variances = np.linalg.svd(matrix - matrix.mean(), compute_uv=False) ** 2
    return variances[:rank].sum() / variances.sum()


def test_counts_are_scaled_to_the_cell_count():
    ratings = mnarbench.simulate(overrides={"users": 10, "items": 10}).ratings
    assert np.bincount(ratings.ravel())[1:].tolist() == [53, 24, 14, 6, 3]


def test_low_rank_ratings_keep_the_shares_and_have_low_rank():
    low_rank = mnarbench.simulate(overrides=SMALL_OVERRIDES | {"ratings.kind": "low-rank"}).ratings
    shuffled = mnarbench.simulate(overrides=SMALL_OVERRIDES).ratings
    assert (np.bincount(low_rank.ravel()) == np.bincount(shuffled.ravel())).all()
    assert compute_explained_variance(low_rank, 7) > 0.6
    assert compute_explained_variance(shuffled, 7) < 0.3


def test_binary_labels_follow_their_rates():
    simulation = mnarbench.simulate("guo2021")
    labels = simulation.ratings
    rates = simulation.predictions("Three")
    for rate in 0.1, 0.5, 0.7:
        assert labels[rates == rate].mean() == approx(rate, abs=0.006)


def test_scores_are_quantized_at_their_quantiles():
    scores = np.random.default_rng(0).uniform(1, 5, (30, 20))
    np.save("scores.npy", scores)
    overrides = {
        "ratings": {"kind": "scores", "file": "scores.npy", "values": [0, 1], "counts": [3, 1]},
        "scenarios": {"Model": {"kind": "matrix", "file": "scores.npy"}},
        "observation.exponents": [1, 0],
    }
    ratings = mnarbench.simulate(overrides=overrides).ratings
    assert (ratings == (scores > np.quantile(scores, 0.75))).all()


@pytest.mark.parametrize(
    ("values", "counts", "message"),
    [
        ([1, 2, 3], [5, 5], r"ratings.counts = \[5, 5\] needs .* each of the 3 ratings.values"),
        ([1, 2], [0, 0], r"ratings.counts = \[0, 0\] needs a count or share, not all 0"),
        ([1, 3, 3], [1, 1, 1], r"ratings.values = \[1, 3, 3\] must be strictly increasing"),
        (list(range(257)), [1] * 257, "ratings.values has 257 entries, and the limit is 256"),
    ],
)
def test_invalid_scale_error_names_the_key_and_its_value(values, counts, message):
    with pytest.raises(InputError, match=message):
        mnarbench.simulate(
            overrides=SMALL_OVERRIDES | {"ratings.values": values, "ratings.counts": counts}
        )

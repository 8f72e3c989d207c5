"""A log of binary labels with known probabilities and weights."""

import numpy as np
import pandas as pd

_RNG = np.random.default_rng(0)
SCORES = _RNG.uniform(0.05, 0.95, (30, 20))
LABELS = (_RNG.random(SCORES.shape) < SCORES).astype(float)
WEIGHTS = np.where(LABELS, 1.25, 4.0)
OBSERVED = _RNG.random(SCORES.shape) < 1 / WEIGHTS
ALL_CELLS = np.ones(SCORES.shape, bool)
SQUARED_ERRORS = (SCORES - LABELS)[OBSERVED] ** 2


def make_table(mask=OBSERVED, **matrices):
    """Return the cells in `mask` as a long table, with a column for each of `matrices`."""
    user, item = np.nonzero(mask)
    columns = {name: matrix[mask] for name, matrix in matrices.items()}
    return pd.DataFrame({"user": user, "item": item, **columns})


LOG = make_table(rating=LABELS, prediction=SCORES)

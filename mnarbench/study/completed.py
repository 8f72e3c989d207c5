"""Completing the logs of a study, once all its settings have been checked."""

import logging
from functools import partial

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.ratings import Matrices, Shape
lazy from mnarbench.learners.completion import complete_matrix
lazy from mnarbench.learners.data import Observations

logger = logging.getLogger(__name__)


def complete_logs(matrices: Matrices, store: MatrixStore) -> dict[str, Array]:
    """Return `matrices` with each log, which is a masked array, completed or read from `store`."""
    completed_matrices = dict(matrices)
    for file, matrix in matrices.items():
        if isinstance(matrix, np.ma.MaskedArray):
            users, items = np.nonzero(~np.ma.getmaskarray(matrix))
            columns = [users, items, matrix.data[users, items]]
            complete_log = partial(_complete_log, file, matrix.shape, *columns)
            settings = "completed", matrix.shape
            completed_matrices[file] = store.get_or_compute(settings, columns, complete_log)
    return completed_matrices


def _complete_log(file: str, shape: Shape, users: Array, items: Array, ratings: Array) -> Array:
    logger.info("Completing %s by MF.", file)
    return complete_matrix(Observations.from_unsorted(shape, users, items, ratings))

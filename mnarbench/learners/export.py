"""A trained model that predicts by id, and the files in which it saves its predictions.

A model records the cells that it was fitted to, so that it is never evaluated on them. They are two
arrays of ids as strings, `fitted_user` and `fitted_item`, with one entry for each cell.

- A .npz file holds them under those names, together with `predictions`, `users` and `items`.
- A .npy file holds them after the matrix, as `numpy.save` writes several arrays to one open file.
  `numpy.load` of the path returns only the matrix.

`read_fitted_cells` reads them from a model or from either format.

For more than `MAX_DENSE_CELLS` cells, the .npz file of a low-rank model has no `predictions`. They
are `user_factors @ item_factors.T`, clipped to the two values of `clip`. The sigmoid of such a
product is not of low rank, so a model with log loss always has `predictions`.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import open_atomic
from mnarbench._utils.resources import check_memory
from mnarbench.errors import InputError
from mnarbench.io.compression import load_arrays_after_matrix, load_numpy
from mnarbench.io.ids import create_sequential_ids, parse_integer_ids
from mnarbench.io.interactions import InteractionTable, find_indices
from mnarbench.io.paths import get_format_suffix, is_path, split_column_selector
from mnarbench.io.raw_table import ArrowColumn
lazy from mnarbench.learners.data import Observations
lazy from mnarbench.learners.fitting import FittedModel
lazy from mnarbench.learners.low_rank import LowRankPredictor

MAX_DENSE_CELLS = 100_000_000
EXPORT_SUFFIXES = ".npy", ".npz"

type CellIds = tuple[Array, Array]  # the user id and the item id of each cell, as strings


class TrainedModel:
    """A trained model that predicts by id. `Training.model` returns one.

    Args:
        fitted: The model, which predicts by index.
        data: Its training data.
        users, items: The ids that `save` writes: those of `data` in index order, followed by those
            that occur only in the test set.
        sample: The cells of the random sample from which the training weights were estimated.
        input_paths: The files that `save` must not overwrite. The collection is not copied, so
            paths that are added later are protected too.
    """

    def __init__(
        self,
        fitted: FittedModel,
        data: Observations,
        users: ArrowColumn,
        items: ArrowColumn,
        sample: CellIds | None = None,
        input_paths: Collection[str] = (),
    ) -> None:
        user_count, item_count = data.shape
        self._model = fitted
        self._all_user_ids = users
        self._all_item_ids = items
        self._user_ids = users[:user_count]
        self._item_ids = items[:item_count]
        self._training_user = data.user
        self._training_item = data.item
        self._sample_cells = sample
        self._input_paths = input_paths

    @property
    def users(self) -> list[str]:
        """The ids of the rows of `matrix`."""
        return list(self._user_ids.to_pylist())

    @property
    def items(self) -> list[str]:
        """The ids of the columns of `matrix`."""
        return list(self._item_ids.to_pylist())

    @property
    def fitted_cells(self) -> CellIds:
        """The user id and the item id of each rating used to fit the model or its weights."""
        user_ids = np.array(self.users)[self._training_user]
        item_ids = np.array(self.items)[self._training_item]
        if self._sample_cells is None:
            return user_ids, item_ids
        sample_user_ids, sample_item_ids = self._sample_cells
        return np.append(user_ids, sample_user_ids), np.append(item_ids, sample_item_ids)

    def predict(self, users: ArrayLike, items: ArrayLike) -> Array:
        """Predict the rating of each pair of a user and an item.

        Args:
            users, items: Ids, in sequences of equal length. An id that is not in the training log
                is treated as an average user or item.

        Returns:
            The prediction for each pair, within the range of the training ratings.
        """
        users = np.atleast_1d(users)
        items = np.atleast_1d(items)
        if len(users) != len(items):
            raise InputError(
                f"`users` and `items` must have the same length, "
                f"not {len(users):,} and {len(items):,}"
            )
        user = find_indices(pa.array(users).cast(pa.string()), self._user_ids)
        item = find_indices(pa.array(items).cast(pa.string()), self._item_ids)
        return self._model.predict(user, item)

    def matrix(self) -> Array:
        """Predict every cell, with a row for each of `users` and a column for each of `items`."""
        rows = np.arange(len(self._user_ids))
        columns = np.arange(len(self._item_ids))
        return self._model.predict_matrix(rows, columns)

    def save(self, path: str | Path) -> None:
        """Write the predictions to `path`: a .npz file, or a .npy file if the ids are indices."""
        path = Path(path)
        user_ids, item_ids = get_export_ids(path, self._all_user_ids, self._all_item_ids)
        rows = find_indices(user_ids, self._user_ids)
        columns = find_indices(item_ids, self._item_ids)
        predictor = self._model.predictor
        is_logistic = self._model.is_logistic
        prefers_factors = path.suffix == ".npz" and len(rows) * len(columns) > MAX_DENSE_CELLS
        arrays: dict[str, Any]  # `np.savez` also has a Boolean keyword.
        if prefers_factors and isinstance(predictor, LowRankPredictor) and not is_logistic:
            arrays = self._build_factor_arrays(predictor, rows, columns)
        else:
            _check_matrix_memory(len(rows), len(columns))
            arrays = {"predictions": self._model.predict_matrix(rows, columns)}
        arrays["fitted_user"], arrays["fitted_item"] = self.fitted_cells
        with open_atomic(path, self._input_paths) as file:
            if path.suffix == ".npy":
                for array in arrays.values():
                    np.save(file, array)
            else:
                np.savez(file, users=user_ids.to_pylist(), items=item_ids.to_pylist(), **arrays)

    def _build_factor_arrays(
        self, predictor: LowRankPredictor, rows: Array, columns: Array
    ) -> dict[str, Array]:
        """Build the .npz entries for the factors of `rows` and `columns`, on the rating scale."""
        model = self._model
        scaled_user_factors = model.rating_std * predictor.user_factors[rows]
        return {
            "user_factors": np.insert(scaled_user_factors, 0, model.rating_mean, axis=1),
            "item_factors": np.insert(predictor.item_factors[columns], 0, 1, axis=1),
            "clip": np.array(model.clip_bounds),
        }


def read_fitted_cells(model: object) -> CellIds | None:
    """Return the `fitted_cells` of `model`, which is a `TrainedModel` or a path that one saved.

    The result is None for any other source of predictions.
    """
    if isinstance(model, TrainedModel):
        return model.fitted_cells
    path, _ = split_column_selector(model)
    if not is_path(path) or get_format_suffix(path) not in EXPORT_SUFFIXES:
        return None
    content = load_numpy(Path(path))
    if isinstance(content, np.ndarray):
        return load_arrays_after_matrix(Path(path))
    with content as archive:
        if "fitted_user" not in archive:
            return None
        return archive["fitted_user"], archive["fitted_item"]


def mark_fitted_rows(table: InteractionTable, fitted_cells: CellIds) -> Array:
    """Return a Boolean mask of the rows of `table` whose cell is among `fitted_cells`."""
    user_ids, item_ids = fitted_cells
    user = find_indices(pa.array(user_ids), table.users)
    item = find_indices(pa.array(item_ids), table.items)
    has_known_ids = (user >= 0) & (item >= 0)
    fitted_indices = user.astype(np.int64) * table.shape[1] + item
    # Arrow's hash table is several times faster than `np.isin` for sparse indices.
    return find_indices(pa.array(table.cell_indices), pa.array(fitted_indices[has_known_ids])) >= 0


def get_export_ids(
    path: Path, users: ArrowColumn, items: ArrowColumn
) -> tuple[ArrowColumn, ArrowColumn]:
    """Return the row and column ids of the matrix that `TrainedModel.save` would write.

    Args:
        path: The output file. A .npy file stores no ids, so its ids are consecutive integers.
        users, items: The ids that need predictions.

    Raises:
        InputError: If the format of `path` is unsupported or cannot represent the ids.
    """
    if path.suffix not in EXPORT_SUFFIXES:
        raise InputError(f"predictions are saved as .npy or .npz, so not as {path}")
    if path.suffix == ".npz":
        return users, items
    user_numbers = _parse_matrix_indices(users)
    item_numbers = _parse_matrix_indices(items)
    if user_numbers is None or item_numbers is None:
        raise InputError(
            f"the log's ids are not row and column numbers, so a .npy matrix would lose them. "
            f"Save to {path.with_suffix('.npz')}, which keeps them and which evaluate reads."
        )
    first_id = min(user_numbers.min(), item_numbers.min(), 1)
    row_ids = create_sequential_ids(first_id, user_numbers.max() + 1 - first_id)
    column_ids = create_sequential_ids(first_id, item_numbers.max() + 1 - first_id)
    _check_matrix_memory(len(row_ids), len(column_ids))
    return row_ids, column_ids


def _parse_matrix_indices(ids: ArrowColumn) -> Array | None:
    """Return `ids` as integers, or None if they are not integers or are too sparse for indices."""
    numbers = parse_integer_ids(ids)
    # Each unused number would become a user or an item in the population of `evaluate`.
    if numbers is None or numbers.max() > 2 * len(numbers):
        return None
    return numbers


def _check_matrix_memory(row_count: int, column_count: int) -> None:
    """Raise `InputError` if a float64 matrix of this shape cannot fit in memory."""
    description = f"predictions for {row_count:,} × {column_count:,} cells"
    check_memory(8 * row_count * column_count, description)

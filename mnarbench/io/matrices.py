"""Reading the files of a study as full users × items matrices."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.resources import check_memory
from mnarbench.errors import InputError
from mnarbench.io.id_maps import attach_ids
from mnarbench.io.ids import label_matrices, sort_ids
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.item_values import ItemTable
from mnarbench.io.options import ReadOptions
from mnarbench.io.population import Population
from mnarbench.io.reader import read_ratings, read_values, require_finite
from mnarbench.io.sources import open_source

MIN_BYTES_PER_COMPLETED_CELL = 30  # a lower bound on the memory that completing a log needs


def read_full_matrices(roles_by_path: dict[str, str], options: ReadOptions) -> dict[str, Array]:
    """Return the matrix of each file. Tables are joined by id, with the ids sorted.

    Args:
        roles_by_path: The role of each file: "rating", "propensity", "prediction" or, only for the
            first, "log". The matrix of a log is a masked array.
        options: The options for parsing the files.
    """
    tables = [_read_file(file, role, options) for file, role in roles_by_path.items()]
    has_log = "log" in roles_by_path.values()
    if has_log:
        tables = _attach_log_ids(tables, log=tables[0])
    tables = label_matrices(tables, options.first_id)

    population = Population.from_data(tables[0]).with_sorted_ids()
    matrices = {}
    for table, (file, role) in zip(tables, roles_by_path.items(), strict=True):
        if role == "log":
            matrices[file] = _to_masked_matrix(table, population)
            continue
        if isinstance(table, ItemTable):
            raise InputError(f"{table.name} has no users, and a study needs a value for each cell")
        require_finite(table, table.values, role)
        if not table.is_full:
            raise InputError(
                f"{table.name} has {len(table.values):,} of its {table.shape[0]:,} × "
                f"{table.shape[1]:,} cells, and a study needs them all"
            )
        if not population.is_covered_by(table):
            raise InputError(f"{table.name} and {tables[0].name} differ in their users or items")
        # Copy: a large file is memory-mapped, and an edit during a long run must not change it.
        matrices[file] = np.array(population.to_matrix(table))
    return matrices


def _to_masked_matrix(log: InteractionTable, population: Population) -> Array:
    """Return the ratings of `log` as users × items of `population`, masked where it has none."""
    user_count, item_count = log.shape
    check_memory(
        MIN_BYTES_PER_COMPLETED_CELL * user_count * item_count,
        f"the completed {user_count:,} × {item_count:,} cells",
    )
    matrix = np.ma.masked_all(log.shape, log.values.dtype)
    matrix[log.encode_ids(population.users, population.items)] = log.values
    return matrix


def _read_file(file: str, role: str, options: ReadOptions) -> InteractionTable:
    if role == "log":
        log, _ = read_ratings(open_source(file, file, options), options, {})
        return log
    return read_values(file, file, role, options)


def _attach_log_ids(
    tables: list[InteractionTable], log: InteractionTable
) -> list[InteractionTable]:
    """Give each matrix of the log's shape its sorted ids, as `train` and `simulate` write them."""
    if log.users is None:
        return tables
    ids = (sort_ids(log.users), sort_ids(log.items))
    return [attach_ids(table, ids) if table.shape == log.shape else table for table in tables]

"""Two small logs, and helpers that write them to files and read them back."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

import mnarbench
from mnarbench.io.dataset import name_models, read_dataset
from mnarbench.io.options import ReadOptions

# A random 12 × 10 log, for tests that compare the parsed ratings.
_RNG = np.random.default_rng(0)
MATRIX = _RNG.integers(1, 6, (12, 10)) * (_RNG.random((12, 10)) < 0.5)
USER, ITEM = np.nonzero(MATRIX)
FRAME = pd.DataFrame({"user": USER, "item": ITEM, "rating": MATRIX[USER, ITEM]})
RATINGS_BY_PAIR = {
    (str(user), str(item)): rating for user, item, rating in FRAME.to_numpy().tolist()
}

# A 4 × 6 log with predictions and propensities, for tests that compare the IPS estimate.
RATINGS = np.array(
    [[5, 0, 3, 0, 0, 1], [0, 4, 0, 0, 2, 0], [1, 0, 0, 5, 0, 0], [0, 0, 4, 0, 0, 3]], float
)
PREDICTIONS = 1.25 + np.arange(24).reshape(4, 6) / 8
PROPENSITIES = 0.125 + np.arange(24).reshape(4, 6)[::-1] / 32
EXPECTED_IPS = ((PREDICTIONS - RATINGS) ** 2 / PROPENSITIES)[RATINGS > 0].sum() / 24
HEADER = "user,item,rating,prediction,propensity"


def format_log(template, first_id=0, header=None):
    """The log `RATINGS` as text, with a line from `template` for each observed cell.

    The fields of `template` are u (user), i (item), r (rating), f (prediction), p (propensity)
    and n (row index).
    """
    lines = [header] if header else []
    for row_index, (user, item) in enumerate(np.argwhere(RATINGS)):
        line = template.format(
            u=user + first_id,
            i=item + first_id,
            r=RATINGS[user, item],
            f=PREDICTIONS[user, item],
            p=PROPENSITIES[user, item],
            n=row_index,
        )
        lines.append(line)
    return "".join(f"{line}\n" for line in lines)


CLEAN_CSV = format_log("u{u},00{i},{r},{f},{p}", header=HEADER)


def format_matrix(matrix, separator=" ", line_end="\n"):
    return "".join(separator.join(f"{value:g}" for value in row) + line_end for row in matrix)


def to_shuffled_table(matrix, column_name, user_template="A{}", item_template="B{}"):
    """A data frame with a row for each cell of `matrix`, in random order."""
    cells = np.random.default_rng(0).permutation(list(np.ndindex(matrix.shape)))
    rows = [
        (user_template.format(user), item_template.format(item), matrix[user, item])
        for user, item in cells
    ]
    return pd.DataFrame(rows, columns=["user", "item", column_name])


def write_file(content, name="log.csv", encoding="utf-8"):
    """Write text or bytes to the file `name`, compressed if that ends in .gz. Returns `name`."""
    if isinstance(content, str):
        content = content.encode(encoding)
    if name.endswith(".gz"):
        content = gzip.compress(content)
    Path(name).write_bytes(content)
    return name


def load_dataset(log, predictions=None, **options):
    return read_dataset(log, ReadOptions(**options), name_models(predictions), None, None)


def index_by_pair(table):
    """The values of an `InteractionTable` by (user id, item id). No pair may repeat."""
    users = table.users.take(table.user).to_pylist()
    items = table.items.take(table.item).to_pylist()
    pairs = list(zip(users, items, strict=True))
    assert len(set(pairs)) == len(pairs)
    return dict(zip(pairs, table.values.tolist(), strict=True))


def index_nonzero_cells(matrix):
    """The non-zero values of `matrix` by (user id, item id)."""
    return {
        (str(user), str(item)): value for (user, item), value in np.ndenumerate(matrix) if value
    }


def load_ratings(log, **options):
    return index_by_pair(load_dataset(log, **options).log)


def estimate_ips(log, predictions=PREDICTIONS, propensities=PROPENSITIES, **options):
    evaluation = mnarbench.evaluate(log, predictions, propensities, **options)
    return next(row.estimate for row in evaluation.estimates if row.estimator == "IPS")

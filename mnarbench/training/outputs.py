"""The files of `save_predictions` and `save_held_out`."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa

from mnarbench._utils.files import check_outputs, escape_file_name
from mnarbench.io.writer import write_table
from mnarbench.learners.export import get_export_ids
from mnarbench.training.candidates import Candidate
from mnarbench.training.options import TrainingOptions
from mnarbench.training.splits.base import Split
from mnarbench.training.trainer import Trainer

logger = logging.getLogger(__name__)


class OutputFiles:
    """The files that `options` request for the first seed.

    Construction raises `InputError` if the predictions' file type cannot hold the ids of `split`,
    so that the command fails before the fits.
    """

    def __init__(self, options: TrainingOptions, candidates: list[Candidate], split: Split) -> None:
        self._split = split
        self._path_by_model: dict[str, Path] = {}
        if options.save_predictions is not None:
            path = Path(options.save_predictions)
            get_export_ids(path, split.users, split.items)
            self._path_by_model = _assign_prediction_paths(path, candidates)
        self._held_out_path = None
        if options.save_held_out is not None:
            self._held_out_path = Path(options.save_held_out)

    def check_against_inputs(self, input_paths: Collection[str]) -> None:
        """Raise `InputError` if one of the files would replace one of `input_paths`."""
        output_paths = list(self._path_by_model.values())
        if self._held_out_path is not None:
            output_paths.append(self._held_out_path)
        check_outputs(output_paths, input_paths)

    def write_files(self, trainer: Trainer, input_paths: Collection[str]) -> None:
        """Write the models of `trainer` and their test ratings, but none of `input_paths`."""
        seed = self._split.first_seed
        remark = ", trained without the held-out tenth" if self._split.kind == "held-out" else ""
        for name, path in self._path_by_model.items():
            trainer.get_model(name, 0).save(path)
            logger.info("Wrote %s: %s with seed %d%s.", path, name, seed, remark)
        if self._held_out_path is not None:
            table = _build_held_out_table(self._split)
            write_table(self._held_out_path, table, input_paths)
            logger.info(
                "Wrote %s: %d ratings that were not fitted with seed %d.",
                self._held_out_path,
                len(table),
                seed,
            )


def _assign_prediction_paths(path: Path, candidates: list[Candidate]) -> dict[str, Path]:
    """`path` for a single candidate. For several, each one's name is appended to its stem."""
    if len(candidates) == 1:
        return {candidates[0].name: path}
    return {
        candidate.name: path.with_stem(f"{path.stem}-{escape_file_name(candidate.name)}")
        for candidate in candidates
    }


def _build_held_out_table(split: Split) -> pa.Table:
    """The test ratings of the first repeat that are not in its training set."""
    test_set = split.draw_sets(0).test_set
    table = pa.table(
        {
            "user": split.users.take(test_set.user),
            "item": split.items.take(test_set.item),
            "rating": test_set.rating,
        }
    )
    propensity = test_set.propensity
    if test_set.is_shared is not None:
        table = table.filter(~test_set.is_shared)
        # Every cell has the same probability of being in a random test set.
        propensity = np.full(len(table), len(table) / len(split.users) / len(split.items))
    if propensity is not None:
        table = table.append_column("propensity", pa.array(propensity))
    return table

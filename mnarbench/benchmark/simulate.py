"""The result of `simulate`: a study's worlds as NumPy matrices."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import check_disk_space, escape_file_name, open_atomic
from mnarbench._utils.resources import check_memory
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.matrices import NO_CELLS
from mnarbench.estimation.propensity.models import NoisyPropensity
from mnarbench.estimation.sample_design import create_design
from mnarbench.metrics.registry import get_metric
from mnarbench.simulation.cache import WorldCache
from mnarbench.simulation.masks import MaskSampler
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.metric_input import build_metric_input
from mnarbench.simulation.random_samples import create_random_sample
from mnarbench.study.completed import complete_logs
from mnarbench.study.loading import ResolvedStudy

_BYTES_PER_CELL = 20  # of memory
_MAX_INT8_VALUE = 11  # the largest integer whose square fits in an int8


class RatingShare(NamedTuple):
    """The frequency of one rating, among all cells and among the observed ones.

    Attributes:
        rating: The rating's value.
        cells: The number of cells that have it.
        true_share: Their share of all cells.
        propensity: Their mean propensity.
        observed_share: Their share of the observed cells, in expectation.
    """

    rating: float
    cells: int
    true_share: float
    propensity: float
    observed_share: float


class Simulation:
    """A study's users × items matrices, each computed on request.

    Args:
        resolved_study: The study, with the user's matrices.
        scenarios: The names of the scenarios to include. If it is empty, all are included.
        store: Caches the completed and trained matrices.
    """

    def __init__(
        self, resolved_study: ResolvedStudy, scenarios: Sequence[str], store: MatrixStore
    ) -> None:
        self.study = resolved_study.study
        self.scenarios = self.study.select_scenarios(scenarios)
        self._matrices = resolved_study.matrices
        self._input_paths = resolved_study.input_paths
        self.shape = self.study.get_shape(self._matrices)
        for scenario in self.scenarios:
            self.study.get_world_spec(scenario, self._matrices).check_settings(self._matrices)
        cell_count = self.shape[0] * self.shape[1]
        check_memory(_BYTES_PER_CELL * cell_count, f"the matrices of {cell_count:,} cells")
        self._worlds = WorldCache(complete_logs(self._matrices, store), store=store)
        # The scenarios share their ratings, propensities and features, so any world gives those.
        self._world = self._get_sampler(self.scenarios[0]).world

    @property
    def ratings(self) -> Array:
        """The true rating of every cell."""
        return self._world.to_matrix(_to_output_dtype(self._world.rating), by_stratum=True)

    @property
    def propensities(self) -> Array:
        """The true propensity of every cell."""
        return self._world.build_propensity_matrix()

    @property
    def features(self) -> tuple[Array | None, Array | None]:
        """A row for each user and one for each item, if the observation model has features."""
        return self._world.features

    def predictions(self, scenario: str) -> Array:
        """The prediction of `scenario` for every cell."""
        world = self._get_sampler(scenario).world
        values = _to_output_dtype(world.prediction)
        return world.to_matrix(values, by_stratum=world.has_stratum_predictions)

    def mask(self, scenario: str, trial: int = 0) -> Array:
        """The cells that `estimate` observes in `trial` of `scenario`."""
        _check_trial_index(trial)
        return self._get_sampler(scenario).draw_mask(trial)

    def random_sample(self, scenario: str, trial: int = 0) -> dict[str, Array]:
        """The columns `user`, `item` and `rating` of the random sample in `trial` of `scenario`.

        A designed sample is for the study's `loss`, and also has `inclusion_probability`.
        """
        sample_size = self.study.random_sample_size
        if not sample_size:
            override = Parameter("overrides", 1000, key="random_sample")
            raise InputError(t"this study draws no random sample: add {override}")
        _check_trial_index(trial)
        world = self._get_sampler(scenario).world
        design = None
        if self.study.designed_sample:
            metric = get_metric(self.study.loss)
            names = filter(None, [scenario, world.spec.prediction_model.versus])
            worlds = [self._get_sampler(name).world for name in names]
            metric_inputs = [build_metric_input(entry, metric).matrix for entry in worlds]
            design = create_design(metric, metric_inputs, NO_CELLS, sample_size)
        sample = create_random_sample(world, sample_size, range(trial, trial + 1), design)
        columns = sample.get_cells()._asdict()
        if sample.get_probabilities is not None:
            columns["inclusion_probability"] = sample.get_probabilities()
        return columns

    def compute_rating_shares(self) -> list[RatingShare]:
        """The frequency of each rating, among all cells and among the observed ones."""
        world = self._world
        ratings, rating_index = np.unique(world.rating, return_inverse=True)
        cell_counts = np.bincount(rating_index, world.stratum_size)
        observed_counts = np.bincount(rating_index, world.compute_expected_counts())
        logged_counts = observed_counts
        if self.study.observation.positives_only:
            logged_counts = observed_counts * ratings
        return [
            RatingShare(
                rating=float(rating),
                cells=int(cell_count),
                true_share=float(cell_count / cell_counts.sum()),
                propensity=float(observed_count / cell_count),
                observed_share=float(logged_count / logged_counts.sum()),
            )
            for rating, cell_count, observed_count, logged_count in zip(
                ratings, cell_counts, observed_counts, logged_counts, strict=True
            )
        ]

    def save_matrices(self, output_directory: str | Path, mask_count: int) -> None:
        """Save the matrices in `output_directory`, with `mask_count` masks for each scenario."""
        directory = Path(output_directory)
        mask_bytes = mask_count * len(self.scenarios) * self._world.size
        check_disk_space(directory, mask_bytes, f"{mask_count:,} masks")
        for scenario in self.scenarios:
            self._save_scenario(directory / escape_file_name(scenario), scenario, mask_count)
        for role, features in zip(("user", "item"), self.features, strict=True):
            if features is not None:
                self._save_matrix(directory / f"{role}-features.npy", features)
        self._save_matrix(directory / "ratings.npy", self.ratings)
        self._save_matrix(directory / "propensities.npy", self.propensities)
        if isinstance(self.study.propensity, NoisyPropensity):
            perturbed = self._world.perturb_propensities(self.study.propensity)
            matrix = self._world.to_matrix(perturbed, by_stratum=False)
            self._save_matrix(directory / "estimated-propensities.npy", matrix)

    def _save_scenario(self, directory: Path, scenario: str, mask_count: int) -> None:
        self._save_matrix(directory / "predictions.npy", self.predictions(scenario))
        for trial in range(mask_count):
            self._save_matrix(directory / f"mask-{trial}.npy", self.mask(scenario, trial))
            if self.study.random_sample_size:
                sample = self.random_sample(scenario, trial)
                self._save_csv(directory / f"sample-{trial}.csv", sample)

    def _save_matrix(self, path: Path, matrix: Array) -> None:
        with open_atomic(path, self._input_paths) as file:
            np.save(file, matrix)

    def _save_csv(self, path: Path, columns: dict[str, Array]) -> None:
        rows = np.column_stack(list(columns.values()))
        with open_atomic(path, self._input_paths) as file:
            np.savetxt(file, rows, "%.17g", ",", header=",".join(columns), comments="")

    def _get_sampler(self, scenario: str) -> MaskSampler:
        (name,) = self.study.select_scenarios([scenario])
        sampler, _ = self._worlds.get_sampler(self.study.get_world_spec(name, self._matrices))
        return sampler


def _check_trial_index(trial: int) -> None:
    if trial < 0:
        raise InputError(t"{Parameter('trial')} must be at least 0, not {trial}")


def _to_output_dtype(values: Array) -> Array:
    """`values` as int8 if they are integers whose squared differences fit one, else as float64."""
    is_small = values.min() >= 0 and values.max() <= _MAX_INT8_VALUE
    if is_small and (values == np.rint(values)).all():
        return values.astype(np.int8)
    return values.astype(float)

"""The measurements of `train`, as they are stored and as its report reads them."""

from typing import Literal

import msgspec

# The source of the test ratings: a random test set, a part of the log, or all cells of a study.
type SplitKind = Literal["test", "held-out", "study"]

# A metric's name plus one of these suffixes is the key of a variant of that metric.
SNIPS_SUFFIX = "_snips"  # held-out ratings are weighted by their inverse propensities
UNSHARED_SUFFIX = "_unshared"  # the test cells that are in the log too are excluded
MSE_SNIPS_KEY = "mse" + SNIPS_SUFFIX  # the only variant that has an interval


class MetricScore(msgspec.Struct, frozen=True):
    """One metric of one fit.

    Attributes:
        value: The metric on the test set.
        influence: Each group of test users' contribution to the sampling error, for paired tests.
        interval: The 95% interval, if there is one.
        item_influence: As `influence`, for groups of items. Release 0.2.0 did not store it.
        cell_influence: The same for groups of cells that share neither users nor items.
    """

    value: float
    influence: list[float]
    interval: tuple[float, float] | None = None
    item_influence: list[float] = []
    cell_influence: list[float] = []


class FitScore(msgspec.Struct, frozen=True):
    """The scores of one model with one seed. Saved predictions have no settings or curves.

    Attributes:
        seed: None for saved predictions, unless each seed has its own predictions or test set.
        metrics: The score of each metric and variant, by key.
        validation_score: The search's metric, by cross-validation or on the validation set.
        training_curve, test_curve: The MSE after each round.
        seconds: The elapsed time of the final fit, without the search, the learning curves and the
            loading of kernels. None for saved predictions and for fits of earlier releases.
    """

    model: str
    seed: int | None
    metrics: dict[str, MetricScore]
    settings: dict[str, float] = {}
    validation_score: float | None = msgspec.field(default=None, name="validation")
    training_curve: list[float] = []
    test_curve: list[float] = []
    seconds: float | None = None


class TrainingRecord(msgspec.Struct):
    """Everything that the report of one `train` command shows.

    Attributes:
        test_description: The test ratings in words, for captions.
        shared_cell_count: The number of test cells that are in the log too, with the first seed.
        search_metric: The metric that the search optimized, or None if there was no search.
        sweep_points: For each row of a sweep, its model's base name and its varied settings.
        scores: The fits, ordered by seed and then by model, followed by the saved predictions.
        input_digests: The digest of each input file, by path.
        input_times: The modification times that release 0.2.0 stored instead of digests.
        versions: The versions of the software that trained the models.
        method_notes: By the name of a row, how its method differs from that of its paper.
        losses: By the name of a row, the loss that was given for its learner.
        validation_share: The fraction of the test set on which the settings were selected, or None
            for cross-validation.
    """

    split_kind: SplitKind = msgspec.field(name="kind")
    test_description: str = msgspec.field(name="about")
    shared_cell_count: int = msgspec.field(name="shared")
    is_coat: bool = msgspec.field(name="on_coat")
    threshold: float | None
    metrics: list[str]
    search_metric: str | None = msgspec.field(name="aim")
    seeds: list[int]
    baseline: str | None
    sweep_points: dict[str, tuple[str, dict[str, object]]] = msgspec.field(name="points")
    scores: list[FitScore] = []
    input_digests: dict[str, str] = {}
    input_times: dict[str, int | None] = msgspec.field(default={}, name="inputs")
    versions: dict[str, str] = {}
    method_notes: dict[str, str] = {}
    losses: dict[str, str] = {}
    validation_share: float | None = None

    @property
    def input_paths(self) -> list[str]:
        """The files that the training read."""
        return [*self.input_digests, *self.input_times]

    @property
    def has_sampled_users(self) -> bool:
        """Whether the test set is a sample of ratings. That of a study is the whole population."""
        return self.split_kind != "study"

    @property
    def varied_setting_names(self) -> list[str]:
        """The names of the settings in `sweep_points`, in order of first occurrence."""
        names = (name for _, point in self.sweep_points.values() for name in point)
        return list(dict.fromkeys(names))

    def get_sweep_point(self, model: str) -> tuple[str, dict[str, object]]:
        """The base name and the varied settings of the row `model`, which may have none."""
        return self.sweep_points.get(model, (model, {}))

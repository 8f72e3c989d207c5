"""The arguments of `train` as one validated record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path

import msgspec

from mnarbench._utils.arguments import ProgressCallback, StrPath
from mnarbench._utils.resources import check_limit
from mnarbench.errors import InputError, Parameter
from mnarbench.io.options import ReadOptions
from mnarbench.io.sources import Source, SourceOrModel
from mnarbench.io.writer import check_table_suffix
from mnarbench.metrics.base import TestSetMetric
from mnarbench.metrics.pointwise import MAE, MSE
from mnarbench.metrics.registry import get_test_metric
from mnarbench.training.candidates import ModelSpecs

DEFAULT_STUDY_MASK_COUNT = 3
MAX_SEED_COUNT = 10_000
_LOG_ONLY_PARAMETERS = (
    "propensities",
    "weights",
    "test",
    "random_sample",
    "sample_share",
    "validation_share",
    "user_features",
    "item_features",
    "floor",
    "predictions",
    "save_held_out",
)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingOptions:
    """The arguments of `train`, which documents them.

    Construction raises `InputError` for an invalid value or combination. Checks that depend on the
    ratings come later.
    """

    log: Source | None
    models: ModelSpecs
    propensities: SourceOrModel | None
    experiment: StrPath | None
    weights: Source | None
    test: Source | None
    random_sample: Source | None
    sample_share: float | None
    validation_share: float | None
    user_features: Source | None
    item_features: Source | None
    floor: float | None
    threshold: float | None
    metric: list[str]
    predictions: dict[str, SourceOrModel] | None  # by model name
    baseline: str | None
    study: StrPath | None
    overrides: Mapping[str, object] | None
    seed: int | None
    seeds: int | None
    fixed: Mapping[str, object]
    vary: Mapping[str, Iterable[object]]
    search: bool
    save_predictions: StrPath | None
    save_held_out: StrPath | None
    published: bool
    jobs: int | None
    results: StrPath | None
    resume: bool
    progress: ProgressCallback | None
    read_options: ReadOptions

    def __post_init__(self) -> None:
        self._check_numbers()
        if self.experiment is None:
            self._check_data_source()
        else:
            self._reject_experiment_keys()
        self._check_validation_share()
        if self.save_held_out is not None:
            check_table_suffix(Path(self.save_held_out), "save_held_out")

    @property
    def seed_count(self) -> int:
        """The number of times that each model is trained."""
        if self.seeds is not None:
            return int(self.seeds)
        return DEFAULT_STUDY_MASK_COUNT if self.log is None else 1

    @property
    def first_log_seed(self) -> int:
        """The seed of the first repeat on a log. A study has a default seed of its own."""
        return int(self.seed or 0)

    @cached_property
    def metrics(self) -> list[TestSetMetric]:
        """The distinct metrics that `metric` names, or else the default ones."""
        metric_by_name = {metric.name: metric for metric in map(get_test_metric, self.metric)}
        return list(metric_by_name.values()) or [MAE, MSE]

    @property
    def search_metric(self) -> str | None:
        """The name of the metric that the search optimizes, or None if there is no search."""
        if not self.search:
            return None
        return self.metrics[0].name if self.metric else MSE.name

    def _check_numbers(self) -> None:
        for name, value in ("seed", self.seed), ("seeds", self.seeds):
            if value is not None and not (isinstance(value, Integral) and value >= 0):
                raise InputError(t"{Parameter(name)} must be a non-negative integer, not {value!r}")
        check_limit("seeds", self.seed_count, MAX_SEED_COUNT)
        for name in "threshold", "sample_share", "validation_share":
            number = getattr(self, name)
            if not isinstance(number, Real | None):
                raise InputError(t"{Parameter(name)} must be a number, not {number!r}")

    def _check_validation_share(self) -> None:
        if self.validation_share is None:
            return
        if self.test is None:
            raise InputError(
                t"{Parameter('validation_share')} needs {Parameter('test')}, from which the "
                t"validation ratings are drawn"
            )
        if not self.search:
            raise InputError(
                t"{Parameter('validation_share')} is for the search of the settings, so it cannot "
                t"be combined with {Parameter('search', False)}"
            )

    def _reject_experiment_keys(self) -> None:
        """Reject the arguments that describe data or rows, which an experiment's file does."""
        if self.save_predictions is not None or self.save_held_out is not None:
            raise InputError(
                t"{Parameter('experiment')} saves no model. Train one data set with "
                t"{Parameter('save_predictions')} or {Parameter('save_held_out')}."
            )
        optional_names = ["log", *_LOG_ONLY_PARAMETERS, "threshold", "study"]
        names = [name for name in optional_names if getattr(self, name) is not None]
        collection_names = ["models", "overrides", "vary", "published"]
        names += [name for name in collection_names if getattr(self, name)]
        names += [
            field.name
            for field in msgspec.structs.fields(ReadOptions)
            if getattr(self.read_options, field.name) != field.default
        ]
        if names:
            raise InputError(
                t"with {Parameter('experiment')}, give {names[0]} as a key of that file"
            )

    def _check_data_source(self) -> None:
        if self.log is None:
            for name in _LOG_ONLY_PARAMETERS:
                if getattr(self, name) is not None:
                    raise InputError(
                        t"{Parameter(name)} needs a log: a study has its own propensities and "
                        t"test ratings"
                    )
        elif self.study is not None or self.overrides:
            study_parameter = Parameter("overrides" if self.study is None else "study")
            raise InputError(
                t"give a log or {study_parameter}, not both. To set a model's setting, use "
                t"{Parameter('fixed')}."
            )

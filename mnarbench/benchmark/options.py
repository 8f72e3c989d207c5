"""The options of `estimate` and `sweep`, and those that select a run."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnarbench._utils.arguments import ProgressCallback, StrPath
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.estimator_specs import EstimatorSpec

DEFAULT_TRIALS = 1000

type EstimatorSpecs = Sequence[EstimatorSpec] | Mapping[str, EstimatorSpec]


@dataclass(frozen=True)
class RunSelector:
    """The arguments that identify a run. `mnarbench.estimate` documents them."""

    study: StrPath | None
    overrides: Mapping[str, Any] | None
    seed: int | None
    results: StrPath | None

    @property
    def results_directory(self) -> Path | None:
        """The directory that holds the runs, or None if nothing is stored."""
        return None if self.results is None else Path(self.results)

    @property
    def selects_latest(self) -> bool:
        """Whether the arguments name no study, so that the latest stored run is meant."""
        return self.study is None and not self.overrides and self.seed is None


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """What to compute in a run, and where. `mnarbench.estimate` documents each field."""

    scenarios: list[str]
    estimators: EstimatorSpecs
    losses: list[str]
    trials: int | None
    vary: Mapping[str, Iterable[Any]] | None
    jobs: int | None
    scheduler: str | None
    resume: bool
    progress: ProgressCallback | None

    def __post_init__(self) -> None:
        for name in "jobs", "trials":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, require_integer(name, value))


def require_integer(name: str, value: int) -> int:
    """`value`, the argument `name`, as a Python integer. Raises `InputError` for another type."""
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(t"{Parameter(name)} must be a whole number, not {value!r}") from None

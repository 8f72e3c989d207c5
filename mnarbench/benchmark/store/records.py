"""The records of a run. The structs among them are the stored format of docs/runs.md."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.theory import Theory
from mnarbench.study.schema import Study


class SeriesKey(NamedTuple):
    """The unique key of a series of trials."""

    point: str  # the settings of a sweep point, in one canonical spelling
    scenario: str
    loss: str
    estimator: str
    fingerprint: str

    @property
    def block(self) -> tuple[str, str, str]:
        """What the series that share their masks and their truth have in common."""
        return self.point, self.scenario, self.loss

    @property
    def unversioned(self) -> SeriesKey:
        """What the series of all versions of an estimator have in common."""
        return self._replace(fingerprint="")


def encode_point(settings: Mapping[str, Any]) -> str:
    """The canonical spelling of a sweep point's settings."""
    return json.dumps(settings, sort_keys=True)


class SeriesMetadata(msgspec.Struct, frozen=True):
    """What a series of trials is, and what is known of it without any trial."""

    settings: dict[str, Any]
    scenario: str
    loss: str
    estimator: str
    fingerprint: str  # as in `EstimatorVersion`
    oracle: bool
    truth: float
    expected: float | None  # the large-sample value
    theory: Theory | None  # where the tail bounds apply
    binds: bool | None  # whether its cap or threshold changed a weight; None if it has none
    models: dict[str, str] = {}  # as in `EstimatorVersion`

    @property
    def key(self) -> SeriesKey:
        point = encode_point(self.settings)
        return SeriesKey(point, self.scenario, self.loss, self.estimator, self.fingerprint)

    def has_same_truth(self, other: SeriesMetadata) -> bool:
        """Whether `other`, of the same block, has this truth. If not, an input has changed."""
        return math.isclose(self.truth, other.truth, rel_tol=1e-10, abs_tol=1e-14)


class TrialChunk(NamedTuple):
    """Consecutive trials of one series. NaN marks an undefined estimate."""

    metadata: SeriesMetadata
    start: int
    estimate: Array
    margins: Array  # two rows: estimate − low and high − estimate; NaN without an interval
    held: Array | None  # the estimate with Ê and P̂ held at their limits, if there is a theory
    versions: Mapping[str, str] = frozendict()  # of the software that stored it

    @property
    def stop(self) -> int:
        return self.start + len(self.estimate)


class EstimatorVersion(msgspec.Struct, frozen=True):
    """Which estimator makes a series of trials, and from what."""

    origin: str = ""  # where the user's functions that it names are defined
    # Trials are pooled only if this is equal. With a user's function it is new in each command.
    fingerprint: str = ""
    estimator_signature: str = msgspec.field(default="", name="own")  # of it and its own models
    signature: str = ""  # of the user's source files, parameters and data, beyond the settings
    calls_user_code: bool = False
    resumed: dict[str, dict[str, str]] = {}  # an earlier fingerprint, by loss and scenario
    models: dict[str, str] = {}  # the labels of its own models, by stage

    def get_fingerprint(self, loss: str, scenario: str) -> str:
        """The fingerprint of the series of `loss` and `scenario`."""
        return self.resumed.get(loss, {}).get(scenario, self.fingerprint)


class Point(msgspec.Struct, frozen=True):
    """What a command requested at one point of a sweep."""

    settings: dict[str, Any]
    scenarios: list[str]
    losses: list[str]
    estimators: dict[str, EstimatorVersion]

    def list_keys(self) -> list[SeriesKey]:
        """The key of every series that is requested at this point."""
        point = encode_point(self.settings)
        return [
            SeriesKey(point, scenario, loss, name, version.get_fingerprint(loss, scenario))
            for loss in self.losses
            for scenario in self.scenarios
            for name, version in self.estimators.items()
        ]


class Request(msgspec.Struct, frozen=True):
    """What one command requested."""

    vary: dict[str, list[Any]]
    points: list[Point]
    trials: int
    # Above that of every request that the run held when this one was stored.
    sequence: int = msgspec.field(default=0, name="time")
    # For each estimator version's fingerprint, the digest of each file that the command read.
    inputs: dict[str, dict[str, str]] = {}

    def list_series(self) -> list[RequestedSeries]:
        """Every series that it requests."""
        return [
            RequestedSeries(key, point.estimators[key.estimator], self)
            for point in self.points
            for key in point.list_keys()
        ]


class RequestedSeries(NamedTuple):
    """A series, with its estimator's version and a request that asked for it."""

    key: SeriesKey
    version: EstimatorVersion
    request: Request

    @property
    def input_digests(self) -> dict[str, str]:
        """The digest of each file that the request's command read for this series, by path."""
        return self.request.inputs.get(self.version.fingerprint, {})


@dataclass
class Series:
    """All stored trials of one estimator on one scenario.

    Entry t of an array is trial t. Each access makes a new array, which the caller may change.
    """

    chunks: list[TrialChunk] = field(default_factory=list)

    @property
    def metadata(self) -> SeriesMetadata:
        return self.chunks[0].metadata

    @cached_property
    def key(self) -> SeriesKey:
        return self.metadata.key

    @property
    def binds(self) -> bool | None:
        if self.metadata.binds is None:
            return None
        return any(chunk.metadata.binds for chunk in self.chunks)

    @cached_property
    def stored_mask(self) -> Array:
        """For each trial, whether it is stored. An unfinished run can have gaps."""
        stored = np.zeros(max(chunk.stop for chunk in self.chunks), bool)
        for chunk in self.chunks:
            stored[chunk.start : chunk.stop] = True
        return stored

    @cached_property
    def trial_count(self) -> int:
        return int(np.count_nonzero(self.stored_mask))

    @property
    def estimate(self) -> Array:
        return self._concatenate_column("estimate")

    @property
    def margins(self) -> Array:
        """Two rows: how far each interval extends below its estimate, and how far above."""
        return self._concatenate_column("margins", (2,))

    @property
    def interval(self) -> tuple[Array, Array]:
        """The lower and the upper bounds of the intervals."""
        estimate = self.estimate
        lower_margin, upper_margin = self.margins
        return estimate - lower_margin, estimate + upper_margin

    @property
    def held(self) -> Array:
        return self._concatenate_column("held")

    def _concatenate_column(self, column: str, trial_shape: tuple[int, ...] = ()) -> Array:
        values = np.empty((*trial_shape, len(self.stored_mask)))
        if self.trial_count < len(self.stored_mask):
            values[:] = np.nan
        for chunk in self.chunks:
            values[..., chunk.start : chunk.stop] = getattr(chunk, column)
        return values

    def find_missing_trials(self, trials: int) -> list[range]:
        """The gaps among the first `trials` trials."""
        gaps = []
        covered_stop = 0
        for start, stop in sorted((chunk.start, chunk.stop) for chunk in self.chunks):
            gaps.append(range(covered_stop, min(start, trials)))
            covered_stop = max(covered_stop, stop)
        return [gap for gap in [*gaps, range(covered_stop, trials)] if gap]


@dataclass
class RunData:
    """The part of a run that a report shows: the plain study, or one sweep."""

    study: Study
    overrides: Mapping[str, Any]
    provenance: dict[str, Any]
    vary: dict[str, list[Any]]
    series: list[Series]  # sorted by loss, point, scenario and estimator
    estimators: list[str]  # the study's, and then the others in the order they were added
    stored_count: int  # of the trials that were asked for, over all series
    requested_count: int
    input_paths: list[str]  # of all files that the run's commands read

    @property
    def scenarios(self) -> list[str]:
        """The names of the scenarios that have trials."""
        return list(dict.fromkeys(series.metadata.scenario for series in self.series))

    @property
    def oracles(self) -> set[str]:
        """The names of the estimators that are an oracle in some world."""
        return {series.metadata.estimator for series in self.series if series.metadata.oracle}

    def group_by_block(self) -> list[list[Series]]:
        """The series of each world and loss. Those in a block share their masks."""
        return [list(block) for _, block in groupby(self.series, attrgetter("key.block"))]

    def split_by_loss(self) -> list[RunData]:
        """A part of the run for each of its losses."""
        groups = groupby(self.series, attrgetter("key.loss"))
        return [replace(self, series=list(series)) for _, series in groups]

    def filter_series(self, predicate: Callable[[SeriesMetadata], object]) -> RunData:
        """The part of the run whose metadata satisfy `predicate`."""
        return replace(
            self, series=[series for series in self.series if predicate(series.metadata)]
        )

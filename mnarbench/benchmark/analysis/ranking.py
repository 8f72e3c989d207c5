"""The ranking of a sweep: each estimator's RMSE as a ratio to the lowest of each world.

A world is one sweep point and scenario. Here it counts once for each loss. Each group of
worlds has its own ranking.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.benchmark.analysis.measures import MIN_INTERVALS_FOR_COVERAGE
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.store.records import RunData, Series, SeriesMetadata
from mnarbench.study.overrides import get_dotted_value, get_world_group

# A lower RMSE counts as this fraction of the truth. Otherwise one exact estimator would make every
# other infinitely worse, and two exact ones would be ranked by their rounding errors.
MIN_RELATIVE_RMSE = 0.001
# An RMSE that exceeds the lowest by at most this factor also wins the world.
MAX_WINNING_RATIO = 1 + 1e-9
# No estimator works in a world whose lowest RMSE exceeds this fraction of the truth.
MAX_USEFUL_RMSE = 0.1


@dataclass(frozen=True)
class RankingRecord:
    """One estimator's results over the worlds of a group. A value is None if no world gave it."""

    estimator: str
    oracle: bool
    worlds: int  # the number of worlds in which it is ranked
    mean_ratio: float | None = None  # the geometric mean of its RMSE over the world's lowest
    worst_ratio: float | None = None
    wins: int | None = None  # the number of worlds in which no RMSE is lower; None for an oracle
    coverage: float | None = None  # of its intervals in all worlds; None if they are too few
    intervals: float | None = None  # the fraction of its trials that have an interval
    worst_settings: dict[str, Any] | None = None  # the world of `worst_ratio`
    worst_scenario: str | None = None
    worst_loss: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class PointRatio:
    """An estimator's mean ratio at one sweep point, over its scenarios and losses."""

    settings: dict[str, Any]
    estimator: str
    oracle: bool
    mean_ratio: float | None
    # The geometric mean of the worlds' lowest RMSE, as a fraction of the truth.
    best_rmse: float
    group: str | None


class _MeasureMatrices:
    """Measures as matrices of `blocks` × `estimators`, with NaN where an estimator is not ranked.

    Attributes:
        lowest_rmse: For each block, the lowest RMSE apart from the oracles', or infinity.
    """

    def __init__(self, blocks: list[list[Series]], estimators: list[str]) -> None:
        shape = len(blocks), len(estimators)
        self.rmse = np.full(shape, np.nan)
        self.coverage = np.full(shape, np.nan)
        self.interval_fraction = np.full(shape, np.nan)
        self.interval_count = np.zeros(shape, int)
        self.lowest_rmse = np.full(len(blocks), np.inf)
        for row, block in enumerate(blocks):
            for series in block:
                column = estimators.index(series.metadata.estimator)
                self._set_entry(row, column, Performance(series))

    def _set_entry(self, row: int, column: int, performance: Performance) -> None:
        truth = performance.metadata.truth
        if not truth or not performance.is_mostly_defined or performance.rmse.value is None:
            return
        rmse = max(performance.rmse.value, MIN_RELATIVE_RMSE * abs(truth))
        self.rmse[row, column] = rmse
        self.coverage[row, column] = performance.coverage.value
        self.interval_fraction[row, column] = performance.interval_fraction
        self.interval_count[row, column] = performance.interval_count
        if not performance.metadata.oracle:
            self.lowest_rmse[row] = min(self.lowest_rmse[row], rmse)


class SweepRanking:
    """The ranking of the estimators over all worlds of `run`, which form `group`.

    Attributes:
        worlds: The metadata of one series of each world that has a best estimator and a truth
            other than 0.
        excluded_world_count: The number of the other worlds.
        best_rmse: For each of `worlds`, the lowest RMSE as a fraction of the truth.
        records: One for each estimator, from the lowest mean ratio to the highest.
        ratios: A matrix of `worlds` × `records`, with NaN where an estimator is not ranked.
    """

    def __init__(self, run: RunData, group: str | None = None) -> None:
        self.run = run
        self.group = group
        estimators = list(dict.fromkeys(series.metadata.estimator for series in run.series))
        blocks = run.group_by_block()
        matrices = _MeasureMatrices(blocks, estimators)
        ranked_rows = np.flatnonzero(np.isfinite(matrices.lowest_rmse))
        self.worlds: list[SeriesMetadata] = [blocks[row][0].metadata for row in ranked_rows]
        self.excluded_world_count = len(blocks) - len(ranked_rows)
        with np.errstate(over="ignore"):
            ratios = matrices.rmse[ranked_rows] / matrices.lowest_rmse[ranked_rows, None]
            truths = np.abs([world.truth for world in self.worlds])
            self.best_rmse: Array = matrices.lowest_rmse[ranked_rows] / truths

        oracles = run.oracles
        records = [
            self._build_record(
                estimator,
                is_oracle=estimator in oracles,
                ratios=ratios[:, column],
                coverages=matrices.coverage[ranked_rows, column],
                interval_fractions=matrices.interval_fraction[ranked_rows, column],
                interval_count=matrices.interval_count[ranked_rows, column].sum(),
            )
            for column, estimator in enumerate(estimators)
        ]
        # NaN sorts last, so the estimators that are ranked nowhere do too.
        order = np.argsort([record.mean_ratio or np.nan for record in records], kind="stable")
        self.records = [records[column] for column in order]
        self.ratios: Array = ratios[:, order]

    def compute_point_ratios(self) -> list[list[PointRatio]]:
        """Return for each sweep point the mean ratio of each estimator, in `records` order."""
        return [self._average_point_rows(rows) for rows in self.list_point_rows()]

    def list_point_rows(self) -> list[list[int]]:
        """Return for each sweep point its indices into `worlds`."""
        rows_by_point: dict[str, list[int]] = defaultdict(list)
        for row, world in enumerate(self.worlds):
            rows_by_point[world.key.point].append(row)
        return list(rows_by_point.values())

    def _average_point_rows(self, rows: list[int]) -> list[PointRatio]:
        settings = self.worlds[rows[0]].settings
        best_rmse = geometric_mean(self.best_rmse[rows])
        return [
            PointRatio(
                settings,
                record.estimator,
                record.oracle,
                _compute_geometric_mean(ratios),
                best_rmse,
                self.group,
            )
            for record, ratios in zip(self.records, self.ratios[rows].T, strict=True)
        ]

    def _build_record(
        self,
        estimator: str,
        is_oracle: bool,
        ratios: Array,
        coverages: Array,
        interval_fractions: Array,
        interval_count: int,
    ) -> RankingRecord:
        """Summarize one estimator. Each array has an entry for each of `worlds`."""
        is_ranked = ~np.isnan(ratios)
        if not is_ranked.any():
            return RankingRecord(estimator, is_oracle, worlds=0, group=self.group)
        worst_world = self.worlds[np.nanargmax(ratios)]
        win_count = int(np.count_nonzero(ratios <= MAX_WINNING_RATIO))
        coverage = None
        if interval_count >= MIN_INTERVALS_FOR_COVERAGE:
            # With equal weights, a world with a single interval would add a coverage of 0 or 1.
            has_intervals = interval_fractions > 0
            coverage = fmean(coverages[has_intervals], interval_fractions[has_intervals])
        return RankingRecord(
            estimator,
            is_oracle,
            worlds=int(is_ranked.sum()),
            mean_ratio=_compute_geometric_mean(ratios),
            worst_ratio=float(np.nanmax(ratios)),
            wins=None if is_oracle else win_count,
            coverage=coverage,
            intervals=fmean(interval_fractions[is_ranked]),
            worst_settings=worst_world.settings,
            worst_scenario=worst_world.scenario,
            worst_loss=worst_world.loss,
            group=self.group,
        )


def rank_groups(run: RunData) -> list[SweepRanking]:
    """Return a ranking for each group of the worlds of `run`, in the order of the sweep."""
    series_by_group: dict[str | None, list[Series]] = defaultdict(list)
    for block in run.group_by_block():
        series_by_group[_get_point_group(run, block[0].metadata.settings)] += block
    return [
        SweepRanking(replace(run, series=series), group)
        for group, series in series_by_group.items()
    ]


def _get_point_group(run: RunData, settings: dict[str, Any]) -> str | None:
    """Return the value of the key `group` at the sweep point of `run` with `settings`."""
    group: str | None = get_dotted_value(settings, "group")
    if group:
        return group
    study = run.study
    if get_dotted_value(run.overrides, "group"):  # An override applies after the world's keys.
        return study.group
    world_overrides = (study.worlds or {}).get(get_dotted_value(settings, "world"), {})
    return get_world_group(world_overrides, study.group, study.groups or ())


def _compute_geometric_mean(ratios: Array) -> float | None:
    """Return the geometric mean of the `ratios` that are not NaN.

    Unlike with the arithmetic mean, the order of two estimators does not depend on the others.
    """
    defined_ratios = ratios[~np.isnan(ratios)]
    if len(defined_ratios) == 0:
        return None
    return float(np.exp(np.log(defined_ratios).mean()))

"""The part of a sweep that one figure shows: one scenario along one or two keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.axis import Axis

from mnarbench._utils.config import to_json_compatible
from mnarbench.benchmark.analysis.measures import Measure
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.report.labels import describe_run, format_estimator_labels
from mnarbench.benchmark.report.point_labels import PointFormatter, format_key_label
from mnarbench.benchmark.store.records import RunData
from mnarbench.study.overrides import get_dotted_value


class SweepAxis:
    """One key of a sweep, as an axis of a figure.

    Attributes:
        key: The dotted key.
        title: The label of the axis.
        values: The values of the key: sorted if all are numbers, otherwise in the user's order.
        tick_labels: The text of each of `values`.
    """

    def __init__(self, key: str, values: list[Any], formatter: PointFormatter) -> None:
        self.key = key
        self.title = format_key_label(key)
        self.values = sorted(values) if are_numbers(values) else values
        self.tick_labels = [formatter.format_value(key, value) for value in self.values]
        # A value can be a list or a dictionary, which is not hashable.
        self._indices = {repr(value): index for index, value in enumerate(self.values)}

    def __len__(self) -> int:
        return len(self.values)

    def get_index(self, performance: Performance) -> int:
        """Return the index in `values` of the sweep point of `performance`."""
        return self._indices[repr(performance.metadata.settings[self.key])]

    def set_ticks(self, axis: Axis, max_tick_count: int) -> None:
        """Label the indices on `axis`, skipping evenly to leave at most `max_tick_count` ticks."""
        step = math.ceil(len(self) / max_tick_count)
        axis.set_ticks(range(0, len(self), step), self.tick_labels[::step])


@dataclass(frozen=True)
class SweepSlice:
    """The points of one scenario and loss along some keys, with the other keys fixed.

    Attributes:
        axes: The keys that vary.
        worlds: For each point, the performance of each estimator.
        estimator_labels: The label of each estimator, by its name.
        file_suffix: The end of the names of its figures' files.
        description: The scenario, the fixed keys and the run, for titles and captions.
    """

    axes: list[SweepAxis]
    worlds: list[list[Performance]]
    estimator_labels: dict[str, str]
    file_suffix: str
    description: str

    @property
    def performances(self) -> list[Performance]:
        """Those of all worlds, in one list."""
        return [performance for world in self.worlds for performance in world]

    def build_records(self, measure: Measure) -> list[dict[str, Any]]:
        """Return `measure` of each estimator at each point, for the CSV file of a figure."""
        records = []
        for performance in self.performances:
            value, mcse = measure.get_measurement(performance)
            record = {
                "settings": performance.metadata.settings,
                "estimator": performance.metadata.estimator,
                "oracle": performance.metadata.oracle,
                measure.attribute: value,
                "mcse": mcse,
            }
            records.append(record)
        return records


def slice_sweep(run: RunData, keys: Sequence[str]) -> SweepSlice | None:
    """Return the slice of a sweep along `keys`, or None if it has no trials.

    Args:
        run: The trials of one scenario and loss.
        keys: The keys that vary. Each other key is fixed at its value nearest to the study's.
    """
    study_settings = to_json_compatible(run.study)
    fixed_settings = {
        key: _find_nearest_value(values, get_dotted_value(study_settings, key))
        for key, values in run.vary.items()
        if key not in keys
    }
    slice_series = [
        series
        for series in run.series
        if fixed_settings.items() <= series.metadata.settings.items()
    ]
    if not slice_series:
        return None

    slice_run = replace(run, series=slice_series)
    metadata = slice_series[0].metadata
    formatter = PointFormatter(run.vary)
    world_label = ", ".join([metadata.scenario, *formatter.format_assignments(fixed_settings)])
    return SweepSlice(
        axes=[SweepAxis(key, run.vary[key], formatter) for key in keys],
        worlds=[list(map(Performance, block)) for block in slice_run.group_by_block()],
        estimator_labels=format_estimator_labels(slice_run),
        file_suffix=f"{metadata.scenario}-{metadata.loss}",
        description=f"{world_label} ({describe_run(slice_run)})",
    )


def are_numbers(values: Sequence[object]) -> bool:
    """Whether all `values` are integers or floats. Booleans are not."""
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _find_nearest_value(values: list[Any], target: Any) -> Any:
    """Return the entry of `values` nearest to `target`, or the first if distance is undefined."""
    if are_numbers([target, *values]):
        distances = [abs(value - target) for value in values]
        return values[distances.index(min(distances))]
    if target in values:
        return target
    return values[0]

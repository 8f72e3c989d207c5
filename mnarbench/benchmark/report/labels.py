"""Labels for a run, its estimators and its worlds, in tables and figures."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from mnarbench._utils.config import parse_tagged_config, to_json_compatible
from mnarbench.benchmark.analysis.measures import Measure
from mnarbench.benchmark.analysis.series_record import SeriesRecord
from mnarbench.benchmark.report.point_labels import PointFormatter
from mnarbench.benchmark.store.records import RunData
from mnarbench.errors import format_count
from mnarbench.estimation.model_specs import (
    KINDS_BY_STAGE,
    describe_model,
    describe_own_models,
    format_model_labels,
)
from mnarbench.metrics.registry import get_metric
from mnarbench.reporting.document import (
    Cell,
    capitalize_first,
    format_estimator_name,
    format_setting,
)
from mnarbench.study.overrides import (
    apply_world,
    get_dotted_value,
    override_table,
    split_dotted_key,
)
from mnarbench.study.schema import CLASSES_BY_SECTION, DEFAULT_KINDS

_VARIED_MODEL = "as the sweep sets it"


def describe_run(run: RunData) -> str:
    """Return the study, overrides, losses, number of trials and seed of `run`, for a caption."""
    study = run.study.name
    if run.overrides:
        overrides = [f"{key}={format_setting(value)}" for key, value in run.overrides.items()]
        study += f" with {', '.join(overrides)}"

    loss_names = dict.fromkeys(series.metadata.loss for series in run.series)
    losses = " and ".join(get_metric(name).title for name in loss_names)

    trial_counts = {series.trial_count for series in run.series}
    trials = format_count(max(trial_counts), "trial")
    if len(trial_counts) > 1:
        trials = f"{min(trial_counts):,} to {trials}"

    parts = [study, losses, trials]
    if "seed" not in run.vary:
        parts.append(f"seed {run.study.seed}")
    return "; ".join([", ".join(parts), *_describe_models(run)])


def collect_model_labels(run: RunData) -> dict[str, dict[str, str]]:
    """Return for each estimator of `run` that has models of its own their labels, by stage."""
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for series in run.series:
        for stage, label in series.metadata.models.items():
            labels_by_stage = labels[series.metadata.estimator]
            if labels_by_stage.setdefault(stage, label) != label:
                labels_by_stage[stage] = _VARIED_MODEL
    return dict(labels)


def _describe_models(run: RunData) -> list[str]:
    """Return clauses that name the models, if some estimator of `run` has its own."""
    labels = collect_model_labels(run)
    if not labels:
        return []

    defaults = {stage: _describe_default_model(run, stage) for stage in KINDS_BY_STAGE}
    return [f"by default {format_model_labels(defaults)}", *describe_own_models(labels)]


def _describe_default_model(run: RunData, stage: str) -> str:
    """Return the label of the model of `stage`, if all sweep points of `run` have the same."""
    if any(split_dotted_key(key)[0] == stage for key in run.vary):
        return _VARIED_MODEL
    if "world" not in run.vary:
        return describe_model(getattr(run.study, stage))

    table = to_json_compatible(run.study)
    stage_overrides = {
        key: get_dotted_value(table, key)
        for key in run.overrides
        if split_dotted_key(key)[0] == stage
    }
    labels = set()
    for world_name in {series.metadata.settings["world"] for series in run.series}:
        stage_table = override_table(apply_world(table, world_name), stage_overrides)[stage]
        model = parse_tagged_config(
            CLASSES_BY_SECTION[stage], stage_table, stage, DEFAULT_KINDS[stage]
        )
        labels.add(describe_model(to_json_compatible(model)))
    return labels.pop() if len(labels) == 1 else _VARIED_MODEL


def format_estimator_labels(run: RunData) -> dict[str, str]:
    """Map the name of each estimator that has trials in `run` to its label."""
    names_with_trials = {series.metadata.estimator for series in run.series}
    oracles = run.oracles
    return {
        name: format_estimator_name(name, name in oracles)
        for name in run.estimators
        if name in names_with_trials
    }


def format_measure_title(measure: Measure, unsigned: bool) -> str:
    """Return the capitalized title of `measure`, or if `unsigned` that of its absolute value."""
    if unsigned and measure.attribute == "bias":
        return "|Bias|"
    return capitalize_first(measure.title)


class SeriesFormatter:
    """Formats what identifies a series or a world of `run`.

    Attributes:
        header: The column headings of `format_key_cells`.
    """

    def __init__(self, run: RunData) -> None:
        self._point_formatter = PointFormatter(run.vary)
        self._has_several_losses = len({series.metadata.loss for series in run.series}) > 1
        self.header = [*self._point_formatter.header, "Scenario", "Estimator"]

    def format_key_cells(self, record: SeriesRecord) -> list[Cell]:
        """Return the sweep point, scenario and estimator of `record`, as the start of a row."""
        return [
            *self._point_formatter.format_cells(record.settings),
            record.scenario,
            format_estimator_name(record.estimator, record.oracle),
        ]

    def format_world_label(self, settings: Mapping[str, Any], scenario: str, loss: str) -> str:
        """Return the label of a world. Its `loss` is named only if the run has several."""
        parts = [scenario]
        if settings:
            parts.insert(0, self._point_formatter.format_label(settings))
        if self._has_several_losses and "loss" not in settings:
            parts.append(get_metric(loss).title)
        return ", ".join(parts)

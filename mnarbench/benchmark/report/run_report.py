"""The report of a run: which sections and figures it has in each format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from mnarbench._utils.config import to_json_compatible
from mnarbench.benchmark.report.labels import collect_model_labels
from mnarbench.benchmark.report.options import DEFAULT_ETA, ReportOptions
from mnarbench.benchmark.report.sections.registry import get_section
from mnarbench.benchmark.store.records import RunData
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.metrics.ranking import is_pooled_recall
from mnarbench.metrics.registry import get_metric
from mnarbench.reporting.base import ReportContent
from mnarbench.reporting.document import Table
lazy from mnarbench.benchmark.report.figures.charts import iter_run_charts
lazy from mnarbench.benchmark.report.per_trial import render_trials
lazy from mnarbench.reporting.plotting import Chart, assign_marker_styles


class RunReport:
    """The report of `run` with `options`, independent of the output format."""

    def __init__(self, run: RunData, options: ReportOptions) -> None:
        # Marker styles are assigned to all estimators, so that omitting one changes no other's.
        self._all_estimators = run.estimators
        estimators = [resolve_stored_name(run, "estimator", name) for name in options.estimators]
        if options.baseline:
            baseline = resolve_stored_name(run, "estimator", options.baseline)
            options = replace(options, baseline=baseline)
            if estimators:
                estimators.append(baseline)
        if estimators:
            run = _select_estimators(run, estimators)
        self._run = run
        self._options = options
        self._check_sections_available()

    def build_content(self) -> ReportContent:
        """Return the parts from which every format is rendered."""
        return ReportContent(
            self._run.study.name,
            self._iter_tables,
            self._iter_charts,
            self._compute_csv_records,
            self._build_json_document,
            self._run.input_paths,
            self._build_run_metadata(),
        )

    def compute_records(self, section_name: str) -> Iterable[Any]:
        """Return the records of the section `section_name`."""
        return get_section(section_name).compute_records(self._run, self._options)

    def render_trials(self, format: str, has_intervals: bool) -> Iterator[str]:
        """Return each trial's estimate, and its interval if `has_intervals`, in `format`."""
        return render_trials(self._run, format, self._build_run_metadata(), has_intervals)

    def get_main_sections(self) -> list[str]:
        """Return the sections that `estimate` and `sweep` print."""
        if self._has_ranking():
            return ["summary"]
        if self._has_selection():
            return ["estimates", "selection"]
        return ["estimates"]

    def _has_ranking(self) -> bool:
        """Whether the run is a sweep of two or more estimators that can be ranked."""
        ranked_estimators = {
            series.metadata.estimator
            for series in self._run.series
            if series.metadata.truth and not series.metadata.oracle
        }
        return bool(self._run.vary) and len(ranked_estimators) > 1

    def _has_selection(self) -> bool:
        return self._run.study.shared_masks and any(self.compute_records("selection"))

    def _check_sections_available(self) -> None:
        """Raise `InputError` if the run has no data for the requested sections."""
        requested = set(self._options.sections)
        if "selection" in requested and not self._has_selection():
            raise InputError(
                t"model selection needs two or more scenarios on the same masks, not counting "
                t"those with `versus`. Run the trials with "
                t"{Parameter('overrides', True, key='shared_masks')}, "
                t"or with {Parameter('study', 'selection')}."
            )
        requests_only_theory = bool(requested) and requested <= {"theory", "bounds"}
        if requests_only_theory and not any(self.compute_records("theory")):
            raise InputError(self._explain_missing_theory())

    def _explain_missing_theory(self) -> str:
        run = self._run
        if run.study.observation.positives_only:
            return (
                "the theory and the bounds do not cover a log of clicks alone, and this study has "
                "observation.positives_only."
            )
        if all(is_pooled_recall(get_metric(series.metadata.loss)) for series in run.series):
            return "the theory and the bounds need a mean over cells, and recall is a ratio."
        return (
            "the theory needs IPS or DR and their large-sample limit. There is none with your "
            "own functions, with propensities or an imputation fitted to users and items, "
            "with cells of propensity 0, for a scenario with `versus`, or for RMSE."
        )

    def _get_default_sections(self) -> list[str]:
        options = self._options
        has_estimates_option = options.measure or options.unsigned or options.transpose is not None
        if self._has_ranking() and not has_estimates_option:
            sections = ["summary"]
        elif self._run.vary or options.measure or options.baseline:
            sections = ["estimates", "selection"]
        else:
            sections = ["estimates", "selection", "bounds", "theory"]
        if options.eta != DEFAULT_ETA:
            sections.append("bounds")
        return sections

    def _iter_tables(self) -> Iterator[Table]:
        sections = self._options.sections or self._get_default_sections()
        for name in self._options.add_implied_sections(sections):
            yield from get_section(name).build_tables(self._run, self._options)

    def _iter_charts(self) -> Iterable[Chart]:
        styles = assign_marker_styles(self._all_estimators)
        return iter_run_charts(self._run, self._options, styles)

    def _compute_csv_records(self) -> Iterable[Any]:
        sections = self._options.add_implied_sections(self._options.sections) or ["estimates"]
        if len(sections) > 1:
            raise InputError(
                t"{Parameter('format', 'csv')} holds one table, so give one section, "
                t"not {len(sections)}: {', '.join(sections)}"
            )
        return self.compute_records(sections[0])

    def _build_json_document(self) -> dict[str, Any]:
        sections = ["estimates", "bounds", "theory", "selection", *self._options.sections]
        if self._run.vary:
            sections.insert(0, "summary")
        document: dict[str, Any] = {"run": self._build_run_metadata()}
        for name in self._options.add_implied_sections(sections):
            document[name] = self.compute_records(name)
        return document

    def _build_run_metadata(self) -> dict[str, Any]:
        """Return the value of the JSON key "run", which the HTML page also lists."""
        run = self._run
        settings = to_json_compatible(run.study)
        del settings["published"]
        return run.provenance | {
            "study": run.study.name,
            "seed": run.study.seed,
            "overrides": run.overrides,
            "vary": run.vary,
            "estimator_models": collect_model_labels(run),
            "complete": run.stored_count == run.requested_count,
            "estimates_stored": run.stored_count,
            "estimates_wanted": run.requested_count,
            "settings": settings,
        }


def resolve_stored_name(run: RunData, field: str, name: str) -> str:
    """Return the spelling that `run` stores for `name`, ignoring letter case.

    Args:
        run: The trials.
        field: What `name` refers to: "scenario", "estimator" or "loss".
        name: The name as the user typed it.
    """
    stored_names = [getattr(series.metadata, field) for series in run.series]
    # Two of the user's names can differ only in case, so an exact match takes precedence.
    if name in stored_names:
        return name
    for stored_name in stored_names:
        # "DR(propensity=a,imputation=b)" is stored with a space after the comma.
        if name.endswith(")") and name.replace(" ", "") == stored_name.replace(" ", ""):
            return str(stored_name)
    return resolve_name(name, stored_names, field)


def _select_estimators(run: RunData, names: Sequence[str]) -> RunData:
    """Return the part of `run` with the estimators `names`, in the order of their first mention."""
    estimators = list(dict.fromkeys(names))
    selected_series = []
    for block in run.group_by_block():
        series_by_name = {series.metadata.estimator: series for series in block}
        selected_series += [series_by_name[name] for name in estimators if name in series_by_name]
    return replace(run, series=selected_series, estimators=estimators)

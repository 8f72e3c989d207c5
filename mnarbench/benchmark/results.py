"""The results of a run, as arrays, records, text and figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mnarbench._utils.arrays import Array
from mnarbench._utils.config import to_json_compatible
from mnarbench.benchmark.report.options import DEFAULT_ETA, ReportOptions
from mnarbench.benchmark.report.run_report import RunReport, resolve_stored_name
from mnarbench.benchmark.store.records import RunData, Series
from mnarbench.errors import InputError, Parameter
from mnarbench.reporting.base import Report, ReportContent
lazy from mnarbench.benchmark.analysis.bounds import BoundCheck, TheoryCheck
lazy from mnarbench.benchmark.analysis.differences import PairedComparison
lazy from mnarbench.benchmark.analysis.estimates import PerformanceRecord
lazy from mnarbench.benchmark.analysis.published import PublishedComparison
lazy from mnarbench.benchmark.analysis.ranking import RankingRecord
lazy from mnarbench.benchmark.analysis.selection import SelectionRecord


class Results(Report):
    """The trials of a run or a sweep. It is false if there are none.

    Attributes:
        study: The settings.
        failures: For each of the user's estimators that failed, the reason.
    """

    def __init__(self, run: RunData, failures: Mapping[str, str] | None = None) -> None:
        self._run = run
        self.study = run.study
        self.failures = dict(failures or {})

    def __bool__(self) -> bool:
        return bool(self._run.series)

    def __repr__(self) -> str:
        if not self:
            return "No trials."
        return self.report(sections=self.get_main_sections())

    def trials(
        self,
        scenario: str,
        estimator: str,
        loss: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Array:
        """Return the estimate of each trial, with NaN where there is none.

        Args:
            scenario: The name of a scenario.
            estimator: The name of an estimator.
            loss: The name of a loss. It is required if the run has several.
            settings: In a sweep, the keys and values of one point.
        """
        return self._find_series(scenario, estimator, loss, settings).estimate

    def intervals(
        self,
        scenario: str,
        estimator: str,
        loss: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> tuple[Array, Array]:
        """Return the lower and the upper bound of each trial's 95% interval, or NaN.

        Args:
            scenario, estimator, loss, settings: As for `trials`.
        """
        return self._find_series(scenario, estimator, loss, settings).interval

    def _find_series(
        self, scenario: str, estimator: str, loss: str | None, settings: Mapping[str, Any] | None
    ) -> Series:
        matches = self._run
        for field, name in {"scenario": scenario, "estimator": estimator, "loss": loss}.items():
            if name is not None:
                matches = _filter_by_name(matches, field, name)
        point = to_json_compatible(settings or {})
        matching_series = [
            series for series in matches.series if point.items() <= series.metadata.settings.items()
        ]
        if len(matching_series) != 1:
            raise InputError(
                t"{len(matching_series)} series match the scenario '{scenario}' and the estimator "
                t"'{estimator}'. Select one with {Parameter('loss')}, and in a sweep with the "
                t"{Parameter('settings')} of a point."
            )
        return matching_series[0]

    def estimates(self) -> list[PerformanceRecord]:
        """Return all measures, in one record for each estimator in each world."""
        return self._compute_records("estimates", ReportOptions())

    def summary(self) -> list[RankingRecord]:
        """Return a record for each estimator, of its RMSE relative to the lowest of each world."""
        return self._compute_records("summary", ReportOptions())

    def differences(self, baseline: str, measure: str = "rmse") -> list[PairedComparison]:
        """Return the paired difference of each estimator from a baseline, in each world.

        Args:
            baseline: The name of the estimator to compare with.
            measure: bias, std, rmse, absolute-error or relative-error.
        """
        options = ReportOptions(sections=["differences"], measure=measure, baseline=baseline)
        return self._compute_records("differences", options)

    def bounds(self, eta: float = DEFAULT_ETA) -> list[BoundCheck]:
        """Return the checks of the tail bounds, each of which may fail with probability `eta`."""
        return self._compute_records("bounds", ReportOptions(eta=eta))

    def theory(self) -> list[TheoryCheck]:
        """Return the checks of the formulas for the bias and the variance."""
        return self._compute_records("theory", ReportOptions())

    def selection(self, eta: float = DEFAULT_ETA) -> list[SelectionRecord]:
        """Return how well each estimator selects the best scenario.

        The list is empty unless the study has `shared_masks`.

        Args:
            eta: The probability with which the generalization bound may fail.
        """
        return self._compute_records("selection", ReportOptions(eta=eta))

    def published(self) -> list[PublishedComparison]:
        """Return the published figures that the study cites, beside the measured values."""
        return self._compute_records("published", ReportOptions())

    def report(
        self,
        format: str = "table",
        *,
        sections: Sequence[str] = (),
        measure: str | None = None,
        unsigned: bool = False,
        eta: float = DEFAULT_ETA,
        estimators: Sequence[str] = (),
        baseline: str | None = None,
        transpose: bool | None = None,
    ) -> str:
        """Return the text of `mnarbench report`.

        Args:
            format: table, markdown, latex, csv, json or html.
            sections: Which of summary, points, estimates, differences, bounds, theory, selection
                and published to show. By default a sweep shows its summary.
            measure: bias, std, rmse, absolute-error, relative-error, coverage, width,
                relative-width or estimate. By default the bias ± the standard deviation.
            unsigned: Whether to show the absolute value of the bias.
            eta: The probability with which a tail bound may fail.
            estimators: The estimators to show, in this order. By default all.
            baseline: An estimator from which to give the paired difference of each other one.
            transpose: Whether estimators are rows. By default they are if there are many.
        """
        options = ReportOptions(
            sections=sections,
            measure=measure,
            unsigned=unsigned,
            eta=eta,
            estimators=estimators,
            baseline=baseline,
            transpose=transpose,
        )
        return self.build_content(options).render_text(format)

    def figures(
        self,
        folder: str | Path,
        measure: str | None = None,
        eta: float = DEFAULT_ETA,
        *,
        estimators: Sequence[str] = (),
        title: bool = True,
    ) -> list[Path]:
        """Write each figure as PNG and PDF, with its numbers as CSV.

        Args:
            folder: The output directory. It is created if it does not exist.
            measure: The measure to plot, as in `report`. By default the bias, or a sweep's RMSE.
            eta: The probability with which a tail bound may fail.
            estimators: The estimators to show, in this order. By default all.
            title: False omits the titles, for figures that will get a caption.

        Returns:
            The paths of the files.
        """
        options = ReportOptions(measure=measure, eta=eta, estimators=estimators)
        return self.build_content(options).save_figures(folder, title)

    def report_trials(
        self, format: str = "csv", *, estimators: Sequence[str] = (), intervals: bool = False
    ) -> Iterator[str]:
        """Return the estimate of every trial, as chunks of text.

        Args:
            format: table, markdown, latex, csv, json or html.
            estimators: The estimators to show, in this order. By default all.
            intervals: Whether to add `low` and `high`, the bounds of each trial's 95% interval.
        """
        run_report = RunReport(self._run, ReportOptions(estimators=estimators))
        return run_report.render_trials(format, intervals)

    def get_main_sections(self) -> list[str]:
        """Return the sections that `estimate` and `sweep` print."""
        return RunReport(self._run, ReportOptions()).get_main_sections()

    def build_content(self, options: ReportOptions) -> ReportContent:
        """Return the report with `options`, independent of the output format."""
        return RunReport(self._run, options).build_content()

    def _build_content(self) -> ReportContent:
        return self.build_content(ReportOptions())

    def _compute_records(self, section_name: str, options: ReportOptions) -> list[Any]:
        return list(RunReport(self._run, options).compute_records(section_name))


def _filter_by_name(run: RunData, field: str, name: str) -> RunData:
    """Return the part of `run` whose `field` is `name`, as `resolve_stored_name` resolves it."""
    stored_name = resolve_stored_name(run, field, name)
    matching_series = [
        series for series in run.series if getattr(series.metadata, field) == stored_name
    ]
    return replace(run, series=matching_series)

"""The options that select what the report of a run shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mnarbench._utils.arguments import to_name_list
from mnarbench.benchmark.analysis.measures import MEASURES, Measure
from mnarbench.benchmark.report.section_names import SECTIONS
from mnarbench.errors import InputError, Parameter, resolve_name

DEFAULT_ETA = 0.05


@dataclass
class ReportOptions:
    """The options of `Results.report`, which documents them.

    The constructor validates them, and gives the measure and the sections their canonical spelling.
    """

    sections: Sequence[str] = ()
    measure: str | None = None
    unsigned: bool = False
    eta: float = DEFAULT_ETA
    estimators: Sequence[str] = ()
    baseline: str | None = None
    transpose: bool | None = None

    def __post_init__(self) -> None:
        if not 0 < self.eta < 1:
            raise InputError(t"{Parameter('eta')} must be between 0 and 1, not {self.eta:g}")
        if self.measure:
            self.measure = resolve_name(self.measure, MEASURES, "measure")
        self.estimators = to_name_list(self.estimators)
        self.sections = [
            resolve_name(name, SECTIONS, "section") for name in to_name_list(self.sections)
        ]
        self._check_baseline()
        if self.sections:
            self._check_options_apply()

    @property
    def ranking_measure(self) -> Measure:
        """The measure by which estimators are ranked and compared."""
        return MEASURES[self.measure or "rmse"]

    def add_implied_sections(self, sections: Sequence[str]) -> list[str]:
        """Return `sections` without duplicates, and with "differences" if there is a baseline."""
        implied_sections = ["differences"] if self.baseline else []
        return list(dict.fromkeys([*sections, *implied_sections]))

    def _check_baseline(self) -> None:
        if "differences" in self.sections and not self.baseline:
            raise InputError(
                t"the section differences needs an estimator to compare with, "
                t"as in: {Parameter('baseline', 'SNIPS')}"
            )
        if self.baseline and not self.ranking_measure.is_ranked:
            ranked_measures = [name for name, measure in MEASURES.items() if measure.is_ranked]
            raise InputError(
                t"{Parameter('baseline')} cannot compare the measure {self.measure}. "
                t"It compares: {', '.join(ranked_measures)}."
            )

    def _check_options_apply(self) -> None:
        """Raise `InputError` for an option that none of the selected sections reads."""
        selected_sections = set(self.add_implied_sections(self.sections))
        for parameter, affected_sections in self._iter_affected_sections():
            if selected_sections.isdisjoint(affected_sections):
                raise InputError(
                    t"{parameter} has no effect on the section {', '.join(self.sections)}. "
                    t"It applies to: {', '.join(affected_sections)}."
                )

    def _iter_affected_sections(self) -> Iterator[tuple[Parameter, list[str]]]:
        """Yield each option that differs from its default, with the sections that it affects."""
        if self.measure == "rmse":
            yield Parameter("measure"), ["estimates", "differences", "summary", "points"]
        elif self.measure:
            yield Parameter("measure"), ["estimates", "differences"]
        if self.unsigned:
            yield Parameter("unsigned"), ["estimates", "differences"]
        if self.transpose is not None:
            yield Parameter("transpose", self.transpose), ["estimates", "points"]
        if self.eta != DEFAULT_ETA:
            yield Parameter("eta"), ["bounds", "selection"]

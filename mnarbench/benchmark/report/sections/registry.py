"""The table of sections. A section's module is imported only when the section is used."""

from collections.abc import Iterable
from typing import Any, Protocol

from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import Table
lazy from mnarbench.benchmark.report.sections import (
    bounds,
    differences,
    estimates,
    points,
    published,
    selection,
    summary,
    theory,
)


class ReportSection(Protocol):
    """The two functions that the module of each section defines."""

    def compute_records(self, run: RunData, options: ReportOptions) -> Iterable[Any]:
        """Return the dataclasses for CSV, JSON and Python. Long sequences are computed lazily."""

    def build_tables(self, run: RunData, options: ReportOptions) -> Iterable[Table]:
        """Return the tables for the text, Markdown, LaTeX and HTML formats."""


def get_section(name: str) -> ReportSection:
    """Return the module of the section `name`, which is one of `SECTIONS`."""
    # A dictionary of the modules would resolve all their lazy imports when it is created.
    match name:
        case "summary":
            return summary
        case "points":
            return points
        case "estimates":
            return estimates
        case "differences":
            return differences
        case "bounds":
            return bounds
        case "theory":
            return theory
        case "selection":
            return selection
        case "published":
            return published
    raise KeyError(name)

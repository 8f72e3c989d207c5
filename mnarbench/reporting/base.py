"""What the results of every command share: a report in each format, and figures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mnarbench.errors import resolve_name
from mnarbench.reporting.document import FORMATS, Page, Table
from mnarbench.reporting.formats import render_page
lazy from mnarbench.reporting.formats.records import format_csv, iter_json_chunks
lazy from mnarbench.reporting.images import render_picture, save_charts
lazy from mnarbench.reporting.plotting import Chart

# A dataclass evaluates its annotations, which without this alias would import Matplotlib.
type ChartFactory = Callable[[], Iterable[Chart]]


@dataclass(frozen=True)
class ReportContent:
    """The parts of a report. They are functions, so that a format computes only what it shows.

    Attributes:
        title: The heading of the HTML page.
        tables: Builds the tables of the table, markdown, latex and html formats.
        charts: Builds the charts of the HTML page and of `save_figures`.
        csv: Builds a dataclass or a dictionary for each CSV row.
        json: Builds the JSON document.
        input_paths: The files that no figure may replace.
        settings: The settings that are listed at the end of the HTML page.
    """

    title: str
    tables: Callable[[], Iterable[Table]]
    charts: ChartFactory
    csv: Callable[[], Iterable[object]]
    json: Callable[[], Mapping[str, object]]
    input_paths: Collection[str]
    settings: Mapping[str, object] | None = None

    def render_text(self, format: str) -> str:
        """The report in `format`, which is one of `FORMATS`."""
        return "".join(self.render_chunks(format))

    def render_chunks(self, format: str) -> Iterable[str]:
        """The report in `format` as chunks, so that a long JSON report is never all in memory."""
        format = resolve_name(format, FORMATS, "format")
        if format == "json":
            return iter_json_chunks(self.json())
        if format == "csv":
            return [format_csv(self.csv())]
        page = Page(f"mnarbench: {self.title}", list(self.tables()), settings=self.settings)
        if format == "html":
            page.pictures = [render_picture(chart) for chart in self.charts()]
        return [render_page(page, format)]

    def save_figures(self, output_directory: str | Path, title: bool) -> list[Path]:
        """Write the charts to `output_directory`, with titles if `title`, and return the paths."""
        return save_charts(list(self.charts()), Path(output_directory), title, self.input_paths)


class Report(ABC):
    """The base class of a command's results.

    A subclass implements `_build_content`. If its report has options, it overrides `report` to
    pass them on.
    """

    @abstractmethod
    def _build_content(self) -> ReportContent:
        """The report with its default options."""

    def __repr__(self) -> str:
        return self.report()

    def report(self, format: str = "table") -> str:
        """Render the results in the `format` table, markdown, latex, csv, json or html."""
        return self._build_content().render_text(format)

    def figures(self, folder: str | Path, *, title: bool = True) -> list[Path]:
        """Write each figure as PNG and PDF, and its values as CSV.

        Args:
            folder: The output directory. It is created if it does not exist.
            title: False omits the titles, for figures that will get a caption.

        Returns:
            The paths of the files.
        """
        return self._build_content().save_figures(folder, title)

"""The content of the report of `train`, for every output format."""

from collections.abc import Iterator, Sequence

from mnarbench.errors import InputError, resolve_name
from mnarbench.reporting.base import ReportContent
from mnarbench.reporting.document import Table
from mnarbench.training.published import PUBLISHED_ERRORS, require_coat
from mnarbench.training.sections import TRAINING_SECTIONS
from mnarbench.training.summary import TrainingSummary
from mnarbench.training.tables import build_training_tables
lazy from mnarbench.reporting.plotting import Chart
lazy from mnarbench.training.figures import iter_training_charts

# For each field of a paired difference, the suffix of its CSV column after the metric's key.
_DIFFERENCE_COLUMN_SUFFIXES = {
    "difference": "_difference",
    "low": "_difference_low",
    "high": "_difference_high",
    "p_value": "_p_value",
}


class TrainingReportBuilder:
    """Builds the tables, charts, CSV rows and JSON document of one training.

    Args:
        summary: The results.
        published: Whether to add the published results, which exist only for Coat.
        sections: The names of the tables to show, or none for all of them.
    """

    def __init__(self, summary: TrainingSummary, published: bool, sections: Sequence[str]) -> None:
        self._summary = summary
        self._published = published
        self._sections = [resolve_name(name, TRAINING_SECTIONS, "section") for name in sections]
        if published:
            require_coat(summary.record)

    def build_content(self) -> ReportContent:
        """The report, whose parts are built when a format needs them."""
        return ReportContent(
            "training",
            tables=self._build_tables,
            charts=self._iter_charts,
            csv=self._build_csv_rows,
            json=self._build_json_document,
            input_paths=self._summary.record.input_paths,
        )

    def _build_tables(self) -> list[Table]:
        table_by_section = build_training_tables(self._summary, self._published)
        for section in self._sections:
            if section not in table_by_section:
                raise InputError(
                    f"this training has no section '{section}'. "
                    f"Its sections are {', '.join(table_by_section)}."
                )
        return [table_by_section[section] for section in self._sections or table_by_section]

    def _iter_charts(self) -> Iterator[Chart]:
        return iter_training_charts(self._summary)

    def _build_model_rows(self) -> list[dict[str, object]]:
        rows = []
        for model_row in self._summary.models:
            row = dict(vars(model_row))
            if self._published:
                mae, mse = PUBLISHED_ERRORS.get(model_row.model, (None, None))
                row["published_mae"] = mae
                row["published_mse"] = mse
            rows.append(row)
        return rows

    def _build_csv_rows(self) -> list[dict[str, object]]:
        """A row for each model, with the results of the paired tests as further columns."""
        row_by_model = {row["model"]: row for row in self._build_model_rows()}
        for difference in self._summary.differences:
            for field_name, suffix in _DIFFERENCE_COLUMN_SUFFIXES.items():
                heading = difference.metric + suffix
                row_by_model[difference.model][heading] = difference[field_name]
                row_by_model[difference.baseline][heading] = None
        for key, best_models in self._summary.may_be_best.items():
            for model, row in row_by_model.items():
                row[f"{key}_may_be_best"] = model in best_models
        return list(row_by_model.values())

    def _build_json_document(self) -> dict[str, object]:
        record = self._summary.record
        return {
            "measured_on": record.test_description,
            "threshold": record.threshold,
            "models": self._build_model_rows(),
            "may_be_best": self._summary.may_be_best,
            "differences": self._summary.differences,
            "fits": self._summary.scores,
            "versions": record.versions,
        }

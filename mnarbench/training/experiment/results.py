"""The return value of `train` with an experiment file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import msgspec

from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.reporting.base import Report, ReportContent
from mnarbench.reporting.document import Table
from mnarbench.training.experiment.record import ExperimentRecord
from mnarbench.training.experiment.tables import build_experiment_tables, get_fit_seconds
from mnarbench.training.published import require_coat
from mnarbench.training.report import TrainingReportBuilder
from mnarbench.training.results import Training
from mnarbench.training.sections import TRAINING_SECTIONS
from mnarbench.training.summary import TrainingRow, TrainingSummary
lazy from mnarbench.learners.export import TrainedModel
lazy from mnarbench.reporting.plotting import Chart
lazy from mnarbench.training.experiment.figures import iter_experiment_charts


class Experiment(Report):
    """The results of `train` with an experiment file.

    Attributes:
        models: The rows of `Training.models` for all data sets, each with its `dataset`.
        datasets: The `Training` of each data set, by its label.
    """

    def __init__(
        self,
        record: ExperimentRecord,
        model_getters: Mapping[str, Callable[[str, int], TrainedModel]] | None = None,
    ) -> None:
        self._record = record
        self._model_getters = model_getters or {}  # empty for an experiment that was loaded
        self._summaries = {
            label: TrainingSummary(training) for label, training in record.datasets.items()
        }
        self.models = [
            TrainingRow(dataset=label, **vars(row))
            for label, summary in self._summaries.items()
            for row in summary.models
        ]

    @cached_property
    def datasets(self) -> dict[str, Training]:
        """The `Training` of each data set, by its label."""
        published_labels = self._record.published_datasets
        return {
            label: Training(record, self._model_getters.get(label), label in published_labels)
            for label, record in self._record.datasets.items()
        }

    def report(
        self, format: str = "table", *, published: bool = False, sections: Sequence[str] = ()
    ) -> str:
        """Render the results as text.

        Args:
            format: table, markdown, latex, csv, json or html.
            published: Whether to add the published results to each data set that is Coat.
            sections: Any of metrics, unshared, differences and settings; by default the first.
        """
        return self._build_content(published, sections).render_text(format)

    def _build_content(
        self, published: bool = False, sections: Sequence[str] = ()
    ) -> ReportContent:
        record = self._record
        if published:
            coat_labels = [label for label, entry in record.datasets.items() if entry.is_coat]
            if not coat_labels:
                require_coat(next(iter(record.datasets.values())))
            record = msgspec.structs.replace(record, published_datasets=coat_labels)
        sections = [resolve_name(name, TRAINING_SECTIONS, "section") for name in sections]
        contents = {
            label: TrainingReportBuilder(
                summary, label in record.published_datasets, ()
            ).build_content()
            for label, summary in self._summaries.items()
        }
        return ReportContent(
            record.name,
            tables=partial(self._build_tables, record, sections or ["metrics"]),
            charts=self._iter_charts,
            csv=partial(self._build_csv_rows, contents),
            json=partial(self._build_json_document, contents),
            input_paths=record.input_paths,
        )

    def _build_tables(self, record: ExperimentRecord, sections: Sequence[str]) -> list[Table]:
        tables_by_section = build_experiment_tables(record, self._summaries)
        for section in sections:
            if section == "differences" and section not in tables_by_section:
                raise InputError(t"the section differences needs {Parameter('baseline')}")
            if section not in tables_by_section:
                raise InputError(
                    f"this experiment has no section '{section}'. "
                    f"Its sections are {', '.join(tables_by_section)}."
                )
        return [table for section in sections for table in tables_by_section[section]]

    def _iter_charts(self) -> Iterator[Chart]:
        return iter_experiment_charts(self._summaries)

    def _build_model_rows(self, label: str, rows: Iterable[Any]) -> list[dict[str, Any]]:
        """`rows`, one for each model of the data set `label`, with that label and the time."""
        labelled_rows = [{"dataset": label, **row} for row in rows]
        if self._record.training_time:
            for row in labelled_rows:
                row["fit_seconds"] = get_fit_seconds(self._summaries[label], row["model"])
        return labelled_rows

    def _build_csv_rows(self, contents: Mapping[str, ReportContent]) -> list[dict[str, object]]:
        """A row for each data set and model, with the columns of all data sets."""
        rows = [
            row.pop("settings", {}) | row
            for label, content in contents.items()
            for row in self._build_model_rows(label, content.csv())
        ]
        headings = dict.fromkeys(heading for row in rows for heading in row)
        return [headings | row for row in rows]

    def _build_json_document(self, contents: Mapping[str, ReportContent]) -> dict[str, object]:
        document: dict[str, Any] = {"datasets": [], "models": [], "differences": [], "fits": []}
        for label, content in contents.items():
            training: dict[str, Any] = dict(content.json())
            document["models"] += self._build_model_rows(label, training.pop("models"))
            for key in "differences", "fits":
                document[key] += [{"dataset": label, **vars(row)} for row in training.pop(key)]
            document["versions"] = training.pop("versions")
            document["datasets"].append({"dataset": label, **training})
        return document

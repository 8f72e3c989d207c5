"""The return value of `train`."""

from collections.abc import Callable, Sequence

from mnarbench.errors import InputError, Parameter
from mnarbench.reporting.base import Report, ReportContent
from mnarbench.training.records import TrainingRecord
from mnarbench.training.report import TrainingReportBuilder
from mnarbench.training.summary import TrainingSummary
lazy from mnarbench.learners.export import TrainedModel


class Training(Report):
    """The results of `train`.

    Attributes:
        models: For each model, every metric's mean over the seeds, and as NAME_std its standard
            deviation.
        scores: For each model and seed, the metrics, the settings and the learning curves.
        may_be_best: By metric, the best model and then those that are not significantly worse.
        differences: For each model and metric, the paired difference from the baseline, with
            `low`, `high` and `p_value`, which are simultaneous over all pairs of models, and the
            `unadjusted_p_value` of that pair alone. Empty without a baseline.
    """

    def __init__(
        self,
        record: TrainingRecord,
        get_model: Callable[[str, int], TrainedModel] | None = None,
        published: bool = False,
    ) -> None:
        self._get_model = get_model  # None for a training that was loaded from disk
        self._published = published
        self._summary = TrainingSummary(record)
        self.models = self._summary.models
        self.scores = self._summary.scores
        self.may_be_best = self._summary.may_be_best
        self.differences = self._summary.differences

    def model(self, name: str | None = None, repeat: int = 0) -> TrainedModel:
        """Get a trained model.

        Args:
            name: Its name in the table; by default the first.
            repeat: The zero-based index of its seed.

        Returns:
            The model, which has `predict`, `matrix`, `users`, `items`, `fitted_cells` and `save`.
        """
        if self._get_model is None:
            raise InputError(
                t"models are not stored. Call train with {Parameter('resume', True)}, which reuses "
                t"their settings."
            )
        return self._get_model(name or self.models[0].model, repeat)

    def report(
        self, format: str = "table", *, published: bool = False, sections: Sequence[str] = ()
    ) -> str:
        """Render the results as text.

        Args:
            format: table, markdown, latex, csv, json or html.
            published: Whether to add the published results, which exist only for Coat.
            sections: Any of metrics, unshared, differences and settings; by default all tables.
        """
        return self._build_content(published, sections).render_text(format)

    def _build_content(
        self, published: bool = False, sections: Sequence[str] = ()
    ) -> ReportContent:
        builder = TrainingReportBuilder(self._summary, published or self._published, sections)
        return builder.build_content()

"""The object that `evaluate` returns."""

from functools import partial

from mnarbench.evaluation.records import EvaluationResult
from mnarbench.evaluation.tables import build_tables
from mnarbench.reporting.base import Report, ReportContent
lazy from mnarbench.evaluation.figures import build_charts
lazy from mnarbench.reporting.plotting import Chart

_JSON_KEYS = (
    "answer",
    "may_be_best",
    "verdicts",
    "estimates",
    "differences",
    "sensitivity",
    "flips",
    "calibration",
    "diagnostics",
    "notes",
    "logged_metrics",
    "logged_verdicts",
    "segments",
    "segment_verdicts",
    "segment_definitions",
    "exponents",
    "exponent_verdicts",
)


class Evaluation(EvaluationResult, Report):
    """The result of `evaluate`. Its records are dataclasses, which `pandas.DataFrame` accepts.

    Attributes:
        answer: The estimate to quote for each model and metric, with its interval.
        may_be_best: By metric, the models that the data do not rule out as the best.
        verdicts: Whether the model with the best answer is better than each of the others.
        estimates: The estimates of every estimator.
        differences: The difference of every pair of models, by every estimator.
        sensitivity: The range of the estimates if the weights are wrong.
        flips: How wrong they must be for SNIPS to reverse the order of two models.
        calibration: The diagnostics of the estimator Calibrated.
        diagnostics: A summary of the population and the weights.
        weights: The weight 1/p̂ of each rating that was evaluated.
        displayed_estimators: The names of the estimators that the tables show.
        notes: Warnings about the input, and the estimators that it does not allow.
        logged_metrics, logged_verdicts: The uncorrected ranking metrics, and the verdicts on the
            requested ones.
        segments, segment_verdicts, segment_definitions: The answer and the verdicts in each
            segment, and which users or items it has.
        exponents, exponent_verdicts: For clicks without propensities, recall and its verdicts over
            a range of popularity exponents.
        metrics_by_note: The metrics that a note concerns, unless it concerns them all.
        positives_only: Whether the log has clicks alone.
    """

    def __init__(self, result: EvaluationResult, input_paths: list[str]) -> None:
        super().__init__(**vars(result))
        self._input_paths = input_paths

    def _build_content(self) -> ReportContent:
        return ReportContent(
            "evaluation",
            tables=partial(build_tables, self),
            charts=self._build_charts,
            csv=self._list_csv_records,
            json=self._collect_json_fields,
            input_paths=self._input_paths,
        )

    def _build_charts(self) -> list[Chart]:
        # Unlike a `partial`, a method imports matplotlib only when it is called.
        return build_charts(self)

    def _list_csv_records(self) -> list[dict[str, object]]:
        """Every interval. Only the answer's rows have a value for `may_be_best`."""
        models_by_metric = self.may_be_best
        flags = {row: row.model in models_by_metric[row.loss] for row in self.answer}
        logged = [record.to_interval() for record in self.logged_metrics]
        rows = [*self.estimates, *self.differences, *logged, *self.segments, *self.exponents]
        empty_record = dict.fromkeys(key for row in rows for key in vars(row))
        return [empty_record | vars(row) | {"may_be_best": flags.get(row)} for row in rows]

    def _collect_json_fields(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in _JSON_KEYS}

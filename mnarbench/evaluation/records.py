"""The records of an evaluation. Their field names are the keys of its JSON and CSV."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mnarbench._utils.arrays import Array

LOGGED = "Logged"  # The estimator of a metric that no propensity corrects.


@dataclass(frozen=True)
class Interval:
    """An estimate of a model's metric, or of a difference of two, with its 95% interval.

    Attributes:
        model, loss, estimator: The names of the model, the metric and the estimator.
        estimate: The model's metric, minus that of `versus` if there is one.
        low, high: The bounds of the interval, or None if it has none.
        versus: For a difference, the model that is subtracted.
        withheld: The reason why the interval is withheld.
        out_of_range: The cause of an estimate outside the metric's range.
    """

    model: str
    loss: str
    estimator: str
    estimate: float
    low: float | None
    high: float | None
    versus: str | None = None
    withheld: str | None = None
    out_of_range: str | None = None

    @property
    def models(self) -> tuple[str, str]:
        """The two models of a difference."""
        return self.model, str(self.versus)


def select_intervals(
    intervals: Iterable[Interval], metric_name: str, estimator_name: str | None = None
) -> list[Interval]:
    """Return the `intervals` for `metric_name` and, unless it is None, for `estimator_name`."""
    return [
        interval
        for interval in intervals
        if interval.loss == metric_name and estimator_name in (None, interval.estimator)
    ]


def group_by_metric[Row: Interval](intervals: Iterable[Row]) -> dict[str, list[Row]]:
    """Return `intervals` by the name of their metric, in order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for interval in intervals:
        groups.setdefault(interval.loss, []).append(interval)
    return groups


@dataclass(frozen=True)
class Verdict:
    """The comparison of the model with the best answer and one other model.

    Attributes:
        better, worse, loss: The names of the two models and of the metric.
        decided: Whether the interval from `low` to `high` excludes 0.
        gamma: The factor by which the weights would have to be wrong to undo that decision. None
            if there is no decision, or if it rests on a random sample.
        difference: The metric of `worse` minus that of `better`.
        low, high: Its interval, or None. The 95% level holds for all pairs of models together.
    """

    better: str
    worse: str
    loss: str
    decided: bool
    gamma: float | None
    difference: float
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class SegmentInterval(Interval):
    """An answer for the users or the items of one `segment`."""

    segment: str


@dataclass(frozen=True, kw_only=True)
class SegmentVerdict(Verdict):
    """A verdict in one `segment`. The 95% level holds for all segments together."""

    segment: str


@dataclass(frozen=True, kw_only=True)
class ExponentInterval(Interval):
    """Recall if a click's propensity is proportional to its item's clicks to this `exponent`."""

    exponent: float


@dataclass(frozen=True, kw_only=True)
class ExponentVerdict(Verdict):
    """A verdict on the recall at one `exponent`."""

    exponent: float


@dataclass(frozen=True)
class LoggedValue:
    """A ranking metric of the log as it is, as other libraries print it.

    Attributes:
        model, metric: The names of the model and of the metric.
        estimate: The mean over the users who have a logged positive.
        low, high: Its 95% interval over those users, or None if there is only one.
        users: Their number.
    """

    model: str
    metric: str
    estimate: float
    low: float | None
    high: float | None
    users: int

    def to_interval(self) -> Interval:
        """The same figure, with the estimator `LOGGED`."""
        return Interval(self.model, self.metric, LOGGED, self.estimate, self.low, self.high)


@dataclass(frozen=True)
class Sensitivity:
    """The range of an estimate, with its sampling error, if each weight may be wrong by a factor.

    Attributes:
        model, loss: The names of the model and of the metric.
        gamma: The factor.
        lowest, highest: The bounds of the range, or None if the estimate has no interval.
        estimator: That of the answer under a ranking metric, and otherwise SNIPS.
    """

    model: str
    loss: str
    gamma: float
    lowest: float | None
    highest: float | None
    estimator: str = "SNIPS"


@dataclass(frozen=True)
class Flip:
    """The error in the weights at which SNIPS would reverse the order of two models.

    Attributes:
        better, worse, loss: The names of the two models and of the metric.
        gamma: The factor on the weights, or None if `better` is better on every logged cell.
    """

    better: str
    worse: str
    loss: str
    gamma: float | None


@dataclass(frozen=True)
class Calibration:
    """The diagnostics of the estimator Calibrated.

    Attributes:
        model, loss: The names of the model and of the metric.
        p_value: The result of the test of its assumption, or None if there are too few bins.
        follows_prediction: Whether that test rejects, so that its weights follow the prediction
            alone.
        from_data: The fraction of the prior's uncertainty that the data remove.
    """

    model: str
    loss: str
    p_value: float | None
    follows_prediction: bool
    from_data: float


@dataclass(frozen=True)
class Diagnostics:
    """A summary of the population and of the weights w. Without propensities, the latter is NaN.

    Attributes:
        population: A description of the population.
        users, items, size: Its numbers of users, items and cells. The last is N.
        observed: The number of evaluated ratings.
        propensities: A description of the origin of the propensities.
        effective_sample_size: (Σw)² / Σw².
        largest_weight: The maximum of w.
        weight_ratio: Σw / N, which is near 1 if the propensities fit the population.
        cap, capped: The limit for estimators that limit weights, and the count of w above it.
        floor, raised_to_floor: The minimum propensity, and the count of those raised to it.
        lowered_to_one: The count of fitted propensities that were above 1.
        filled: By model, the count of missing predictions that were filled.
        left_out: The count of ratings that were excluded because a model was fitted to them.
        omitted_users, omitted_items: The counts of known ones that are not in the population.
    """

    population: str
    users: int
    items: int
    size: int
    observed: int
    propensities: str
    effective_sample_size: float
    largest_weight: float
    weight_ratio: float
    cap: float
    capped: int
    floor: float | None
    raised_to_floor: int
    lowered_to_one: int
    filled: dict[str, int]
    left_out: int
    omitted_users: int = 0
    omitted_items: int = 0


@dataclass(repr=False, eq=False)
class EvaluationResult:
    """The data of an evaluation. `mnarbench.Evaluation` adds reports and documents the fields."""

    diagnostics: Diagnostics
    weights: Array
    displayed_estimators: list[str]
    answer: list[Interval] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    estimates: list[Interval] = field(default_factory=list)
    differences: list[Interval] = field(default_factory=list)
    sensitivity: list[Sensitivity] = field(default_factory=list)
    flips: list[Flip] = field(default_factory=list)
    calibration: list[Calibration] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    logged_metrics: list[LoggedValue] = field(default_factory=list)
    logged_verdicts: list[Verdict] = field(default_factory=list)
    segments: list[SegmentInterval] = field(default_factory=list)
    segment_verdicts: list[SegmentVerdict] = field(default_factory=list)
    segment_definitions: dict[str, str] = field(default_factory=dict)
    exponents: list[ExponentInterval] = field(default_factory=list)
    exponent_verdicts: list[ExponentVerdict] = field(default_factory=list)
    positives_only: bool = False
    metrics_by_note: dict[str, list[str]] = field(default_factory=dict)

    def add_metric_notes(self, metric_name: str, notes: Iterable[str]) -> None:
        """Add those of `notes` that are new, and record that they concern `metric_name`."""
        for note in notes:
            if note not in self.notes:
                self.notes.append(note)
            self.metrics_by_note.setdefault(note, []).append(metric_name)

    @property
    def may_be_best(self) -> dict[str, list[str]]:
        """By metric, the model with the best answer and then those that it does not beat."""
        models_by_metric = {}
        for metric_name, answer in group_by_metric(self.answer).items():
            verdicts = [verdict for verdict in self.verdicts if verdict.loss == metric_name]
            best_model = verdicts[0].better if verdicts else answer[0].model
            tied_models = [verdict.worse for verdict in verdicts if not verdict.decided]
            models_by_metric[metric_name] = [best_model, *tied_models]
        return models_by_metric

"""The arguments of `evaluate`: their defaults, documentation and validation.

To add an option, add it here and in `mnarbench/cli/evaluation.py`, and read it where it is needed.
`evaluate` takes its signature and its list of arguments from `EvaluationOptions`.
"""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Final, Literal, Unpack

from mnarbench._utils.arguments import NameOrNames, to_name_list
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.estimation.estimator_specs import EstimatorSpec
from mnarbench.estimation.estimators.positives import UNCLICKED_CELLS
from mnarbench.evaluation.filling import parse_fill_rule
from mnarbench.evaluation.segment_keys import parse_segment_key
from mnarbench.io.options import ReadOptionKeywords, ReadOptions
from mnarbench.io.sources import Source, SourceOrModel
from mnarbench.metrics.base import Metric
from mnarbench.metrics.logged import LoggedMetric
from mnarbench.metrics.pointwise import PointwiseMetric
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.metrics.registry import get_evaluation_metric
from mnarbench.plugins.plugin import PluginSpec

MAX_GAMMA = 1_000_000

type EstimatorSpecs = PluginSpec | Sequence[EstimatorSpec] | Mapping[str, EstimatorSpec]


class EvaluationOptions:
    """The validated arguments of one call of `evaluate`. Creating them reads no file."""

    def __init__(
        self,
        log: Source,
        predictions: SourceOrModel | None = None,
        propensities: SourceOrModel | None = None,
        *,
        weights: Source | None = None,
        random_sample: Source | None = None,
        loss: NameOrNames | None = (),
        positives_only: bool = False,
        threshold: float | None = None,
        exclude: Source | Sequence[Source] | None = None,
        segment: NameOrNames | None = (),
        estimators: EstimatorSpecs = (),
        imputation: PluginSpec = "offsets",
        user_features: Source | None = None,
        item_features: Source | None = None,
        population: Literal["rated", "all"] | None = None,
        users: int | None = None,
        items: int | None = None,
        user_ids: Source | None = None,
        item_ids: Source | None = None,
        fill: str | float | None = None,
        share: float | None = None,
        unit: Literal["cell", "user"] = "cell",
        cap: float | None = None,
        floor: float | None = None,
        gamma: float = 2.0,
        **read_options: Unpack[ReadOptionKeywords],
    ) -> None:
        """A source is a path, a data frame, a dictionary of columns, a users × items array or a
        SciPy sparse matrix.

        Args:
            log: The source of the ratings.
            predictions: One model, a list of models, or a dictionary of them by name. A model is a
                source, the name of a column of the log, an array along its rows, a pair of user
                and item factors, a function of two arrays of ids, or a model from `train`.
            propensities: A source, a column or an array along the log's rows; "naive-bayes",
                "logistic", "popularity" or "uniform"; a function of a `Sample`; or a list of one
                of the former and a function.
            weights: The weights 1/p, instead of `propensities`: a source, a column or an array.
            random_sample: The source of ratings of cells that were drawn at random: uniformly, or
                with the column `inclusion_probability` of `design_sample`.
            loss: One metric or several, such as "mse", "rmse", "dcg@10" or "ndcg@10". The default
                is "mse" or, with `positives_only`, "recall@10".
            positives_only: Whether each row of the log is a click, which needs no rating.
            threshold: Ratings of at least this value become 1, and the others 0.
            exclude: A source of pairs, such as the training set, or a list of sources. These cells
                leave the population and every ranking.
            segment: One key or several by which to divide the answer: "user-activity",
                "item-popularity", or a feature as "user:COLUMN" or "item:COLUMN".
            estimators: Additional estimators to show: names such as "DR(propensity=logistic)",
                "FILE.py:NAME", functions, or tables such as `{"kind": "DR", "propensity": f}`. A
                dictionary gives them names of your own.
            imputation: The imputation model: "offsets", "bins", "steck" or "none", "FILE.py:NAME",
                or a function.
            user_features, item_features: Sources with a row for each id, for "logistic"
                propensities or for a function.
            population: "rated" for the users and items that have a rating, or "all". The default
                is "rated" for "popularity" and "logistic" propensities without a random sample.
            users, items: The numbers of users and items in the population, if the log lacks some.
                They imply `population="all"`.
            user_ids, item_ids: The ids of the rows and columns of matrices that have none: a
                list, a dictionary from each id to its index, or a file.
            fill: The replacement for a missing prediction: "mean", "user-mean", "item-mean" or a
                number.
            share: The log is this random fraction of the log that the propensities describe.
            unit: The unit that was sampled at random, for the intervals.
            cap: The maximum weight for estimators that limit weights. By default, √n times the
                mean weight, for n ratings.
            floor: The minimum propensity. Smaller ones are raised to it.
            gamma: The factor by which a weight may be wrong, for the sensitivity range.
            **read_options: The options for parsing files, such as `user_column="uid"`.
        """
        numbers = {"share": share, "cap": cap, "floor": floor, "threshold": threshold}
        for name, value in numbers.items():
            if not isinstance(value, Real | None):
                raise InputError(t"{Parameter(name)} must be a number, not {value!r}")
        for name, count in {"users": users, "items": items}.items():
            if count is not None and not (isinstance(count, Real) and count >= 1):
                raise InputError(t"{Parameter(name)} must be at least 1, not {count!r}")
        self.read_options: Final = ReadOptions(**read_options)
        self.log: Final = log
        self.predictions: Final = predictions
        self.propensities: Final = propensities
        self.weights: Final = weights
        self.random_sample: Final = random_sample
        self.positives_only: Final = bool(positives_only)
        self.requested_metrics: Final = _resolve_metrics(loss, self.positives_only)
        self.has_default_metric: Final = not to_name_list(loss)
        self.threshold: Final = threshold
        self.exclude: Final = _list_sources(exclude)
        self.segment_keys: Final = list(
            dict.fromkeys(map(parse_segment_key, to_name_list(segment)))
        )
        self.estimators: Final = estimators
        self.imputation: Final = imputation
        self.user_features: Final = user_features
        self.item_features: Final = item_features
        self.population: Final = _resolve_population(population, bool(users or items))
        self.user_count: Final = users
        self.item_count: Final = items
        self.user_ids: Final = user_ids
        self.item_ids: Final = item_ids
        self.fill: Final = parse_fill_rule(fill)
        self.share: Final = validate_fraction("share", share)
        self.unit: Final = resolve_name(unit, ["cell", "user"], "unit")
        self.cap: Final = _validate_cap(cap)
        self.floor: Final = validate_fraction("floor", floor)
        self.gamma: Final = _validate_gamma(gamma)

    @property
    def only_ranks(self) -> bool:
        """Whether every metric is a ranking metric, so that only the order of scores matters."""
        return all(isinstance(metric, RankingMetric) for metric in self.metrics)

    @property
    def metrics(self) -> list[Metric]:
        """The requested metrics that estimators can correct."""
        return [metric for metric in self.requested_metrics if isinstance(metric, Metric)]

    @property
    def ranking_metrics(self) -> list[RankingMetric]:
        """Those of `metrics` that rank items."""
        return [metric for metric in self.metrics if isinstance(metric, RankingMetric)]

    @property
    def metrics_by_cutoff(self) -> dict[int, RankingMetric | LoggedMetric]:
        """The first requested ranking metric with each K."""
        metrics: dict[int, RankingMetric | LoggedMetric] = {}
        for metric in self.requested_metrics:
            if isinstance(metric, RankingMetric | LoggedMetric):
                metrics.setdefault(metric.cutoff, metric)
        return metrics


def validate_fraction(parameter_name: str, value: float | None) -> float | None:
    """Return `value` if it is None or in (0, 1]. Otherwise the error names `parameter_name`."""
    if value is not None and not 0 < value <= 1:
        raise InputError(
            t"{Parameter(parameter_name)} must be above 0 and at most 1, not {value:g}"
        )
    return value


def _resolve_metrics(loss: NameOrNames | None, positives_only: bool) -> list[Metric | LoggedMetric]:
    """Return the distinct metrics that `loss` names, or the default one."""
    names = to_name_list(loss) or ["recall@10" if positives_only else "mse"]
    metrics = list(dict.fromkeys(map(get_evaluation_metric, names)))
    for metric in metrics:
        if positives_only and isinstance(metric, PointwiseMetric):
            raise InputError(
                t"{metric.title} needs {UNCLICKED_CELLS}. With "
                t"{Parameter('positives_only', True)}, choose a ranking metric such as recall@10."
            )
    return metrics


def _list_sources(sources: Source | Sequence[Source] | None) -> list[Source]:
    """Return `sources` as a list. A list of pairs is one source."""
    if sources is None:
        return []
    if isinstance(sources, list | tuple) and not any(
        isinstance(element, tuple | list | Real) for element in sources
    ):
        return list(sources)
    return [sources]


def _resolve_population(population: str | None, has_stated_size: bool) -> str | None:
    """Return "rated" or "all", or None if the inputs decide."""
    if population is None:
        return "all" if has_stated_size else None
    name = resolve_name(population, ["rated", "all"], "population")
    if name == "rated" and has_stated_size:
        raise InputError(
            t"{Parameter('users')} and {Parameter('items')} count those without a rating, so they "
            t"cannot be combined with {Parameter('population', 'rated')}"
        )
    return name


def _validate_cap(cap: float | None) -> float | None:
    if cap is not None and not 1 <= cap < math.inf:
        raise InputError(t"{Parameter('cap')} must be a number of at least 1, not {cap:g}")
    return cap


def _validate_gamma(gamma: float) -> float:
    if not (isinstance(gamma, Real) and 1 <= gamma <= MAX_GAMMA):
        raise InputError(t"{Parameter('gamma')} must be from 1 to {MAX_GAMMA:,}, not {gamma}")
    return gamma

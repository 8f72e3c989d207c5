"""What the requested metrics and the kind of log require of the ratings and the propensities."""

import numpy as np

from mnarbench.errors import InputError, Parameter
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.io.dataset import Dataset
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.labels import are_labels
from mnarbench.io.population import Population
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import is_pooled_recall


def check_labels(dataset: Dataset, options: EvaluationOptions) -> None:
    """Raise `InputError` if `options` need labels of 0 and 1, and `dataset` has other ratings."""
    subjects = [
        metric.name
        for metric in options.requested_metrics
        if not isinstance(metric, Metric) or is_pooled_recall(metric)
    ]
    if dataset.positives_only:
        subjects.append("a log of clicks")
    if not subjects:
        return
    for table in filter(None, [dataset.log, dataset.random_sample]):
        if not are_labels(table.values):
            raise InputError(
                t"{subjects[0]} needs labels of 0 and 1, but the ratings of {table.name} range "
                t"from {table.values.min():g} to {table.values.max():g}. Give "
                t"{Parameter('threshold')}, the lowest rating that counts as relevant."
            )


def check_metric_is_stated(dataset: Dataset, options: EvaluationOptions) -> None:
    """Raise `InputError` if `dataset` has a designed sample that the default metric cannot use."""
    sample = dataset.random_sample
    if sample is None or dataset.inclusion_probabilities is None or not options.has_default_metric:
        return
    (metric,) = options.metrics
    if is_pooled_recall(metric):
        raise InputError(
            t"{sample.name} is a designed sample, which cannot estimate the default metric "
            t"{metric.name}. Give the metric that it was designed for, such as "
            t"{Parameter('loss', 'precision@10')}."
        )


def lacks_propensities(dataset: Dataset, has_function: bool, options: EvaluationOptions) -> bool:
    """Whether the evaluation goes ahead without propensities, which nothing then replaces.

    Args:
        dataset: The log, with its propensities and its random sample.
        has_function: Whether the user supplied a propensity function.
        options: Supplies the metrics.
    """
    if dataset.propensities is not None or has_function:
        return False
    is_designed = dataset.inclusion_probabilities is not None
    return dataset.positives_only or is_designed or not options.metrics


def check_click_propensities(dataset: Dataset, options: EvaluationOptions) -> None:
    """Raise `InputError` if `dataset` has clicks whose propensities do not suit `options`."""
    propensities = dataset.propensities
    if not dataset.positives_only:
        return
    if isinstance(propensities, str):
        raise InputError(
            t"{Parameter('propensities', propensities)} cannot be fitted to clicks alone: an item "
            t"with few clicks may be rarely shown or rarely liked. Give propensities for each row "
            t"or each item, or omit them to see recall over a range of popularity exponents."
        )
    if isinstance(propensities, JoinedValues) and propensities.is_relative:
        for metric in options.metrics:
            if not is_pooled_recall(metric):
                raise InputError(
                    t"{metric.name} from clicks needs the weights 1/p themselves, and some "
                    t"{Parameter('weights')} are below 1. Only recall ignores their scale."
                )


def describe_click_assumptions(
    dataset: Dataset, population: Population, share: float, options: EvaluationOptions
) -> list[str]:
    """Return notes on inputs that would bias an estimate from clicks.

    Args:
        dataset: The evaluated rows.
        population: The cells that the estimates describe.
        share: The fraction of the clicks that the propensities were converted for.
        options: Supplies the metrics.
    """
    propensities = dataset.propensities
    if not (dataset.positives_only and isinstance(propensities, JoinedValues) and options.metrics):
        return []
    notes = []
    has_excluded_cells = len(population.excluded.user) > 0
    if has_excluded_cells and propensities.is_relative:
        notes.append(
            "If the excluded cells are the other clicks of a split, recall is biased: converting "
            "the weights for the split needs 1/p itself, and these weights are only ratios."
        )
    elif has_excluded_cells and share == 1 and options.share is None:
        notes.append(
            "The propensities must be those of entering this log. If they describe all clicks "
            "before a split, the estimates are biased: give the held-out fraction as --share."
        )
    names = [metric.name for metric in options.metrics if not is_pooled_recall(metric)]
    if not names:
        return notes
    click_counts = np.bincount(dataset.log.codes[0])
    has_only_clicking_users = np.count_nonzero(click_counts) == population.shape[0]
    if has_only_clicking_users and np.count_nonzero(click_counts == 1) > 0.1 * population.shape[0]:
        notes.append(
            f"Every user has a click, although many have only one. If the models omit the users "
            f"without a click, {names[0]} is too high: give lists for all users."
        )
    return notes

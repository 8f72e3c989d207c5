"""Paired tests between trained models, simultaneous over all pairs of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.stats import (
    ROUNDING_TOLERANCE,
    SIGNIFICANCE_LEVEL,
    PairedDifference,
    run_t_test,
)
from mnarbench.training.records import MetricScore


class _VarianceComponent(NamedTuple):
    variance: float
    degrees_of_freedom: int


class Comparison(NamedTuple):
    """The tests of every model against the best one, in one metric.

    Attributes:
        best_model: The model with the best mean.
        p_values: For each other model, from the second best on. None if it cannot be tested.
    """

    best_model: str
    p_values: dict[str, float | None]

    @property
    def ties(self) -> dict[str, bool]:
        """For each other model, whether a test found no difference. An untested one is no tie."""
        return {
            name: p_value is not None and p_value >= SIGNIFICANCE_LEVEL
            for name, p_value in self.p_values.items()
        }

    @property
    def may_be_best(self) -> list[str]:
        """The best model, and then those that are not significantly worse."""
        other_models = [
            name
            for name, p_value in self.p_values.items()
            if p_value is None or p_value >= SIGNIFICANCE_LEVEL
        ]
        return [self.best_model, *other_models]


def compute_paired_difference(
    model_scores: Sequence[MetricScore],
    baseline_scores: Sequence[MetricScore],
    has_sampled_users: bool,
    model_count: int = 2,
) -> PairedDifference:
    """Test the difference in one metric between two models that share their test ratings.

    The variance between seeds alone would make any consistent difference significant, however small
    the test set. So the variance between test sets is a second component.

    Args:
        model_scores, baseline_scores: The metric for each seed. A single score, as of saved
            predictions, is paired with every seed.
        has_sampled_users: Whether the test set is a sample, unlike all cells of a study.
        model_count: The number of models. The result is simultaneous over all their pairs.

    Returns:
        The mean of model − baseline, with Welch's interval and p-value if a component exists.
    """
    baseline_values = _get_values(baseline_scores)
    differences = _get_values(model_scores) - baseline_values
    seed_count = len(differences)
    mean = float(differences.mean())

    components = []
    if seed_count > 1:
        components.append(_VarianceComponent(differences.var(ddof=1) / seed_count, seed_count - 1))
    if has_sampled_users:
        test_set_component = _estimate_test_set_variance(model_scores, baseline_scores)
        if test_set_component is not None:
            components.append(test_set_component)
    if not components:
        return PairedDifference(seed_count, mean)

    variance = sum(component.variance for component in components)
    stderr = float(variance) ** 0.5
    if max(abs(mean), stderr) <= ROUNDING_TOLERANCE * abs(baseline_values.mean()):
        return PairedDifference(seed_count, 0.0, 0.0, 0.0, 1.0)
    degrees_of_freedom = _compute_welch_degrees(components, variance)
    return run_t_test(seed_count, mean, stderr, degrees_of_freedom, model_count)


def compare_with_best(
    scores_by_model: Mapping[str, Sequence[MetricScore]],
    higher_is_better: bool,
    has_sampled_users: bool,
) -> Comparison:
    """Compare every model with the best one by a paired test.

    Args:
        scores_by_model: Each model's metric for each seed.
        higher_is_better: Whether the largest mean is the best.
        has_sampled_users: As for `compute_paired_difference`.
    """
    means = {name: float(_get_values(scores).mean()) for name, scores in scores_by_model.items()}
    best_name, *other_names = sorted(means, key=means.__getitem__, reverse=higher_is_better)
    p_values = {}
    for name in other_names:
        p_values[name] = compute_paired_difference(
            scores_by_model[name], scores_by_model[best_name], has_sampled_users, len(means)
        ).p_value
    return Comparison(best_name, p_values)


def _get_values(scores: Sequence[MetricScore]) -> Array:
    return np.array([score.value for score in scores])


def _estimate_test_set_variance(
    model_scores: Sequence[MetricScore], baseline_scores: Sequence[MetricScore]
) -> _VarianceComponent | None:
    """The variance of the difference between samples of users and items, if there is an estimate.

    This is two-way clustering: the variance by user plus that by item, less that of single cells,
    which both include. That sum is noisy, so it is raised to the larger of its two terms.
    """
    estimate_variance = partial(_estimate_cluster_variance, model_scores, baseline_scores)
    by_user = estimate_variance(attrgetter("influence"))
    by_item = estimate_variance(attrgetter("item_influence"))
    by_cell = estimate_variance(attrgetter("cell_influence"))
    if by_user is None or by_item is None or by_cell is None:
        return by_user
    two_way_variance = by_user.variance + by_item.variance - by_cell.variance
    return _VarianceComponent(
        variance=max(two_way_variance, by_user.variance, by_item.variance),
        degrees_of_freedom=min(by_user.degrees_of_freedom, by_item.degrees_of_freedom),
    )


def _estimate_cluster_variance(
    model_scores: Sequence[MetricScore],
    baseline_scores: Sequence[MetricScore],
    get_influence: Callable[[MetricScore], list[float]],
) -> _VarianceComponent | None:
    """The variance between the groups of `get_influence`, or None with under two groups."""
    model_influences = list(map(get_influence, model_scores))
    baseline_influences = list(map(get_influence, baseline_scores))
    group_count = max(map(len, model_influences + baseline_influences))
    model_influence = _compute_mean_influence(model_influences, group_count)
    baseline_influence = _compute_mean_influence(baseline_influences, group_count)
    # A group without test ratings has no influence, and is not counted.
    nonempty_count = int(np.logical_or(model_influence, baseline_influence).sum())
    if nonempty_count < 2:
        return None
    sum_of_squares = ((model_influence - baseline_influence) ** 2).sum()
    degrees_of_freedom = nonempty_count - 1
    variance = sum_of_squares * nonempty_count / degrees_of_freedom
    return _VarianceComponent(variance, degrees_of_freedom)


def _compute_mean_influence(influences: Sequence[list[float]], group_count: int) -> Array:
    """The influence of each of `group_count` groups, averaged over the seeds' `influences`."""
    mean_influence = np.zeros(group_count)
    for influence in influences:
        mean_influence[: len(influence)] += np.array(influence) / len(influences)
    return mean_influence


def _compute_welch_degrees(components: list[_VarianceComponent], total_variance: float) -> float:
    """The Welch–Satterthwaite degrees of freedom of the sum of `components`."""
    if not total_variance:
        return 1
    return 1 / sum(
        (component.variance / total_variance) ** 2 / component.degrees_of_freedom
        for component in components
    )

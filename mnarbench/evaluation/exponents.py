"""Recall from clicks without propensities, under a range of guesses about exposure.

Clicks do not identify the propensities. The usual guess makes them proportional to a power of the
item's number of clicks (Yang et al., RecSys 2018).
"""

from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.evaluation.evaluator import LogEvaluator
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.log_sample import LogSample
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.rankings import add_rankings
from mnarbench.evaluation.records import EvaluationResult, ExponentInterval, ExponentVerdict
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.metrics.registry import get_metric

EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)


def add_exponent_sweep(
    result: EvaluationResult, sample: LogSample, inputs: LogInputs, options: EvaluationOptions
) -> None:
    """Add to `result` the pooled recall and its verdicts at each of `EXPONENTS`.

    Args:
        result: The evaluation so far.
        sample: The clicks.
        inputs: The models' predictions.
        options: Supplies the values of K.
    """
    log = inputs.dataset.log
    population = inputs.population
    _, item = log.encode_ids(population.users, population.items)
    click_counts = count_interactions(item, population.excluded.item, population.shape[1])
    rarity = click_counts.max() / np.maximum(click_counts, 1)
    weightings = [(rarity**exponent)[item] for exponent in EXPONENTS]
    for cutoff in options.metrics_by_cutoff:
        metric = get_metric(f"recall@{cutoff}")
        assert isinstance(metric, RankingMetric)
        models = {
            name: model
            if metric.name in model.rankings
            else add_rankings(model, [metric], population)
            for name, model in inputs.models.items()
        }
        evaluator = LogEvaluator(sample, replace(inputs, models=models), {}, options)
        outcomes = evaluator.evaluate_weightings(metric, "SNIPS", weightings)
        for exponent, (intervals, verdicts) in zip(EXPONENTS, outcomes, strict=True):
            result.exponents += [
                ExponentInterval(**vars(row), exponent=exponent) for row in intervals
            ]
            result.exponent_verdicts += [
                ExponentVerdict(**vars(verdict), exponent=exponent) for verdict in verdicts
            ]


def count_interactions(logged_ids: Array, excluded_ids: Array, id_count: int) -> Array:
    """Return how often each of `id_count` users or items is in `logged_ids` or `excluded_ids`."""
    counts: Array = np.bincount(logged_ids, minlength=id_count)
    return counts + np.bincount(excluded_ids, minlength=id_count)

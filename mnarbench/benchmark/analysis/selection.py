"""Model selection: the scenarios are candidates, and each estimator selects one in each trial."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.stats import ROUNDING_TOLERANCE
from mnarbench.benchmark.analysis.bounds import compute_bound_verdict
from mnarbench.benchmark.analysis.monte_carlo import (
    ignore_overflow,
    measure_mean,
    measure_proportion,
    select_shared_trials,
)
from mnarbench.benchmark.store.records import RunData, Series
from mnarbench.estimation.theory import compute_generalization_margin
from mnarbench.metrics.registry import get_metric


@dataclass(frozen=True)
class SelectionRecord:
    """How well one estimator selects among the candidates."""

    settings: dict[str, Any]
    loss: str
    estimator: str
    oracle: bool
    candidates: int
    best: str  # the candidate with the best truth
    best_truth: float
    trials: int
    most_picked: str
    hit_rate: float | None  # the fraction of the trials in which it selects the best
    hit_rate_mcse: float | None
    regret: float | None  # by how much the truth of the selected candidate is worse than the best
    regret_mcse: float | None
    # The generalization bound, where it applies, with Ê and P̂ held at their limits.
    eta: float
    bound: float | None = None  # its mean; a lower bound where higher is better
    slack: float | None = None  # the mean distance from the selected candidate's truth to its bound
    violations: int | None = None
    holds: bool | None = None


class _GeneralizationCheck(NamedTuple):
    """The last fields of `SelectionRecord`. All are None if the bound does not apply."""

    bound: float | None = None
    slack: float | None = None
    violations: int | None = None
    holds: bool | None = None


def evaluate_model_selection(run: RunData, eta: float) -> list[SelectionRecord]:
    """Return a record for each sweep point, loss and estimator of `run`.

    Args:
        run: The trials. Without shared masks and two or more scenarios, there are no records.
            A scenario with a `versus` estimates a difference, so it is no candidate.
        eta: The probability with which the generalization bound may fail.
    """
    if not run.study.shared_masks:
        return []
    records = []
    for loss_run in run.split_by_loss():
        for candidates in _group_candidates(loss_run):
            record = _evaluate_estimator(candidates, eta)
            if record is not None:
                records.append(record)
    return records


def _group_candidates(run: RunData) -> list[list[Series]]:
    """Return the series of all candidates for each point and estimator of a `run` of one loss."""
    groups: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for series in run.series:
        if not _is_difference(run, series.metadata.scenario, series.metadata.settings):
            groups[series.key.point, series.key.estimator].append(series)
    scenarios = run.scenarios
    complete_groups = []
    for group in groups.values():
        settings = group[0].metadata.settings
        candidate_count = sum(not _is_difference(run, name, settings) for name in scenarios)
        # An estimator that ran on only some of the candidates is not comparable with the others.
        if len(group) == candidate_count >= 2:
            complete_groups.append(group)
    return complete_groups


def _is_difference(run: RunData, scenario: str, settings: dict[str, Any]) -> bool:
    """Whether `scenario` has a `versus` at the sweep point with `settings`."""
    model = run.study.scenarios.get(scenario)
    return bool(settings.get(f"scenarios.{scenario}.versus", model and model.versus))


@ignore_overflow
def _evaluate_estimator(candidates: list[Series], eta: float) -> SelectionRecord | None:
    """Return None if no trial has an estimate for all `candidates`."""
    metadata = candidates[0].metadata
    # Multiplied by this sign, the lowest value is the best under every metric.
    sign = -1 if get_metric(metadata.loss).higher_is_better else 1
    signed_truths = sign * np.array([series.metadata.truth for series in candidates])
    signed_estimates = select_shared_trials([sign * series.estimate for series in candidates])
    selected_indices = np.argmin(signed_estimates, axis=0)
    if len(selected_indices) == 0:
        return None

    lowest_truth = signed_truths.min()
    regrets = signed_truths[selected_indices] - lowest_truth
    hit_rate = measure_proportion(regrets <= ROUNDING_TOLERANCE * abs(lowest_truth))
    mean_regret = measure_mean(regrets)
    best_candidate = candidates[signed_truths.argmin()]
    most_selected_candidate = candidates[np.bincount(selected_indices).argmax()]
    bound_check = _check_generalization_bound(candidates, signed_truths, sign, eta)
    return SelectionRecord(
        settings=metadata.settings,
        loss=metadata.loss,
        estimator=metadata.estimator,
        oracle=metadata.oracle,
        candidates=len(candidates),
        best=best_candidate.metadata.scenario,
        best_truth=sign * float(lowest_truth),
        trials=len(selected_indices),
        most_picked=most_selected_candidate.metadata.scenario,
        hit_rate=hit_rate.value,
        hit_rate_mcse=hit_rate.mcse,
        regret=mean_regret.value,
        regret_mcse=mean_regret.mcse,
        eta=eta,
        **bound_check._asdict(),
    )


def _check_generalization_bound(
    candidates: list[Series], signed_truths: Array, sign: int, eta: float
) -> _GeneralizationCheck:
    """Check the bound at the level `eta`. It applies if all `candidates` have a theory."""
    theories = [series.metadata.theory for series in candidates if series.metadata.theory]
    if len(theories) < len(candidates):
        return _GeneralizationCheck()

    held_estimates = np.array(select_shared_trials([sign * series.held for series in candidates]))
    selected_indices = held_estimates.argmin(axis=0)
    selected_truths = signed_truths[selected_indices]
    margins = np.array(
        [compute_generalization_margin(theories, theory, eta) for theory in theories]
    )
    bounds = held_estimates.min(axis=0) + margins[selected_indices]
    is_violated = selected_truths > bounds + ROUNDING_TOLERANCE * np.abs(bounds)
    violation_count = int(np.count_nonzero(is_violated))
    return _GeneralizationCheck(
        bound=sign * float(bounds.mean()),
        slack=float((bounds - selected_truths).mean()),
        violations=violation_count,
        holds=compute_bound_verdict(violation_count, len(selected_indices), eta),
    )

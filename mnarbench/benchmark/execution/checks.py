"""Refusing a plan that cannot run, before any time goes into it."""

from math import prod

from mnarbench._utils.resources import check_memory
from mnarbench.benchmark.plan import Plan
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.simulation.draws import CellIds
from mnarbench.simulation.ratings import ShareRatings

BYTES_PER_ESTIMATE = 24


def check_tasks(plan: Plan, tasks: list[Task], is_local: bool) -> None:
    """Raise `InputError` if a world of `tasks` cannot be built, or `plan` cannot fit in memory.

    The memory of the worlds counts only if the command `is_local`.
    """
    series_count = len(plan.request.list_series())
    trials = plan.request.trials
    check_memory(
        BYTES_PER_ESTIMATE * series_count * trials,
        f"{trials:,} trials of {series_count:,} series of estimates",
    )
    for task in tasks:
        with task.label_errors():
            task.spec.check_settings(plan.matrices)
        if is_local:
            cell_count = prod(task.spec.shape)
            check_memory(cell_count * _estimate_bytes_per_cell(task), f"{cell_count:,} cells")


def _estimate_bytes_per_cell(task: Task) -> int:
    """A lower bound: the peak of the stage that needs the most."""
    spec = task.spec
    for_ratings = 0 if isinstance(spec.ratings, ShareRatings) else 17
    for_propensities = 24 if spec.observation.varies_by_cell else 0
    for_trials = 4 * (not spec.is_pooled) + 4 * (task.cell_ids is not CellIds.NONE)
    return max(for_ratings, for_propensities, for_trials)

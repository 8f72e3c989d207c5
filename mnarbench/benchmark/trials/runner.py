"""Running the trials of a task."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from mnarbench._utils.cache import LockingCache
from mnarbench.benchmark.trials.job_runner import DrawCaches, JobRunner
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.benchmark.trials.tasks import Task, TaskResult
from mnarbench.estimation.imputation.base import NO_EDGES
from mnarbench.simulation.cache import WorldCache


def run_task(
    task: Task, worlds: WorldCache, seconds: float, stopped: Callable[[], bool] | None = None
) -> TaskResult:
    """Run the trials of `task` until they are complete, time is up, or an estimator fails.

    Args:
        task: What to run.
        worlds: Provides the task's world.
        seconds: The approximate time limit, which lets a slow estimator's trials be stored early.
        stopped: Polled between trials or blocks of them. The task ends once it returns true.
    """
    with task.label_errors():
        sampler, world_cache = worlds.get_sampler(task.spec)
        runners = [JobRunner(job, task, sampler, world_cache, worlds) for job in task.jobs]
        deadline = time.monotonic() + seconds
        next_trial = task.trials.start
        for completed_trials in _run_trials(task, runners):
            next_trial = completed_trials.stop
            is_stopped = stopped is not None and stopped()
            has_failed = any(runner.failures for runner in runners)
            if is_stopped or has_failed or time.monotonic() > deadline:
                break

    chunks = []
    failures: dict[str, str] = {}
    for runner in runners:
        chunks += runner.build_trial_chunks(next_trial)
        failures |= runner.failures
    return TaskResult(chunks, range(next_trial, task.trials.stop), failures)


def _run_trials(task: Task, runners: list[JobRunner]) -> Iterator[range]:
    """Run the trials of `task` in order, and yield each range that all `runners` have completed."""
    has_plugins = bool(task.jobs[0].plugins)
    # Only the jobs of one point and metric share weights, and they are consecutive.
    job_counts = Counter((repr(job.settings), job.metric) for job in task.jobs)
    weights_capacity = max(job_counts.values())
    for draw in runners[0].scenario.draw_masks(task.path, task.trials, task.cell_ids):
        # A block can extend beyond the task's trials.
        start = max(draw.trials.start, task.trials.start)
        stop = min(draw.trials.stop, task.trials.stop)
        trials = range(start, stop)
        caches = DrawCaches(LockingCache(len(runners)), LockingCache(weights_capacity))
        if not has_plugins:
            for runner in runners:
                runner.run_built_ins(draw, caches, trials)
            yield trials
            continue

        job_batches = [runner.prepare_batches(draw, caches, NO_EDGES) for runner in runners]
        for trial in trials:
            block_index = trial - draw.trials.start if task.path is TrialPath.POOLED else None
            for runner, batches in zip(runners, job_batches, strict=True):
                runner.run_plugins(batches, trial, block_index)
            yield range(trial, trial + 1)

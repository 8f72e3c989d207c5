"""The Python functions of the simulation benchmark: `simulate`, `estimate`, `sweep` and `load`."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mnarbench._utils.arguments import NameOrNames, ProgressCallback, StrPath, to_name_list
from mnarbench._utils.resources import MAX_TRIALS
from mnarbench.benchmark.options import (
    EstimateOptions,
    EstimatorSpecs,
    RunSelector,
    require_integer,
)
from mnarbench.benchmark.results import Results
from mnarbench.benchmark.store.lookup import open_run_for_reading, open_run_for_writing
from mnarbench.benchmark.store.query import select_run_data
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.metrics.registry import get_metric
from mnarbench.plugins.plugin import PluginSpec
from mnarbench.study.overrides import list_scenario_names
lazy from mnarbench.benchmark.execution.command import execute_plan
lazy from mnarbench.benchmark.plan import create_plan
lazy from mnarbench.benchmark.simulate import Simulation
lazy from mnarbench.benchmark.store.matrices import create_matrix_store

logger = logging.getLogger(__name__)


def simulate(
    study: StrPath | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    scenarios: NameOrNames = (),
    masks: int = 1,
    results: StrPath | None = None,
) -> Simulation:
    """Generate a study's ratings, propensities, predictions and masks.

    Args:
        study, overrides, seed, scenarios: As for `estimate`.
        masks: The number of trials whose masks are written.
        results: The directory under which the matrices are written. By default nothing is.

    Returns:
        An object that generates each matrix on demand.
    """
    masks = require_integer("masks", masks)
    if not 0 <= masks <= MAX_TRIALS:
        raise InputError(t"{Parameter('masks')} must be from 0 to {MAX_TRIALS:,}, not {masks:,}")
    run = open_run_for_writing(RunSelector(study, overrides, seed, results))
    store = create_matrix_store(run)
    simulation = Simulation(run.resolved_study, to_name_list(scenarios), store)
    run.log_start_message()
    if run.directory is not None:
        simulation.save_matrices(run.directory, masks)
        run.write_manifest()
    return simulation


def estimate(
    study: StrPath | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    scenarios: NameOrNames = (),
    estimators: PluginSpec | EstimatorSpecs = (),
    loss: NameOrNames = (),
    trials: int | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    results: StrPath | None = None,
    resume: bool = False,
    progress: ProgressCallback | None = None,
) -> Results:
    """Run trials 0 to `trials` − 1, as far as they are not yet stored in `results`.

    Args:
        study: The name of a shipped study, or a TOML file. With no `study`, `overrides` or `seed`,
            the latest run in `results` is continued, or else wang2019 is started.
        overrides: New values for dotted keys of the study, as in `{"propensity.beta": 0.5}`.
        seed: Replaces the study's seed.
        scenarios: Their names. By default, all.
        estimators: Names such as "NCIS(cap=10)", "DR(propensity=logistic)" or "FILE.py:NAME";
            functions; or entries of `[estimators]`, as in `{"kind": "DR", "propensity": function}`.
            A mapping gives them names of your own. By default, the study's.
        loss: One name or several. By default, the study's.
        trials: The total, counting those that are stored. By default, the study's or 1,000.
        vary: Dotted keys with their values, for a sweep over their grid. If it is empty, the
            study's `[sweep]` table is used.
        jobs: The threads or processes to use. By default, one for each core.
        scheduler: The address of a Dask scheduler to run on.
        results: The directory that holds the runs. By default nothing is written.
        resume: Reuse the stored trials of your own functions, if their source files and parameters
            are unchanged and a replay gives the same numbers. By default they are recomputed.
        progress: Called periodically with the share of the work that is done.

    Returns:
        The results. If a user's estimator fails, the others finish and `failures` says why.
    """
    if isinstance(estimators, str) or callable(estimators):
        estimators = [estimators]
    options = EstimateOptions(
        scenarios=to_name_list(scenarios),
        estimators=estimators,
        losses=to_name_list(loss),
        trials=trials,
        vary=vary,
        jobs=jobs,
        scheduler=scheduler,
        resume=resume,
        progress=progress,
    )
    run = open_run_for_writing(RunSelector(study, overrides, seed, results))
    plan = create_plan(run, options)
    failures = execute_plan(run, plan, options)
    for name, reason in failures.items():
        logger.error("The estimator %s %s", name, reason)
    points = plan.request.points
    data = select_run_data(
        run,
        sweep=bool(plan.request.vary),
        scenarios={scenario for point in points for scenario in point.scenarios},
        losses={name for point in points for name in point.losses},
        is_command_output=True,
    )
    return Results(data, failures)


def sweep(
    study: StrPath | None = None, vary: Mapping[str, Iterable[Any]] | None = None, **options: Any
) -> Results:
    """`estimate`, with the same arguments, at every point of the grid `vary`.

    By default the grid is the study's `[sweep]` table.
    """
    return estimate(study, vary=vary or {}, **options)


def load(
    results: StrPath = "results",
    study: StrPath | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    scenarios: NameOrNames = (),
    loss: NameOrNames = (),
    sweep: bool | None = None,
) -> Results:
    """Open a stored run.

    Args:
        results: The directory that holds the runs.
        study, overrides, seed: Those that the run was made with. By default, the latest run.
        scenarios, loss: Show only these. By default, all that are stored.
        sweep: True for the latest sweep, False for the plain study. By default, whichever ran last.

    Returns:
        The results, as `estimate` gives them.
    """
    run = open_run_for_reading(RunSelector(study, overrides, seed, results), Path(results))
    logger.info("Run %s.", run.directory)
    scenario_names = to_name_list(scenarios)
    if scenario_names:
        all_names = list_scenario_names(run.resolved_study.study)
        scenario_names = [resolve_name(name, all_names, "scenario") for name in scenario_names]
    losses = [get_metric(name).name for name in to_name_list(loss)]
    data = select_run_data(run, sweep, scenario_names, losses)
    if not data.series:
        filters = [*scenario_names, *losses]
        if sweep:
            filters.append("a sweep")
        raise InputError(
            f"{run.directory} has no trials of {', '.join(filters) or 'the plain study'}. "
            f"Run mnarbench estimate or sweep."
        )
    if data.stored_count < data.requested_count:
        logger.warning(
            "The run is unfinished: it has %d%% of its trials. "
            "To continue it, repeat its command with --resume.",
            data.stored_count * 100 // data.requested_count,
        )
    return Results(data)

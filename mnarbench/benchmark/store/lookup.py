"""Finding and opening the run that a command's arguments select."""

import logging
from pathlib import Path

from mnarbench._utils.config import to_json_compatible
from mnarbench._utils.files import escape_file_name
from mnarbench.benchmark.options import RunSelector
from mnarbench.benchmark.store.run import LATEST_RUN_FILE, MANIFEST_FILE, Run, read_manifest
from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.storage.envelope import FITS_DIRECTORY
from mnarbench.study.loading import ResolvedStudy, load_study
from mnarbench.study.schema import parse_study

logger = logging.getLogger(__name__)


def open_run_for_writing(selector: RunSelector) -> Run:
    """The run that `selector` names or else the latest, with its study file as it now is."""
    results_directory = selector.results_directory
    latest = None
    if selector.selects_latest and results_directory is not None:
        latest = _open_latest_run(results_directory)
    if latest is None:
        return _open_run(_load_selected_study(selector), results_directory)

    resolved_study = latest.resolved_study.reload_study_file()
    if resolved_study.study != latest.resolved_study.study:
        logger.warning(
            "%s has changed since the latest run, and its new settings apply.", resolved_study.file
        )
    try:
        identity = resolved_study.identity
    except InputError as error:
        raise InputError(
            t"{error}. If it has moved, give the run's {Parameter('study')} and "
            t"{Parameter('overrides')} again."
        ) from None
    if identity != latest.identity:  # A setting or a matrix has changed, which makes another run.
        return _open_run(resolved_study, results_directory)
    latest.resolved_study = resolved_study
    return latest


def open_run_for_reading(selector: RunSelector, results_directory: Path) -> Run:
    """The run in `results_directory` that `selector` names, or else the latest.

    Raises:
        InputError: If there is no such run, or it has nothing to report.
    """
    if selector.selects_latest:
        run = _open_latest_run(results_directory)
    else:
        run = _open_run(_load_selected_study(selector), results_directory)
    if run is None or not run.requests:
        reason = _explain_missing_results(run, results_directory)
        raise InputError(f"there is nothing to report: {reason}")
    return run


def _load_selected_study(selector: RunSelector) -> ResolvedStudy:
    return load_study(selector.study, selector.overrides, to_json_compatible(selector.seed))


def _open_run(resolved_study: ResolvedStudy, results_directory: Path | None) -> Run:
    identity = resolved_study.identity
    if results_directory is None:
        return Run(resolved_study, identity, None)
    study = resolved_study.study
    name = f"{escape_file_name(study.name)}-seed{study.seed}-{identity}"
    return Run(resolved_study, identity, results_directory / name)


def _open_latest_run(results_directory: Path) -> Run | None:
    directory = _find_latest_directory(results_directory)
    if directory is None:
        return None
    envelope = read_manifest(directory)
    manifest = envelope.content
    resolved_study = ResolvedStudy(
        parse_study(manifest.settings),
        manifest.overrides,
        manifest.file,
        seed_is_overridden=manifest.seed_is_overridden,
    )
    return Run(resolved_study, envelope.run, directory)


def _find_latest_directory(results_directory: Path) -> Path | None:
    manifests = {path.parent.name: path for path in results_directory.glob(f"*/{MANIFEST_FILE}")}
    if not manifests:
        return None
    marker = results_directory / LATEST_RUN_FILE
    if marker.is_file():
        name = marker.read_text(encoding="utf-8", errors="replace")
        if name in manifests:
            return manifests[name].parent
    # A run that was copied here, or one that remains after a deletion, has no marker.
    return max(manifests.values(), key=_get_modification_time).parent


def _get_modification_time(path: Path) -> float:
    return path.stat().st_mtime


def _explain_missing_results(run: Run | None, results_directory: Path) -> str:
    if run is not None and run.series:
        return (
            f"{run.directory} has trials, but no record of what was requested. "
            f"Repeat the command that made them."
        )
    if run is not None:
        return f"no trials in {run.directory}. Run mnarbench estimate first."
    fit_count = len(list(results_directory.glob(f"{FITS_DIRECTORY}/*.json")))
    if fit_count:
        return (
            f"{results_directory} has {format_count(fit_count, 'finished fit')} of train, and no "
            f"run of estimate. Open a finished training with load_training, or continue one as in "
            f"mnarbench train --resume."
        )
    return f"no run in {results_directory}. Run mnarbench estimate first."

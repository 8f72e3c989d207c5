"""The record of the latest finished training, and the marker of a later, unfinished one."""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from mnarbench._utils.files import WriteError, write_bytes
from mnarbench._utils.hashing import find_changed_files
from mnarbench.errors import InputError, Parameter
from mnarbench.storage.envelope import (
    FITS_DIRECTORY,
    Envelope,
    InvalidFileError,
    encode_envelope,
    read_envelope,
)
from mnarbench.storage.migration import find_files_changed_since
from mnarbench.storage.software import describe_software, is_current_software
from mnarbench.training.experiment.record import ExperimentRecord
from mnarbench.training.records import TrainingRecord

logger = logging.getLogger(__name__)

# Both paths are relative to the results directory.
LATEST_RECORD_PATH = Path(FITS_DIRECTORY, ".latest")
_UNFINISHED_MARKER_PATH = Path(FITS_DIRECTORY, ".unfinished")
_TRAINING_ENVELOPE_ID = "training"
_EXPERIMENT_ENVELOPE_ID = "experiment"

type LatestRecord = TrainingRecord | ExperimentRecord


def list_trainings(record: LatestRecord) -> list[TrainingRecord]:
    """The training of each data set of `record`."""
    return list(record.datasets.values()) if isinstance(record, ExperimentRecord) else [record]


def write_latest_record(results_directory: Path, record: LatestRecord) -> None:
    """Store `record` as the latest finished training in `results_directory`."""
    path = results_directory / LATEST_RECORD_PATH
    is_experiment = isinstance(record, ExperimentRecord)
    envelope_id = _EXPERIMENT_ENVELOPE_ID if is_experiment else _TRAINING_ENVELOPE_ID
    write_bytes(path, encode_envelope(record, envelope_id, path.parent), record.input_paths)


def read_latest_record(results_directory: Path) -> LatestRecord:
    """The latest finished training in `results_directory`. Logs a warning if it is outdated."""
    path = results_directory / LATEST_RECORD_PATH
    try:
        envelope = _read_latest_envelope(path)
    except InvalidFileError:
        if path.exists():
            reason = f"{path} is damaged"
        else:
            reason = f"no training has finished in {results_directory}"
        raise InputError(
            t"{reason}. Run train first. With {Parameter('resume', True)} it reuses stored fits."
        ) from None
    trainings = list_trainings(envelope.content)
    for training in trainings:
        training.versions = envelope.versions
    # The last training of an experiment lists the inputs of all of them.
    _warn_if_outdated(trainings[-1], results_directory)
    return envelope.content


def _read_latest_envelope(path: Path) -> Envelope[TrainingRecord] | Envelope[ExperimentRecord]:
    if read_envelope(path, msgspec.Raw, None).run == _EXPERIMENT_ENVELOPE_ID:
        return read_envelope(path, ExperimentRecord, _EXPERIMENT_ENVELOPE_ID)
    return read_envelope(path, TrainingRecord, _TRAINING_ENVELOPE_ID)


def write_unfinished_marker(
    results_directory: Path, command_id: str, input_paths: Collection[str]
) -> None:
    """Record in `results_directory` that the command `command_id` has started.

    A directory that is not writable is no error, because every fit may already be stored there.
    The marker never replaces one of `input_paths`.
    """
    with suppress(WriteError):
        write_bytes(results_directory / _UNFINISHED_MARKER_PATH, command_id.encode(), input_paths)


def remove_unfinished_marker(results_directory: Path, command_id: str) -> None:
    """Remove the marker of `command_id` from `results_directory`, but not a later command's."""
    path = results_directory / _UNFINISHED_MARKER_PATH
    with suppress(OSError):
        if path.read_bytes() == command_id.encode():
            path.unlink()


def _warn_if_outdated(record: TrainingRecord, results_directory: Path) -> None:
    if (results_directory / _UNFINISHED_MARKER_PATH).exists():
        logger.warning(
            "A later training in %s is unfinished, so these are the results of an earlier one. "
            "To continue it, repeat its command with --resume.",
            results_directory,
        )
    if not is_current_software(record.versions):
        logger.warning("These models were trained by %s.", describe_software(record.versions))
    changed_paths = find_changed_files(record.input_digests)
    changed_paths += find_files_changed_since(record.input_times)
    for path in changed_paths:
        logger.warning("%s has changed since these models were trained. Run train again.", path)

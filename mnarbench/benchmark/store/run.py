"""A run's directory.

A file is complete or absent, and is deleted only after its replacement is complete. So no lock is
needed for two processes to share a run, and a killed one leaves nothing to repair.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from copy import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from mnarbench._utils.config import to_json_compatible
from mnarbench._utils.files import write_bytes
from mnarbench._utils.hashing import hash_bytes
from mnarbench.benchmark.store.records import Request, Series, SeriesKey, TrialChunk
from mnarbench.benchmark.store.shards import read_shard, write_shard
from mnarbench.errors import InputError, Parameter
from mnarbench.storage.envelope import (
    Envelope,
    InvalidFileError,
    NewerFormatError,
    encode_envelope,
    read_envelope,
)
from mnarbench.storage.software import get_software_versions
from mnarbench.study.loading import ResolvedStudy

logger = logging.getLogger(__name__)

MANIFEST_FILE = "run.json"
REQUESTS_DIRECTORY = "_requests"
TRIALS_DIRECTORY = "_trials"
LATEST_RUN_FILE = ".latest"  # in the results directory


class Manifest(msgspec.Struct):
    """The stored form of a `ResolvedStudy`."""

    settings: dict[str, Any]
    overrides: dict[str, Any]
    file: str | None
    seed_is_overridden: bool


class Run:
    """The requests and trials of one study with one set of overrides and one seed.

    Args:
        resolved_study: The study.
        identity: The hash that the run's files carry.
        directory: Where it is stored, and is read from. With None it exists only in memory.

    Attributes:
        requests: From the earliest to the latest.
        series: The stored trials. An unknown key gives a series without chunks.
    """

    def __init__(
        self, resolved_study: ResolvedStudy, identity: str, directory: Path | None
    ) -> None:
        self.resolved_study = resolved_study
        self.identity = identity
        self.directory = directory
        self.requests: list[Request] = []
        self.series: dict[SeriesKey, Series] = defaultdict(Series)
        self._keys_by_shard: dict[Path, set[SeriesKey]] = {}
        self._input_paths = set(resolved_study.input_paths)
        if directory is not None:
            self._read_directory(directory)

    def log_start_message(self) -> None:
        """Log which directory a command adds to, if the run has one."""
        if self.directory is not None:
            verb = "Continuing" if self.directory.exists() else "Starting"
            logger.info("%s the run %s.", verb, self.directory)

    def write_manifest(self) -> None:
        """Store the settings, and mark this run as the latest."""
        if self.directory is None:
            return
        manifest = Manifest(
            to_json_compatible(self.resolved_study.study),
            dict(self.resolved_study.overrides),
            self.resolved_study.file,
            self.resolved_study.seed_is_overridden,
        )
        content = msgspec.json.format(encode_envelope(manifest, self.identity, self.directory))
        write_bytes(self.directory / MANIFEST_FILE, content, self._input_paths)
        marker_path = self.directory.parent / LATEST_RUN_FILE
        write_bytes(marker_path, self.directory.name.encode(), self._input_paths)

    def add_request(self, request: Request) -> None:
        """Make `request` the latest one and store it. If writing fails, it remains in memory."""
        sequences = [0, *(earlier.sequence for earlier in self.requests)]
        if self.directory is not None:  # Another process may have stored a request meanwhile.
            paths = self.directory.glob(f"{REQUESTS_DIRECTORY}/*")
            prefixes = [path.name.partition("-")[0] for path in paths]
            sequences += [int(prefix) for prefix in prefixes if prefix.isdecimal()]
        self.requests.append(replace(request, sequence=max(sequences) + 1))
        self._input_paths.update(*request.inputs.values())
        self.write_manifest()
        self._write_request(self.requests[-1])

    def replace_latest_request(self, request: Request) -> None:
        """Store `request` in place of the one that `add_request` stored last."""
        previous = self.requests[-1]
        self.requests[-1] = replace(request, sequence=previous.sequence)
        self._write_request(self.requests[-1])
        if self.directory is not None and self.requests[-1] != previous:
            _get_request_path(self.directory, previous).unlink(missing_ok=True)

    def add_chunks(self, chunks: list[TrialChunk]) -> None:
        """Store `chunks`, which cover the same trials."""
        versions = get_software_versions()
        chunks = [_drop_overflowed_theory(chunk)._replace(versions=versions) for chunk in chunks]
        self._index_chunks(chunks)
        if self.directory is not None and chunks:
            write_shard(self.directory / TRIALS_DIRECTORY, chunks, self.identity, self._input_paths)

    def delete_series(self, keys: Collection[SeriesKey]) -> None:
        """Delete each shard that was read at the start and holds no other series than `keys`."""
        for path, shard_keys in self._keys_by_shard.items():
            if all(key in keys for key in shard_keys):
                with suppress(OSError):  # A file that remains only takes disk space.
                    path.unlink()

    def _read_directory(self, directory: Path) -> None:
        if (directory / MANIFEST_FILE).exists():
            try:
                read_manifest(directory)
            except NewerFormatError:
                raise
            except InputError as error:  # The settings are known, so it can be rewritten.
                logger.warning("%s", error.format_for_command_line())
        read_request = partial(read_envelope, content_type=Request, owner_id=self.identity)
        for _, envelope in _read_valid_files(directory / REQUESTS_DIRECTORY, read_request):
            self.requests.append(envelope.content)
        self.requests.sort(key=attrgetter("sequence"))
        read_chunks = partial(read_shard, run_identity=self.identity)
        for path, chunks in _read_valid_files(directory / TRIALS_DIRECTORY, read_chunks):
            self._index_chunks(chunks)
            self._keys_by_shard[path] = {chunk.metadata.key for chunk in chunks}

    def _write_request(self, request: Request) -> None:
        if self.directory is not None:
            path = _get_request_path(self.directory, request)
            content = encode_envelope(request, self.identity, path.parent)
            write_bytes(path, content, self._input_paths)

    def _index_chunks(self, chunks: list[TrialChunk]) -> None:
        for chunk in chunks:
            series = self.series[chunk.metadata.key]
            if series.chunks and not series.metadata.has_same_truth(chunk.metadata):
                raise InputError(
                    t"scenario {chunk.metadata.scenario} is no longer the world of earlier "
                    t"trials: a matrix that it reads has changed. "
                    t"Start again with another {Parameter('results')} directory."
                )
            series.chunks.append(chunk)


def read_manifest(directory: Path) -> Envelope[Manifest]:
    """The manifest of the run in `directory`. Raises `InputError` if it is unusable."""
    path = directory / MANIFEST_FILE
    try:
        return read_envelope(path, Manifest, None)
    except InvalidFileError:
        raise InputError(
            t"{path} is damaged, or not mnarbench's. The command that made the run, with its "
            t"{Parameter('study')}, {Parameter('overrides')} and {Parameter('seed')}, rewrites it."
        ) from None


def _get_request_path(directory: Path, request: Request) -> Path:
    digest = hash_bytes(msgspec.json.encode(request))
    return directory / REQUESTS_DIRECTORY / f"{request.sequence}-{digest}.json"


def _read_valid_files[T](
    directory: Path, read_file: Callable[[Path], T]
) -> Iterator[tuple[Path, T]]:
    """Each valid file in `directory`, with the result of `read_file`. The others are logged."""
    # Hidden files are writes in progress, or belong to the operating system.
    for path in sorted(directory.glob("[!.]*")):
        try:
            yield path, read_file(path)
        except InvalidFileError as error:
            if not path.exists():
                continue  # Another command has just replaced it.
            logger.warning(
                "Skipped %s: %s. Move it away; if it held trials, its command recomputes them.",
                path,
                error,
            )


def _drop_overflowed_theory(chunk: TrialChunk) -> TrialChunk:
    """A theory whose sums overflowed bounds nothing, and JSON cannot hold it."""
    theory = chunk.metadata.theory
    if theory is None or all(map(math.isfinite, msgspec.structs.astuple(theory))):
        return chunk
    return chunk._replace(metadata=replace(chunk.metadata, theory=None), held=None)

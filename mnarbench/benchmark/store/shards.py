"""Shards: the files that hold a run's trials, each for some series and a range of trials."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from numpy.lib import format as npy_format

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import open_atomic
from mnarbench._utils.hashing import hash_bytes
from mnarbench.benchmark.store.records import SeriesMetadata, TrialChunk
from mnarbench.storage.envelope import convert_read_errors, decode_envelope, encode_envelope
from mnarbench.storage.migration import upgrade_trial_arrays


class _ShardHeader(msgspec.Struct):
    start: int
    series: list[SeriesMetadata]


def write_shard(
    directory: Path, chunks: list[TrialChunk], run_identity: str, input_paths: Iterable[str]
) -> None:
    """Write one shard.

    Args:
        directory: Where the file goes.
        chunks: The series, which all cover the same trials.
        run_identity: Of the run that they belong to.
        input_paths: The files that must not be replaced.
    """
    start = chunks[0].start
    header = _ShardHeader(start, [chunk.metadata for chunk in chunks])
    encoded_header = np.frombuffer(encode_envelope(header, run_identity, directory), np.uint8)
    columns = {
        "estimate": [chunk.estimate for chunk in chunks],
        "margins": [chunk.margins for chunk in chunks],
        "held": [chunk.held for chunk in chunks if chunk.held is not None],
    }
    # The same work gets the same name, so two processes that both do it leave one file.
    digest = hash_bytes(msgspec.json.encode([chunk.metadata.key for chunk in chunks]))
    path = directory / f"{start}-{chunks[0].stop}-{digest}.npz"
    with open_atomic(path, input_paths) as file, zipfile.ZipFile(file, "w") as archive:
        with archive.open("header.npy", "w", force_zip64=True) as member:
            np.save(member, encoded_header)
        for name, arrays in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_stacked_arrays(member, arrays)


def _write_stacked_arrays(file: IO[bytes], arrays: list[Array]) -> None:
    """Like `np.save(file, np.array(arrays))` for `arrays` of one shape, without its two copies."""
    if not arrays:
        np.save(file, np.empty(0))
        return
    dtype = np.result_type(*arrays)
    header = {
        "descr": npy_format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": (len(arrays), *arrays[0].shape),
    }
    npy_format.write_array_header_1_0(file, header)
    for array in arrays:
        file.write(np.ascontiguousarray(array, dtype).data)


def read_shard(path: Path, run_identity: str) -> list[TrialChunk]:
    """The chunks at `path`. Raises `InvalidFileError` unless it is intact and of `run_identity`."""
    with convert_read_errors(), zipfile.ZipFile(path) as archive:
        # Only reading a member to its end verifies its checksum, which np.load need not do.
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
        }
        envelope = decode_envelope(arrays["header"].tobytes(), _ShardHeader, path, run_identity)
        arrays = upgrade_trial_arrays(arrays, envelope.format)
        start = envelope.content.start
        remaining_held = list(arrays["held"])
        chunks = []
        for label, estimate, margins in zip(
            envelope.content.series, arrays["estimate"], arrays["margins"], strict=True
        ):
            held = remaining_held.pop(0) if label.theory else None
            chunks.append(TrialChunk(label, start, estimate, margins, held, envelope.versions))
        return chunks

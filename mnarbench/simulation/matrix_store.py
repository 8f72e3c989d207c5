"""A disk cache of the matrices that take a fit to compute."""

import hashlib
import io
import logging
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import WriteError, open_atomic
from mnarbench._utils.hashing import DIGEST_LENGTH

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MatrixStore:
    """Matrices by the content of all that they are computed from, so that none can be stale.

    Attributes:
        directory: Has a file for each matrix. With None nothing is stored.
        software_digest: Identifies the code. A matrix that other code stored is replaced.
        input_paths: The files that must not be replaced.
    """

    directory: Path | None = None
    software_digest: str = ""
    input_paths: tuple[str, ...] = ()

    def get_or_compute(
        self, settings: object, arrays: Sequence[Array], compute: Callable[[], Array]
    ) -> Array:
        """Return the stored matrix or, if there is no intact one, compute and store it.

        Args:
            settings: With `arrays`, determines the matrix. Its `repr` is the same in every process.
            arrays: The data that the matrix is fitted to.
            compute: Computes the matrix.
        """
        if self.directory is None:
            return compute()
        digest = _hash_inputs(settings, arrays)
        path = self.directory / f"{digest}.npz"
        member_name = f"{digest}-{self.software_digest}"
        matrix = _read_matrix(path, member_name)
        if matrix is None:
            matrix = compute()
            self._write_matrix(path, member_name, matrix)
        return matrix

    def _write_matrix(self, path: Path, member_name: str, matrix: Array) -> None:
        try:
            with open_atomic(path, self.input_paths) as file:
                np.savez(file, allow_pickle=False, **{member_name: matrix})
        except WriteError as error:
            logger.warning("A fitted matrix is not cached: %s.", error)


def _hash_inputs(settings: object, arrays: Sequence[Array]) -> str:
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    digest = hashlib.sha256(repr((settings, layouts)).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def _read_matrix(path: Path, member_name: str) -> Array | None:
    """The array `member_name` of the archive at `path`, or None if it is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Only reading a member to its end verifies its checksum, which np.load need not do.
            content = archive.read(f"{member_name}.npy")
    except Exception:  # A damaged header makes zipfile raise exceptions of many types.
        return None
    matrix: Array = np.load(io.BytesIO(content), allow_pickle=False)
    return matrix

"""The cache of a run's completed and trained matrices."""

from mnarbench._utils.hashing import hash_values
from mnarbench.benchmark.store.run import Run
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.storage.software import get_software_key, get_software_versions

MATRICES_DIRECTORY = "_matrices"


def create_matrix_store(run: Run) -> MatrixStore:
    """The store in the directory of `run`. For a run without one, it stores nothing."""
    if run.directory is None:
        return MatrixStore()
    software_digest = hash_values(get_software_key(get_software_versions()))
    input_paths = tuple(run.resolved_study.input_paths)
    return MatrixStore(run.directory / MATRICES_DIRECTORY, software_digest, input_paths)

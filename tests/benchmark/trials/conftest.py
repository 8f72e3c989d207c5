import pytest

from mnarbench.benchmark.trials.job_runner import JobRunner
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.simulation import draws

PATHS_BY_DRAW_TYPE = {
    draws.PooledDraw: TrialPath.POOLED,
    draws.StratifiedDraw: TrialPath.STRATIFIED,
    draws.QuadratureDraw: TrialPath.QUADRATURE,
    draws.CellDraw: TrialPath.CELLS,
}


@pytest.fixture
def exercised_paths(monkeypatch):
    """By scenario and estimator, the path of the latest draw that the estimator was run on.

    Only trials in this process are recorded: use `jobs=1`, and no function from a file.
    """
    paths = {}

    class RecordingJobRunner(JobRunner):
        def __init__(self, job, *arguments):
            super().__init__(job, *arguments)
            self.estimator_names = [*job.built_in, *job.plugins]

        def prepare_batches(self, draw, *arguments):
            for name in self.estimator_names:
                paths[self.scenario.name, name] = PATHS_BY_DRAW_TYPE[type(draw)]
            return super().prepare_batches(draw, *arguments)

    monkeypatch.setattr("mnarbench.benchmark.trials.runner.JobRunner", RecordingJobRunner)
    return paths

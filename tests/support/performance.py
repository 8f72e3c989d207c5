"""`Performance` objects built from arrays of estimates, for tests of the statistics."""

import numpy as np

from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.store.records import Series, SeriesMetadata, TrialChunk
from mnarbench.estimation.intervals import Z95

TRUTH = 10.0


def create_series(estimates, name="X", stderr=1.0, theory=None, oracle=False):
    """Return a series of `estimates` of `TRUTH`. A NaN estimate also has NaN margins."""
    metadata = SeriesMetadata({}, "S", "mse", name, "", oracle, TRUTH, None, theory, None)
    margins = np.tile(Z95 * stderr + 0 * estimates, (2, 1))
    return Series([TrialChunk(metadata, 0, estimates, margins, estimates)])


def create_performance(estimates, name="X", **options):
    return Performance(create_series(estimates, name, **options))

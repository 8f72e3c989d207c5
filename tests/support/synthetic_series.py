"""Results built from given estimation errors, without running any trial."""

import numpy as np

from mnarbench.benchmark.results import Results
from mnarbench.benchmark.store.records import RunData, Series, SeriesMetadata, TrialChunk
from mnarbench.estimation.intervals import Z95
from mnarbench.study.loading import load_study

SIGNS = np.resize([1.0, -1.0], 20)  # errors with the mean 0 and the RMSE 1


def build_series(
    estimator, errors, scenario="S", seed=None, truth=10.0, stderr=1.0, loss="mse", theory=None
):
    """A series of the estimates `truth + errors`. The estimator named "Oracle" is an oracle."""
    metadata = SeriesMetadata(
        settings={} if seed is None else {"seed": seed},
        scenario=scenario,
        loss=loss,
        estimator=estimator,
        fingerprint="",
        oracle=estimator == "Oracle",
        truth=truth,
        expected=None,
        theory=theory,
        binds=None,
    )
    estimates = truth + errors
    margins = Z95 * np.full((2, len(errors)), stderr)
    return Series([TrialChunk(metadata, 0, estimates, margins, estimates)])


def build_results(series_list, study=None):
    """The results that hold `series_list`. If those have seeds, it is a sweep over them."""
    labels = [series.metadata for series in series_list]
    seeds = list(dict.fromkeys(label.settings["seed"] for label in labels if label.settings))
    run_data = RunData(
        study=load_study(study).study,
        overrides={},
        provenance={},
        vary={"seed": seeds} if seeds else {},
        series=series_list,
        estimators=list(dict.fromkeys(label.estimator for label in labels)),
        stored_count=1,
        requested_count=1,
        input_paths=[],
    )
    return Results(run_data)

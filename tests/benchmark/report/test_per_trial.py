"""The CSV report with a row for each trial."""

import csv
import json

import numpy as np
import pytest

import mnarbench
from mnarbench.benchmark.report.per_trial import TRIALS_PER_CHUNK
from mnarbench.benchmark.store.records import Series, TrialChunk
from tests.support.commands import SMALL_OPTIONS
from tests.support.synthetic_series import SIGNS, build_results, build_series


@pytest.mark.parametrize("intervals", [False, True])
def test_csv_holds_each_stored_trial_exactly_despite_special_characters_in_names(intervals):
    name = "5%d, null"
    estimates = np.random.default_rng(0).normal(size=TRIALS_PER_CHUNK + 9) * 1e-7
    estimates[3] = np.nan
    metadata = build_series(name, SIGNS, scenario=name, seed=name).metadata
    margins = np.tile([[1.0], [2.0]], len(estimates))
    margins[:, 0] = np.nan
    chunks = [  # Trials 5 and 6 are not stored.
        TrialChunk(metadata, 0, estimates[:5], margins[:, :5], None),
        TrialChunk(metadata, 7, estimates[7:], margins[:, 7:], None),
    ]
    text = "".join(build_results([Series(chunks)]).report_trials(intervals=intervals))
    rows = list(csv.DictReader(text.splitlines()))
    assert {row[key] for row in rows for key in ("scenario", "estimator", "seed")} == {name}
    trials = [int(row["trial"]) for row in rows]
    assert trials == [*range(5), *range(7, len(estimates))]
    actual = [float(row["estimate"] or "nan") for row in rows]
    np.testing.assert_array_equal(actual, estimates[trials])
    assert ("low" in rows[0]) == intervals
    if intervals:
        bounds = [[float(row[key] or "nan") for row in rows] for key in ("low", "high")]
        np.testing.assert_array_equal(bounds, (estimates + [[-1], [1]] * margins)[:, trials])


def test_every_format_gives_the_bounds_of_the_python_api(run_cli):
    run_cli("estimate", *SMALL_OPTIONS, "--scenario", "Skew", "--estimator", "IPS", "--trials", "4")
    low, high = mnarbench.load().intervals("Skew", "IPS")
    command = "report", "--per-trial", "--intervals"
    records = json.loads(run_cli(*command, "--format", "json"))["trials"]
    assert [(record["low"], record["high"]) for record in records] == list(
        zip(low, high, strict=True)
    )
    assert f"{low[3]:.6f}  {high[3]:.6f}" in run_cli(*command)
    assert "--intervals needs --per-trial" in run_cli("report", "--intervals", code=2)

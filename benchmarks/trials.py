"""Time trials against plain NumPy baselines: python benchmarks/trials.py"""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from baselines import DenseBaseline, SparseBaseline, compute_dcg_weights, compute_raked_weights
from runner import open_runner
from tabulate import tabulate
from timing import time_call
from workloads import DEFAULT_ESTIMATE, LEADERBOARD, TRIAL_BENCHMARKS

import mnarbench


def create_baselines():
    """Create the baselines by name, for the scenario Skew of the default study."""
    simulation = mnarbench.simulate()
    ratings = simulation.ratings
    predictions = simulation.predictions("Skew")
    propensities = simulation.propensities
    dcg_weights = compute_dcg_weights(predictions, 50)
    return {
        "dense": DenseBaseline(ratings, predictions, propensities),
        "sparse": SparseBaseline(ratings, predictions, propensities),
        "dense popularity": DenseBaseline(
            ratings, predictions, propensities, compute_weights=compute_raked_weights
        ),
        "dense DCG": DenseBaseline(ratings, dcg_weights, propensities, compute_error=np.multiply),
    }


def check_baselines(baselines):
    """Assert that each of `baselines` is within five standard deviations of mnarbench's means."""
    records = mnarbench.estimate(scenarios="Skew", trials=100).estimates()
    for baseline in baselines:
        estimates = baseline.run_trial(np.random.default_rng(0))
        for record in records:
            assert abs(estimates[record.estimator] - record.mean) < 5 * record.std


def build_row(runner, benchmark, baseline, rng):
    workload = benchmark.workload
    runner.measure_workload(workload, [*workload.command_argv, "--trials", "1"])  # Compile first.

    # The baseline is timed next to each command, in case the machine's speed drifts.
    repeat_count = 500 if benchmark.baseline == "sparse" else 9
    seconds_per_trial = time_call(partial(baseline.run_trial, rng), repeat_count)
    measurement = runner.measure_median(workload)

    speedup = benchmark.trial_count * seconds_per_trial / measurement.seconds
    decimals = 1 if speedup < 100 else 0
    return {
        "Workload": workload.name,
        "Time": f"{measurement.seconds:.2f} s",
        "Peak": f"{measurement.peak_megabytes:.0f} MB",
        "Baseline": f"{benchmark.baseline}, {seconds_per_trial * 1e3:.3g} ms per trial",
        "Ratio": f"{speedup:,.{decimals}f}×",
    }


def main():
    baselines = create_baselines()
    check_baselines([baselines["dense"], baselines["sparse"]])
    rng = np.random.default_rng(1)
    with open_runner() as runner:
        rows = [
            build_row(runner, benchmark, baselines[benchmark.baseline], rng)
            for benchmark in TRIAL_BENCHMARKS
        ]
        print(tabulate(rows, "keys", "github"))

        leaderboard = runner.measure_workload(LEADERBOARD)
        print(f"\nThe leaderboard: {leaderboard.seconds:.0f} s.")

        with TemporaryDirectory() as empty_cache_directory:
            first_run = runner.measure_workload(
                DEFAULT_ESTIMATE, environment_overrides={"NUMBA_CACHE_DIR": empty_cache_directory}
            )
        print(
            f"\nThe first `estimate`, which compiles: {first_run.seconds:.1f} s, "
            f"{first_run.peak_megabytes:.0f} MB."
        )


if __name__ == "__main__":
    main()

"""Time random combinations of settings, to find the slow ones that no other benchmark has.

Examples:
    python benchmarks/random_settings.py
    python benchmarks/random_settings.py --seed 123 --count 5

Each combination draws these independently, and uniformly unless stated otherwise:

- The expected number of observed cells, log-uniform from 10,000 to 500,000, the density,
  log-uniform from 2% to 10%, and the ratio of users to items, log-uniform from 0.5 to 8.
- The kind of observation, of propensity model and of imputation, and the metric, from all of them.
  One observation model in five also has exposure, and one in five has hidden items.
- The number of estimators, from 1 to 8, and then that many of the whole catalogue.

The scenario is Skew, whose predictions differ from cell to cell as a real model's do. A combination
that mnarbench rejects is reported and drawn again.

The cost of a combination is the CPU time of one added trial, divided by the expected number of
observed cells. The CPU time of an added trial is the difference between two calls of
`mnarbench.estimate(jobs=1)` that differ only in `trials`, divided by the difference in trials. So
it includes drawing the mask, fitting, estimates and intervals, and excludes compiling and building
the world. A command can be faster than the call, because it also tunes glibc's allocator.
"""

import argparse
import contextlib
import json
import math
import random
import secrets
import shlex
import statistics
import subprocess
import sys
import time
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tabulate import tabulate

import mnarbench

OBSERVATION_KINDS = ["rating", "given", "uniform", "popularity", "logistic", "matrix"]
PROPENSITY_KINDS = ["exact", "mix", "uniform", "noise", "naive-bayes", "popularity", "logistic"]
IMPUTATION_KINDS = ["none", "steck", "bins", "oracle", "offsets"]
METRICS = ["mse", "rmse", "mae", "log", "dcg@10", "precision@10"]
RANDOM_SAMPLE_ESTIMATORS = ["Combined", "Random sample"]
ESTIMATORS = [
    *("Naive", "EIB", "IPS", "SNIPS", "NCIS", "DR", "DR-oracle", "Calibrated", "Clipped-DR"),
    *("Clipped-IPS", "DR-BIAS", "DR-MSE", "DR-lambda", "DRos", "MRDR", "SNDR", "StableDR"),
    *("Switch-DR", "TDR", *RANDOM_SAMPLE_ESTIMATORS),
]

SCENARIO = "Skew"
MATRIX_FILE = "propensities.npy"
BASE_TRIAL_COUNT = 2
MIN_ADDED_SECONDS = 0.5
MAX_TRIAL_GROWTH = 16  # the highest factor between two successive trial counts


class Combination(NamedTuple):
    """The arguments of `estimate`, and the Python source that writes its input file, if any."""

    overrides: dict[str, Any]
    metric: str
    estimators: list[str]
    observed_count: float
    setup_source: str | None


class Timing(NamedTuple):
    combination: Combination
    trial_count: int
    seconds_per_trial: float

    @property
    def nanoseconds_per_cell(self):
        return 1e9 * self.seconds_per_trial / self.combination.observed_count


def draw_log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def draw_observation_overrides(rng, density, is_binary):
    """Draw the keys of `[observation]`, with the mean propensity `density`."""
    kind = rng.choice(OBSERVATION_KINDS)
    overrides = {"observation.kind": kind}
    if kind == "matrix":
        overrides["observation.file"] = MATRIX_FILE
    elif kind == "given":
        # Both have the mean 1 under the shares of the rating values.
        factors = [0.75, 2] if is_binary else [0.6, 1, 1.5, 2, 4]
        overrides["observation.by_value"] = [round(density * factor, 5) for factor in factors]
    else:
        overrides["observation.density"] = density
    if kind in ("rating", "popularity"):
        # With the study's own selection by rating, high densities would give propensities above 1.
        overrides["observation.alpha"] = 0.8
        if is_binary:
            overrides["observation.exponents"] = [4, 0]
    if rng.random() < 0.2:
        overrides |= {"observation.shown_by": SCENARIO, "observation.exposure": 0.5}
    if rng.random() < 0.2:
        overrides["observation.hidden_items"] = 0.02
    return overrides


def draw_combination(rng):
    density = round(draw_log_uniform(rng, 0.02, 0.1), 3)
    cell_count = draw_log_uniform(rng, 10_000, 500_000) / density
    item_count = round(math.sqrt(cell_count / draw_log_uniform(rng, 0.5, 8)))
    user_count = round(cell_count / item_count)
    metric = rng.choice(METRICS)
    estimators = rng.sample(ESTIMATORS, rng.randint(1, 8))

    overrides = {"users": user_count, "items": item_count}
    is_binary = metric == "log"  # It needs labels, and predictions between 0 and 1.
    if is_binary:
        overrides |= {
            "ratings.values": [0, 1],
            "ratings.counts": [4, 1],
            f"scenarios.{SCENARIO}.std": 0.3,
            f"scenarios.{SCENARIO}.shift": [0.3, -0.4],
            f"scenarios.{SCENARIO}.clip": [0.01, 0.99],
        }
    overrides |= draw_observation_overrides(rng, density, is_binary)
    overrides["propensity.kind"] = rng.choice(PROPENSITY_KINDS)
    overrides["imputation.kind"] = rng.choice(IMPUTATION_KINDS)
    if not set(estimators).isdisjoint(RANDOM_SAMPLE_ESTIMATORS):
        overrides["random_sample"] = 1000

    setup_source = None
    if "observation.file" in overrides:
        setup_source = (
            f'import numpy as np; np.save("{MATRIX_FILE}", {density} * '
            f"np.random.default_rng(0).uniform(0.2, 1.8, ({user_count}, {item_count})))"
        )
    visible_fraction = 1 - overrides.get("observation.hidden_items", 0)
    observed_count = user_count * item_count * density * visible_fraction
    return Combination(overrides, metric, estimators, observed_count, setup_source)


def measure_cpu_seconds(combination, trial_count):
    start_time = time.process_time()
    results = mnarbench.estimate(
        overrides=combination.overrides,
        loss=combination.metric,
        estimators=combination.estimators,
        scenarios=SCENARIO,
        trials=trial_count,
        jobs=1,
    )
    seconds = time.process_time() - start_time
    if results.failures:
        raise RuntimeError(f"{results.failures} in {format_command(combination, trial_count)}")
    return seconds


def time_combination(combination):
    """Add trials until they take `MIN_ADDED_SECONDS`, and longer than the rest of the call."""
    if combination.setup_source:
        subprocess.run([sys.executable, "-c", combination.setup_source], check=True)
    # The first call may compile, so it rarely is the minimum.
    base_seconds = min(measure_cpu_seconds(combination, BASE_TRIAL_COUNT) for _ in range(2))
    required_seconds = max(MIN_ADDED_SECONDS, base_seconds)
    added_count = 16
    while True:
        trial_count = BASE_TRIAL_COUNT + added_count
        added_seconds = measure_cpu_seconds(combination, trial_count) - base_seconds
        if added_seconds >= required_seconds:
            return Timing(combination, trial_count, added_seconds / added_count)
        target_seconds = 1.5 * required_seconds
        growth = target_seconds / max(added_seconds, target_seconds / MAX_TRIAL_GROWTH)
        added_count = math.ceil(added_count * growth)


def format_command(combination, trial_count):
    argv = ["mnarbench", "estimate", "--scenario", SCENARIO, "--loss", combination.metric]
    for key, value in combination.overrides.items():
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        argv += ["--set", f"{key}={text}"]
    for estimator in combination.estimators:
        argv += ["--estimator", estimator]
    command = shlex.join([*argv, "--jobs", "1", "--trials", str(trial_count)])
    if combination.setup_source:
        return f"python -c {shlex.quote(combination.setup_source)} && {command}"
    return command


def time_random_combinations(rng, combination_count):
    timings = []
    while len(timings) < combination_count:
        combination = draw_combination(rng)
        try:
            timings.append(time_combination(combination))
        except mnarbench.InputError as error:
            command = format_command(combination, BASE_TRIAL_COUNT)
            print(f"Rejected: {command}\n  {error}", file=sys.stderr)
    return timings


def build_row(row_number, timing, median_cost):
    combination = timing.combination
    return {
        "Row": row_number,
        "ns per cell": f"{timing.nanoseconds_per_cell:.1f}",
        "× median": f"{timing.nanoseconds_per_cell / median_cost:.2f}",
        "Observed": f"{combination.observed_count:,.0f}",
        "Observation": combination.overrides["observation.kind"],
        "Propensity": combination.overrides["propensity.kind"],
        "Imputation": combination.overrides["imputation.kind"],
        "Metric": combination.metric,
        "Estimators": ", ".join(combination.estimators),
    }


def print_timings(timings):
    """Print a table of `timings` from the slowest to the fastest, and each row's command."""
    timings = sorted(timings, key=lambda timing: timing.nanoseconds_per_cell, reverse=True)
    median_cost = statistics.median(timing.nanoseconds_per_cell for timing in timings)
    rows = [build_row(number, timing, median_cost) for number, timing in enumerate(timings, 1)]
    print(tabulate(rows, "keys", "github", disable_numparse=True), end="\n\n")
    for number, timing in enumerate(timings, 1):
        print(f"{number}. {format_command(timing.combination, timing.trial_count)}")
    worst_cost = timings[0].nanoseconds_per_cell
    print(
        f"\nCPU time for each observed cell and added trial: median {median_cost:.1f} ns, "
        f"worst {worst_cost:.1f} ns, which is {worst_cost / median_cost:.1f}× the median."
    )


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**9), help="default: a new one"
    )
    parser.add_argument(
        "--count", type=int, default=30, metavar="N", help="combinations (default: 30)"
    )
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error(f"--count must be at least 1, not {arguments.count}")
    return arguments


def main():
    arguments = parse_arguments()
    print(f"Seed {arguments.seed}.", end="\n\n", flush=True)
    with TemporaryDirectory() as directory, contextlib.chdir(directory):
        timings = time_random_combinations(random.Random(arguments.seed), arguments.count)
    print_timings(timings)


if __name__ == "__main__":
    main()

"""The workloads of all benchmark scripts.

They use only the command line and the public API, so that compare.py can run them on other commits.
"""

import os
import shlex
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inputs
from runner import Workload

DEFAULT_ESTIMATORS = ["Naive", "EIB", "IPS", "SNIPS", "NCIS", "DR", "DR-oracle"]
FIFTEEN_ESTIMATORS = [
    *DEFAULT_ESTIMATORS,
    *("Clipped-IPS", "Clipped-DR", "Switch-DR", "DRos", "DR-lambda", "SNDR", "TDR", "MRDR"),
]


def format_estimator_options(estimators):
    return " ".join(f"--estimator {estimator}" for estimator in estimators)


class TrialBenchmark(NamedTuple):
    """A workload, its number of trials over all scenarios and points, and its baseline's name."""

    workload: Workload
    trial_count: int
    baseline: str


_BETAS = ",".join(f"{tenths / 10:g}" for tenths in range(11))
_ALPHAS = ",".join(f"{percent / 100:g}" for percent in range(55, 101, 5))
_SWEEP = f"sweep --vary propensity.beta={_BETAS} --vary observation.alpha={_ALPHAS} --trials 200"
_CALIBRATED = f"estimate {format_estimator_options([*DEFAULT_ESTIMATORS, 'Calibrated'])}"
_PLUGIN = "estimate --estimator plugin.py:estimate_ips"
_PER_CELL = "estimate --set observation.kind=popularity"
_REFITTED = f"{_PER_CELL} --set propensity.kind=popularity --trials 200"

DEFAULT_ESTIMATE = Workload("all defaults", "estimate")
LEADERBOARD = Workload("leaderboard", "sweep --study leaderboard")
TRIAL_BENCHMARKS = [
    TrialBenchmark(DEFAULT_ESTIMATE, 5000, "dense"),
    TrialBenchmark(Workload("defaults and Calibrated", _CALIBRATED), 5000, "dense"),
    TrialBenchmark(
        Workload("20,000 trials of Skew", "estimate --scenario Skew --trials 20000"),
        20_000,
        "sparse",
    ),
    TrialBenchmark(
        Workload("1,000,000 trials of One", "estimate --scenario One --trials 1000000"),
        1_000_000,
        "dense",
    ),
    TrialBenchmark(Workload("11 × 10 sweep", _SWEEP), 110 * 5 * 200, "dense"),
    TrialBenchmark(
        Workload("plug-in IPS", _PLUGIN, write_inputs=inputs.copy_plugin), 5000, "dense"
    ),
    TrialBenchmark(Workload("per-cell propensities", _PER_CELL), 5000, "dense"),
    TrialBenchmark(
        Workload("`popularity` refitted, 200 trials", _REFITTED), 1000, "dense popularity"
    ),
    TrialBenchmark(Workload("`dcg@50`", "estimate --loss dcg@50"), 5000, "dense DCG"),
]

CSV_WORKLOADS = [
    Workload(
        f"{row_count:,} rows",
        "evaluate log.csv",
        write_inputs=partial(inputs.write_log_with_predictions, row_count=row_count),
    )
    for row_count in (1_000_000, 10_000_000)
]
MODEL_WORKLOADS = [
    Workload(
        "two models of 100,000 × 20,000 × 32 factors",
        "evaluate log.csv --predictions a.npz --predictions b.npz",
        write_inputs=partial(
            inputs.write_log_with_factor_models, shape=(100_000, 20_000), row_count=2_000_000
        ),
    ),
    Workload(
        "`logistic` with five continuous features, 6,040 × 3,706",
        "evaluate log.csv --predictions propensity --propensities logistic "
        "--user-features users.npy --item-features items.npy",
        write_inputs=partial(
            inputs.write_log_with_features, shape=(6040, 3706), row_count=1_000_000
        ),
    ),
]

TRAINING_SHAPES = [(6_000, 4_000), (50_000, 10_000)]
TRAINING_ROW_COUNT = 1_000_000


def format_shape(shape):
    user_count, item_count = shape
    return f"{user_count:,} × {item_count:,}"


def list_fit_workloads():
    """List fits with enough rounds that they, and not start-up, take most of the time."""
    workloads = []
    for shape in TRAINING_SHAPES:
        write_log = partial(inputs.write_training_log, shape=shape, row_count=TRAINING_ROW_COUNT)
        workloads += [
            Workload(
                f"MF, 100 rounds, {format_shape(shape)}",
                "train log.csv --model MF --no-search --fix rounds=100",
                write_inputs=write_log,
            ),
            Workload(
                f"MF-DR-JL, 30 joint rounds, {format_shape(shape)}",
                "train log.csv --model MF-DR-JL --no-search --fix rounds=1 --fix joint_rounds=30",
                write_inputs=write_log,
            ),
        ]
    return workloads


def list_coat_workloads():
    """List trainings on the Coat data in the directory MNARBENCH_COAT, if that variable is set."""
    if not os.environ.get("MNARBENCH_COAT"):
        return []
    directory = shlex.quote(str(Path(os.environ["MNARBENCH_COAT"]).absolute()))
    command = (
        f"train {directory}/train.ascii --test {directory}/test.ascii "
        f"--propensities {directory}/propensities.ascii "
        f"--user-features {directory}/user_features.ascii "
        f"--item-features {directory}/item_features.ascii"
    )
    return [
        Workload(f"{model} on Coat, with its search", f"{command} --model {model}")
        for model in ("MF-DR-JL", "NFM-DR-JL")
    ]


_IRREGULAR_ESTIMATE = (
    "estimate --set users=777 --set items=3001 --set observation.density=0.07 --loss mae "
    + format_estimator_options(FIFTEEN_ESTIMATORS)
)
_MILLION_TRIALS = "estimate --seed 1 --scenario Rot --trials 1000000"
_ROBUSTNESS_SWEEP = "sweep --study robustness"
_write_small_log = partial(inputs.write_log_with_matrices, shape=(150, 90), row_count=2000)
_write_large_log = partial(inputs.write_log_with_matrices, shape=(6040, 3706), row_count=1_000_000)

FULL_MATRICES = Workload(
    "evaluate, 1,000,000 ratings, 2 full matrices",
    "evaluate log.csv --predictions scores.npy --predictions rounded.npy --propensities logistic",
    "evaluate('log.csv', ['scores.npy', 'rounded.npy'], 'logistic')",
    write_inputs=_write_large_log,
)
COMMAND_WORKLOADS = [
    Workload("help", "--help"),
    Workload("list", "list"),
    Workload(
        "simulate, 100 × 100",
        "simulate --set users=100 --set items=100",
        "simulate(overrides={'users': 100, 'items': 100}, results='results')",
    ),
    Workload("simulate, defaults", "simulate --seed 0", "simulate(seed=0, results='results')"),
    Workload(
        "estimate, 100 × 100",
        "estimate --set users=100 --set items=100",
        "estimate(overrides={'users': 100, 'items': 100})",
    ),
    Workload("estimate, guo2021", "estimate --study guo2021", "estimate('guo2021')"),
    Workload("estimate, selection", "estimate --study selection", "estimate('selection')"),
    Workload(
        "estimate, 777 × 3001 at 7%, MAE, 15 estimators",
        _IRREGULAR_ESTIMATE,
        "estimate(overrides={'users': 777, 'items': 3001, 'observation.density': 0.07}, "
        f"loss='mae', estimators={FIFTEEN_ESTIMATORS})",
    ),
    Workload("report", "report", "load().report()", _IRREGULAR_ESTIMATE),
    Workload(
        "report as HTML", "report --format html", "load().report('html')", _IRREGULAR_ESTIMATE
    ),
    Workload(
        "estimate, 1,000,000 trials of Rot",
        _MILLION_TRIALS,
        "estimate(scenarios='Rot', trials=1000000)",
    ),
    Workload("report, 1,000,000 trials", "report", "load().report()", _MILLION_TRIALS),
    Workload(
        "report, 1,000,000 trials, per trial",
        "report --per-trial --format csv",
        "load().trials('Rot', 'DR')",
        _MILLION_TRIALS,
    ),
    Workload("sweep, robustness", _ROBUSTNESS_SWEEP, "sweep('robustness')"),
    Workload(
        "report, 143 points, as JSON",
        "report --format json",
        "load().report('json')",
        _ROBUSTNESS_SWEEP,
    ),
    Workload(
        "report, 143 points, with figures",
        "report --figures figures",
        "load().figures('figures')",
        _ROBUSTNESS_SWEEP,
    ),
    Workload(
        "evaluate, 2,000 ratings",
        "evaluate log.csv --predictions scores.npy --propensities logistic",
        "evaluate('log.csv', 'scores.npy', 'logistic')",
        write_inputs=_write_small_log,
    ),
    FULL_MATRICES,
    Workload(
        "train 3 models, 2,000 ratings",
        "train log.csv --propensities popularity",
        "train('log.csv', propensities='popularity')",
        write_inputs=_write_small_log,
    ),
    Workload(
        "train MF, 1,000,000 ratings",
        "train log.csv --model MF",
        "train('log.csv', 'MF')",
        write_inputs=_write_large_log,
    ),
]


class ScalingBenchmark(NamedTuple):
    """One scenario at the default size, with ten times the cells, and with ten times the trials."""

    base: Workload
    more_cells: Workload
    more_trials: Workload


def create_scaling_benchmark(name, options):
    command = f"estimate --scenario Skew {options}"
    return ScalingBenchmark(
        Workload(name, command),
        Workload(f"{name}, 10× the cells", f"{command} --set users=54000"),
        Workload(f"{name}, 10× the trials", f"{command} --trials 10000"),
    )


SCALED_CELL_COUNT = 54_000_000
SCALING_BENCHMARKS = [
    create_scaling_benchmark("defaults", ""),
    create_scaling_benchmark("low-rank ratings", "--set ratings.kind=low-rank"),
    create_scaling_benchmark("per-cell propensities", "--set observation.kind=popularity"),
]

"""Print how often the answer of `evaluate` covers the truth: python coverage_table.py

The second table is that of the latest sweep of the study `coverage`.
"""

import logging
from concurrent.futures import ProcessPoolExecutor

import log_situations
import numpy as np
import sample_situations
from tabulate import tabulate

import mnarbench

LOG_COUNT = 300
SITUATIONS = sample_situations.SITUATIONS | log_situations.SITUATIONS
Z95 = 1.96

LONG_TAILS_INTRODUCTION = f"""# Does the answer of `evaluate` cover the truth?

## With the tails of MovieLens

Each row is {LOG_COUNT} logs, which plain NumPy drew and `evaluate` read with its defaults.
The model is MF, trained on a biased log, and the metric is MSE unless the row names another. The
scripts for [random samples](sample_situations.py) and [logs](log_situations.py) define the
situations.

Coverage is the share of the 95% intervals that hold the truth, which chance alone moves by about
one point. Given is the share of the logs that get an interval. Width is the median width as a
multiple of that of ± 1.96 RMSE. Where a row is marked FAILS, the assumptions do not hold.
"""
STUDY_INTRODUCTION = """
## With milder tails

Each cell is the coverage of the true MSE over {trial_count} trials, and in brackets the bias.
The last column is a paired difference. [The study](../../scenarios/coverage.toml) defines the
worlds.
"""


def simulate_situation(label, log_count=LOG_COUNT, seed=0):
    """Return the coverage, the share with an interval, the relative width, the bias and the RMSE.

    Args:
        label: A key of `SITUATIONS`.
        log_count: The number of logs.
        seed: The seed of all worlds and logs.
    """
    logging.disable(logging.WARNING)
    relative_errors = []
    for arguments, truth in SITUATIONS[label](log_count, np.random.default_rng(seed)):
        evaluation = mnarbench.evaluate(**arguments)
        (answer,) = evaluation.answer
        if callable(truth):
            truth = truth(evaluation.diagnostics)
        values = np.array([answer.estimate, answer.low, answer.high], float)
        relative_errors.append(values / truth - 1)
    error, low, high = np.transpose(relative_errors)
    is_given = ~np.isnan(low)
    rmse = np.sqrt(np.mean(error**2))
    coverage = np.mean(((low <= 0) & (high >= 0))[is_given])
    width = np.nanmedian(high - low) / (2 * Z95 * rmse)
    return coverage, is_given.mean(), width, error.mean(), rmse


def format_situations():
    """Simulate all situations, and format a table with a row for each."""
    with ProcessPoolExecutor() as executor:
        outcomes = executor.map(simulate_situation, SITUATIONS)
        rows = [[label, *outcome] for label, outcome in zip(SITUATIONS, outcomes, strict=True)]
    headers = ["Situation", "Coverage", "Given", "Width", "Bias", "RMSE"]
    return tabulate(rows, headers, "pipe", floatfmt=["", ".1%", ".1%", ".2f", "+z.1%", ".1%"])


def format_cell(record):
    """Format the coverage, the share of trials with an interval if under 100%, and the bias."""
    coverage_text = "none" if record.coverage is None else f"{record.coverage:.1%}"
    if 0 < record.intervals < 0.995:
        coverage_text += f" in {record.intervals:.0%}"
    relative_bias = record.bias / abs(record.truth)
    return f"{coverage_text} ({relative_bias:+z.1%})"


def format_study(records):
    """Format the `records` of the study `coverage` as a table with a row for each world."""
    rows_by_world = {}
    for record in records:
        world = record.settings["world"]
        row = rows_by_world.setdefault(world, {"World": world})
        row[record.scenario] = format_cell(record)
    return tabulate(list(rows_by_world.values()), "keys", "github")


def main():
    records = mnarbench.load("results", "coverage").estimates()
    print(LONG_TAILS_INTRODUCTION)
    print(format_situations())
    print(STUDY_INTRODUCTION.format(trial_count=records[-1].trials))
    print(format_study(records))


if __name__ == "__main__":
    main()

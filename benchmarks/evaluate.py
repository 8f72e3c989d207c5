"""Time `evaluate` against `pandas.read_csv` of the same file: python benchmarks/evaluate.py"""

import sys

from runner import open_runner
from tabulate import tabulate
from timing import compute_median_measurement
from workloads import CSV_WORKLOADS, FULL_MATRICES, MODEL_WORKLOADS

READ_CSV_ARGV = [sys.executable, "-c", "import pandas; pandas.read_csv('log.csv')"]
REPEAT_COUNT = 5
MAX_READ_CSV_RATIO = 2
MAX_FULL_MATRICES_GIGABYTES = 0.8
MAX_TENFOLD_SIZE_RATIO = 12


def measure_alternately(runner, cases):
    """Return the median `Measurement` of each of `cases`, which are pairs of workload and argv.

    The cases take turns, so that a change in the machine's load affects all alike. The first
    round is discarded, because it may compile kernels.
    """
    rounds = [
        [runner.measure_workload(workload, argv) for workload, argv in cases]
        for _ in range(1 + REPEAT_COUNT)
    ]
    return [compute_median_measurement(column) for column in zip(*rounds[1:], strict=True)]


def build_csv_row(workload, evaluate, read_csv):
    return {
        "Log": workload.name,
        "`evaluate`": f"{evaluate.seconds:.2f} s",
        "Peak": f"{evaluate.peak_megabytes:,.0f} MB",
        "`read_csv` as a command": f"{read_csv.seconds:.2f} s",
        "Ratio": f"{evaluate.seconds / read_csv.seconds:.2f}×",
    }


def build_limit_row(name, value, limit, unit):
    return {
        f"Median of {REPEAT_COUNT} runs": name,
        "Measured": f"{value:.2f}{unit}",
        "Limit": f"{limit}{unit}",
    }


def print_table(rows):
    print(tabulate(rows, "keys", "github"), end="\n\n", flush=True)


def build_model_row(workload, measurement):
    return {
        "Workload": workload.name,
        "Time": f"{measurement.seconds:.1f} s",
        "Peak": f"{measurement.peak_megabytes:,.0f} MB",
    }


def main():
    small_log, large_log = CSV_WORKLOADS
    cases = [
        (small_log, small_log.command_argv),
        (small_log, READ_CSV_ARGV),
        (large_log, large_log.command_argv),
        (large_log, READ_CSV_ARGV),
        (FULL_MATRICES, FULL_MATRICES.command_argv),
    ]
    with open_runner() as runner:
        small, small_read_csv, large, large_read_csv, matrices = measure_alternately(runner, cases)
        read_csv_ratio = large.seconds / large_read_csv.seconds
        gigabytes = matrices.peak_megabytes / 1000
        size_ratio = large.seconds / small.seconds
        limit_rows = [
            build_limit_row(
                f"{large_log.name}, against `read_csv`", read_csv_ratio, MAX_READ_CSV_RATIO, "×"
            ),
            build_limit_row(
                "peak with two full matrices", gigabytes, MAX_FULL_MATRICES_GIGABYTES, " GB"
            ),
            build_limit_row("time of ten times the rows", size_ratio, MAX_TENFOLD_SIZE_RATIO, "×"),
        ]
        print_table(limit_rows)

        csv_rows = [
            build_csv_row(small_log, small, small_read_csv),
            build_csv_row(large_log, large, large_read_csv),
        ]
        print_table(csv_rows)

        model_rows = [build_model_row(FULL_MATRICES, matrices)]
        for workload in MODEL_WORKLOADS:
            model_rows.append(build_model_row(workload, runner.measure_workload(workload)))
        print_table(model_rows)


if __name__ == "__main__":
    main()

"""Time this checkout against another one, with interleaved runs of the same workloads.

Examples:
    python benchmarks/compare.py ../other --list
    python benchmarks/compare.py ../other --rows '^trials' --rows 'report' --repeats 5

A ratio is this checkout's value over the other's, so above 1 is slower or larger. It is the median
over the pairs of runs. Both checkouts run on this interpreter, and each first runs a row once,
untimed, to compile its bytecode and kernels.
"""

import argparse
import re
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import workloads
from runner import Workload, open_runner
from timing import Measurement, ProcessError, compute_median_measurement

THIS_CHECKOUT = Path(__file__).resolve().parents[1]
COLUMN_NAMES = ["Other", "This", "Ratio", "Ratio range", "CPU ratio", "Peak ratio"]
COLUMN_WIDTH = 12


class Row(NamedTuple):
    """A workload, and the process that runs it through either the command line or the API."""

    label: str
    workload: Workload
    argv: list[str]


class MeasurementPair(NamedTuple):
    this: Measurement
    other: Measurement


def list_rows():
    trial_workloads = [benchmark.workload for benchmark in workloads.TRIAL_BENCHMARKS]
    workloads_by_group = {
        "trials": [*trial_workloads, workloads.LEADERBOARD],
        "evaluate": workloads.CSV_WORKLOADS + workloads.MODEL_WORKLOADS,
        "learners": workloads.list_fit_workloads() + workloads.list_coat_workloads(),
        "commands": workloads.COMMAND_WORKLOADS,
        "scaling": [
            workload for benchmark in workloads.SCALING_BENCHMARKS for workload in benchmark
        ],
    }
    rows = []
    for group, group_workloads in workloads_by_group.items():
        for workload in group_workloads:
            rows.append(Row(f"{group}: {workload.name}", workload, workload.command_argv))
    for workload in workloads.COMMAND_WORKLOADS:
        if workload.api_call:
            rows.append(Row(f"api: {workload.name}", workload, workload.api_argv))
    return rows


def select_rows(patterns):
    """List the rows whose label matches one of the regular expressions `patterns`, or all rows."""
    if not patterns:
        return list_rows()
    return [row for row in list_rows() if any(re.search(regex, row.label) for regex in patterns)]


def measure_pairs(runner, row, other_checkout, pair_count):
    """Run `row` on both checkouts `pair_count` times, and return a list of `MeasurementPair`."""

    def measure_checkout(checkout):
        return runner.measure_workload(row.workload, row.argv, {"PYTHONPATH": str(checkout)})

    measure_checkout(THIS_CHECKOUT)
    measure_checkout(other_checkout)
    pairs = []
    for pair_index in range(pair_count):
        # Alternating the order cancels a drift in the machine's speed.
        if pair_index % 2 == 0:
            this = measure_checkout(THIS_CHECKOUT)
            other = measure_checkout(other_checkout)
        else:
            other = measure_checkout(other_checkout)
            this = measure_checkout(THIS_CHECKOUT)
        pairs.append(MeasurementPair(this, other))
    return pairs


def format_comparison(pairs):
    """Format a cell for each of `COLUMN_NAMES`."""
    this_median = compute_median_measurement([pair.this for pair in pairs])
    other_median = compute_median_measurement([pair.other for pair in pairs])
    time_ratios = [pair.this.seconds / pair.other.seconds for pair in pairs]
    cpu_ratios = [pair.this.cpu_seconds / pair.other.cpu_seconds for pair in pairs]
    peak_ratios = [pair.this.peak_megabytes / pair.other.peak_megabytes for pair in pairs]
    return [
        f"{other_median.seconds:.2f} s",
        f"{this_median.seconds:.2f} s",
        f"{statistics.median(time_ratios):.2f}",
        f"{min(time_ratios):.2f}-{max(time_ratios):.2f}",
        f"{statistics.median(cpu_ratios):.2f}",
        f"{statistics.median(peak_ratios):.2f}",
    ]


def print_line(label, label_width, cells):
    columns = "".join(cell.rjust(COLUMN_WIDTH) for cell in cells)
    print(label.ljust(label_width) + columns, flush=True)


def parse_checkout(text):
    """Convert the argument `text` to the absolute path of a checkout."""
    checkout = Path(text).resolve()
    # Without this check, Python would import an installed mnarbench instead.
    if not (checkout / "mnarbench" / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a checkout of mnarbench")
    return checkout


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=parse_checkout, help="the root of the other checkout")
    parser.add_argument(
        "--rows", action="append", metavar="REGEX", help="select rows by label; repeatable"
    )
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="pairs of runs per row (default: 3)"
    )
    parser.add_argument("--list", action="store_true", help="print the selected labels and exit")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {arguments.repeats}")
    return arguments


def main():
    arguments = parse_arguments()
    rows = select_rows(arguments.rows)
    if not rows:
        sys.exit(f"No row matches --rows {', '.join(arguments.rows)}. See --list.")
    if arguments.list:
        print(*(row.label for row in rows), sep="\n")
        return

    label_width = max(len(row.label) for row in rows)
    print_line("Row", label_width, COLUMN_NAMES)
    failure_count = 0
    with open_runner() as runner:
        for row in rows:
            try:
                pairs = measure_pairs(runner, row, arguments.checkout, arguments.repeats)
            except ProcessError as error:  # An older commit may lack a feature.
                failure_count += 1
                print_line(row.label, label_width, ["failed"])
                print(error, file=sys.stderr)
            else:
                print_line(row.label, label_width, format_comparison(pairs))
    if failure_count:
        sys.exit(f"{failure_count} of {len(rows)} rows failed.")


if __name__ == "__main__":
    main()

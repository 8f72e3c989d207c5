"""Time every command and its API call, and their scaling: python benchmarks/commands.py"""

from runner import open_runner
from tabulate import tabulate
from workloads import COMMAND_WORKLOADS, SCALED_CELL_COUNT, SCALING_BENCHMARKS


def build_command_row(runner, workload):
    command = runner.measure_workload(workload)
    api_cell = ""
    if workload.api_call:
        api = runner.measure_workload(workload, workload.api_argv)
        api_cell = f"{api.seconds:.2f} s"
    return {
        "Workload": workload.name,
        "Command": f"{command.seconds:.2f} s",
        "API": api_cell,
        "Peak": f"{command.peak_megabytes:,.0f} MB",
    }


def build_scaling_row(runner, benchmark):
    base = runner.measure_workload(benchmark.base)
    more_cells = runner.measure_workload(benchmark.more_cells)
    more_trials = runner.measure_workload(benchmark.more_trials)
    bytes_per_cell = more_cells.peak_megabytes * 1e6 / SCALED_CELL_COUNT
    return {
        "Skew with": benchmark.base.name,
        "Time": f"{base.seconds:.2f} s",
        "10× the cells": f"{more_cells.seconds / base.seconds:.1f}×",
        "10× the trials": f"{more_trials.seconds / base.seconds:.1f}×",
        "Bytes per cell at 54 million": f"{bytes_per_cell:.0f}",
    }


def main():
    with open_runner() as runner:
        rows = [build_command_row(runner, workload) for workload in COMMAND_WORKLOADS]
        print(tabulate(rows, "keys", "github"), end="\n\n")
        rows = [build_scaling_row(runner, benchmark) for benchmark in SCALING_BENCHMARKS]
        print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()

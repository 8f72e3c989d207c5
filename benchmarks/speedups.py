"""Print the speed-up of each added trial over another checkout, for settings that were slow.

Example:
    python benchmarks/speedups.py ../release-0.2.0

The time of an added trial is the difference in elapsed time between two whole commands that differ
only in `--trials`, divided by the difference in trials. Commands run with `--jobs 2`, and the two
checkouts alternate. Times and speed-ups are medians over the repeats. Floors and goals are
speed-ups over release 0.2.0.
"""

import argparse
import statistics
from typing import NamedTuple

from compare import THIS_CHECKOUT, parse_checkout
from runner import Workload, open_runner
from tabulate import tabulate

BASE_TRIAL_COUNT = 10


class Setting(NamedTuple):
    """One row of the table.

    Attributes:
        name: Its label.
        options: The options of `estimate`.
        floor: The lowest acceptable speed-up.
        goal: The speed-up to aim for.
        other_added_count: The number of added trials in the other checkout.
        this_added_count: That in this checkout. It is higher, so that start-up varies by no larger
            a fraction of the measured difference.
    """

    name: str
    options: str
    floor: float
    goal: float
    other_added_count: int
    this_added_count: int


_PER_CELL = "--scenario Skew --set observation.kind=popularity"
_NOISY_BINS = f"{_PER_CELL} --set propensity.kind=noise --set imputation.kind=bins"
_POPULARITY = f"{_PER_CELL} --set propensity.kind=popularity"
_LOGISTIC = f"{_PER_CELL} --set propensity.kind=logistic"
_OFFSETS = "--set imputation.kind=offsets"
_COMBINED = f"{_PER_CELL} --set random_sample=1000 --estimator Combined"

SETTINGS = [
    Setting("MAE", f"{_PER_CELL} --loss mae", 4, 8, 200, 800),
    Setting("noisy propensities with `bins`, MAE", f"{_NOISY_BINS} --loss mae", 4, 8, 200, 800),
    Setting("`popularity` refitted, MSE", _POPULARITY, 3.5, 6, 100, 400),
    Setting("`popularity` refitted, `dcg@10`", f"{_POPULARITY} --loss dcg@10", 3.5, 6, 100, 400),
    Setting("`logistic` refitted", _LOGISTIC, 2.5, 8, 60, 240),
    Setting("`offsets`", f"{_PER_CELL} {_OFFSETS}", 4, 10, 50, 200),
    Setting("Combined", _COMBINED, 4, 10, 50, 200),
    Setting("`popularity` with `offsets`", f"{_POPULARITY} {_OFFSETS}", 4, 10, 40, 160),
    Setting("a million pooled trials", "--scenario One", 2, 3, 1_000_000, 1_000_000),
]


def time_command(runner, setting, checkout, trial_count):
    """Return the elapsed seconds of `trial_count` trials of `setting` in `checkout`."""
    workload = Workload(setting.name, f"estimate {setting.options} --jobs 2 --trials {trial_count}")
    environment = {"PYTHONPATH": str(checkout)}
    return runner.measure_workload(workload, environment_overrides=environment).seconds


def time_added_trial(runner, setting, checkout, added_count):
    """Return the elapsed seconds for each of `added_count` further trials of `setting`."""
    base_seconds = time_command(runner, setting, checkout, BASE_TRIAL_COUNT)
    total_seconds = time_command(runner, setting, checkout, BASE_TRIAL_COUNT + added_count)
    return (total_seconds - base_seconds) / added_count


def format_duration(seconds):
    if abs(seconds) < 1e-4:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms"


def build_row(runner, setting, other_checkout, repeat_count):
    other_seconds = []
    this_seconds = []
    sides = [
        (other_checkout, setting.other_added_count, other_seconds),
        (THIS_CHECKOUT, setting.this_added_count, this_seconds),
    ]
    for checkout, _, _ in sides:
        time_command(runner, setting, checkout, BASE_TRIAL_COUNT)  # Compile first.
    for _ in range(repeat_count):
        for checkout, added_count, seconds in sides:
            seconds.append(time_added_trial(runner, setting, checkout, added_count))
        sides.reverse()  # Alternating the order cancels a drift in the machine's speed.

    speedups = [other / this for other, this in zip(other_seconds, this_seconds, strict=True)]
    return {
        "Setting": setting.name,
        "Other": format_duration(statistics.median(other_seconds)),
        "This": format_duration(statistics.median(this_seconds)),
        "Speed-up": f"{statistics.median(speedups):.1f}×",
        "Range": f"{min(speedups):.1f} to {max(speedups):.1f}",
        "Floor": f"{setting.floor:g}×",
        "Goal": f"{setting.goal:g}×",
    }


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=parse_checkout, help="the root of the other checkout")
    parser.add_argument("--rows", default="", metavar="TEXT", help="select rows by label")
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="measurements per row (default: 3)"
    )
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {arguments.repeats}")
    if not any(arguments.rows in setting.name for setting in SETTINGS):
        parser.error(f"no label contains --rows {arguments.rows}")
    return arguments


def main():
    arguments = parse_arguments()
    with open_runner() as runner:
        rows = [
            build_row(runner, setting, arguments.checkout, arguments.repeats)
            for setting in SETTINGS
            if arguments.rows in setting.name
        ]
    print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()

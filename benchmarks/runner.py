"""Running a workload in a new working directory, so that no stored run is continued."""

import shlex
import sys
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from timing import compute_median_measurement, measure_process


@dataclass(frozen=True)
class Workload:
    """One row of a benchmark table.

    Attributes:
        name: The label of the row.
        command: The arguments of `mnarbench`, as typed in a shell.
        api_call: The equivalent Python expression, without the prefix "mnarbench.".
        setup_command: An untimed command that stores the run which `command` reads.
        write_inputs: Writes the input files of `command` into a given directory.
    """

    name: str
    command: str
    api_call: str | None = None
    setup_command: str | None = None
    write_inputs: Callable[[Path], None] | None = None

    @property
    def command_argv(self):
        return build_command_argv(self.command)

    @property
    def api_argv(self):
        return [sys.executable, "-c", f"import mnarbench; mnarbench.{self.api_call}"]


def build_command_argv(command):
    return [sys.executable, "-m", "mnarbench", *shlex.split(command)]


class WorkloadRunner:
    """Measures workloads under `scratch_directory`, where it writes each set of inputs once."""

    def __init__(self, scratch_directory):
        self._scratch_directory = scratch_directory
        self._input_directories = {}

    def list_input_files(self, workload):
        """List the input files of `workload`, and write them on the first call."""
        write_inputs = workload.write_inputs
        if write_inputs is None:
            return []
        if write_inputs not in self._input_directories:
            directory = Path(mkdtemp(dir=self._scratch_directory))
            write_inputs(directory)
            self._input_directories[write_inputs] = directory
        return sorted(self._input_directories[write_inputs].iterdir())

    def measure_workload(self, workload, argv=None, environment_overrides=None):
        """Run `workload` once and return its `Measurement`.

        Args:
            workload: Provides the input files and the setup command.
            argv: The process to measure. The default is `workload.command_argv`.
            environment_overrides: Environment variables for that process and the setup command.
        """
        with TemporaryDirectory(dir=self._scratch_directory) as directory:
            for path in self.list_input_files(workload):
                Path(directory, path.name).hardlink_to(path)
            if workload.setup_command:
                setup_argv = build_command_argv(workload.setup_command)
                measure_process(setup_argv, directory, environment_overrides)
            return measure_process(argv or workload.command_argv, directory, environment_overrides)

    def measure_median(self, workload, argv=None, repeat_count=3):
        """Call `measure_workload` `repeat_count` times, and return the median `Measurement`."""
        measurements = [self.measure_workload(workload, argv) for _ in range(repeat_count)]
        return compute_median_measurement(measurements)


@contextmanager
def open_runner():
    """Open a `WorkloadRunner` whose files are deleted when the context exits."""
    with TemporaryDirectory(prefix="mnarbench-benchmark-") as scratch_directory:
        yield WorkloadRunner(scratch_directory)

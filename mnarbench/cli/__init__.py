"""The command line, a thin layer over the Python API. Commands import their modules lazily."""

import gc
import io
import logging
import os
import sys
import threading
from typing import Any

import click

from mnarbench._utils.resources import tune_allocator
from mnarbench.cli import benchmark, evaluation, training
from mnarbench.errors import InputError, on_command_line
from mnarbench.version import __version__

EXIT_CODE_ERROR = 2
EXIT_CODE_INTERRUPTED = 130
EXIT_TIMEOUT = 0.5  # seconds

_RESUMABLE_COMMANDS = "estimate", "sweep", "train"


class _ErrorHandlingGroup(click.Group):
    """A command group that reports expected errors as a message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        # Log messages include errors by `str(error)`, and must name options too.
        ctx.with_resource(on_command_line())
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = f"Error: {error.format_for_command_line()}"
            exit_code = EXIT_CODE_ERROR
        except MemoryError:
            message = "Error: out of memory. Use a smaller study, or fewer --jobs."
            exit_code = EXIT_CODE_ERROR
        except KeyboardInterrupt:
            message = "\nStopped."
            if ctx.invoked_subcommand in _RESUMABLE_COMMANDS:
                message += " To continue from what was saved, repeat the command with --resume."
            exit_code = EXIT_CODE_INTERRUPTED
        click.echo(message, err=True)
        raise SystemExit(exit_code)


@click.group(
    cls=_ErrorHandlingGroup,
    commands=[*benchmark.COMMANDS, evaluation.evaluate, evaluation.design_sample, training.train],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="mnarbench")
def cli() -> None:
    """Measure how wrong an error estimator is when ratings are missing not at random.

    \b
    Example:
      mnarbench estimate
      mnarbench report --format latex > tables.tex
    """


def main() -> None:
    """Run the command line. Unlike the Python API, this changes process-wide settings."""
    _tune_process()
    _configure_output()
    try:
        cli()
    except SystemExit as exit_request:
        if exit_request.code == EXIT_CODE_INTERRUPTED:
            _schedule_forced_exit()
        raise
    finally:
        gc.freeze()  # Skips the garbage collection of Numba's objects at exit.


def _tune_process() -> None:
    tune_allocator()
    # The package's thread pools use all cores, and idle BLAS threads would spin during start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many objects and no garbage: collecting less often saves 10% of a short run.
    gc.set_threshold(100_000)


def _configure_output() -> None:
    """Write UTF-8 to standard output, and log messages to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logger = logging.getLogger("mnarbench")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)


def _schedule_forced_exit() -> None:
    """Exit after `EXIT_TIMEOUT`. A normal exit joins every thread, even one in a long kernel."""
    timer = threading.Timer(EXIT_TIMEOUT, os._exit, [EXIT_CODE_INTERRUPTED])
    timer.daemon = True
    timer.start()

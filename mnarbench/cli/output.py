"""What the commands write: results, notes and progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from mnarbench.errors import InputError, format_count

_FILES_PER_FIGURE = 3  # PNG, PDF and CSV


_PROGRESS_STEPS = 1000


def write_stdout(text: str) -> None:
    """Write `text` to standard output, and raise `InputError` if that fails."""
    try:
        # Without `color`, Click would scan all of the text for ANSI escape codes to remove.
        click.echo(text, nl=False, color=True)
    except BrokenPipeError:
        raise  # Click exits without a message, as `| head` expects.
    except OSError as error:
        raise InputError(f"cannot write the output: {error.strerror}") from None


def log_saved_figures(paths: list[Path], output_directory: Path) -> None:
    """Print to standard error how many figures the files `paths` in `output_directory` hold."""
    figure_count = format_count(len(paths) // _FILES_PER_FIGURE, "figure")
    click.echo(f"Wrote {figure_count} to {output_directory}, as PNG, PDF and CSV.", err=True)


@contextmanager
def open_progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar with `label` on standard error, if that is a terminal.

    Yields:
        A callback that takes the completed fraction of the work, from 0 to 1.
    """
    bar = click.progressbar(
        length=_PROGRESS_STEPS, label=label, file=sys.stderr, hidden=not sys.stderr.isatty()
    )

    def set_progress(completed_fraction: float) -> None:
        if not bar.finished:
            bar.update(round(completed_fraction * _PROGRESS_STEPS) - bar.pos)
            if bar.finished:
                bar.render_finish()

    try:
        yield set_progress
    finally:
        if bar.pos and not bar.finished:
            bar.render_finish()

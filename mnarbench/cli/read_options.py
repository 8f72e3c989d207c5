"""The options that control how input files are parsed."""

from collections.abc import Callable
from typing import Any

import click

from mnarbench.cli import options


def _create_column_option[F: Callable[..., Any]](role: str) -> Callable[[F], F]:
    """Create the option --ROLE-column for a `role` such as "user"."""
    return click.option(
        f"--{role}-column",
        metavar="NAME|N",
        help=f"The name or number of the {role} column, if the header does not identify it.",
    )


weights_option = click.option(
    "--weights", metavar="FILE|COLUMN", help="The weights 1/p, in place of --propensities."
)

# One option for each field of `ReadOptions`.
file_options = options.combine_options(
    _create_column_option("user"),
    _create_column_option("item"),
    _create_column_option("rating"),
    _create_column_option("model"),
    click.option(
        "--repeats",
        type=click.Choice(["error", "last", "latest", "mean"]),
        default="error",
        show_default=True,
        help="For a repeated pair: keep the last row, the latest by time, or the mean.",
    ),
    click.option(
        "--first-id",
        type=click.IntRange(0, 1),
        metavar="0|1",
        help="The id of a matrix's first row.",
    ),
    click.option(
        "--encoding",
        default="UTF-8",
        show_default=True,
        metavar="NAME",
        help="The encoding of text files.",
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if 1,200 is ambiguous."
    ),
    click.option(
        "--missing-value", metavar="X", help="The marker of a missing rating, such as 99."
    ),
)

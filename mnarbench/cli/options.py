"""The options that the commands share."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import click

from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.reporting.document import FORMATS
lazy from mnarbench._utils.config import parse_assignment, parse_variation


def combine_options[F: Callable[..., Any]](*options: Callable[[F], F]) -> Callable[[F], F]:
    """Combine Click `options` into one decorator, which lists them in this order."""

    def add_options(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def create_section_option[F: Callable[..., Any]](*section_names: str) -> Callable[[F], F]:
    """Create the repeatable option --section, which accepts `section_names`."""

    def resolve_sections(
        context: click.Context, parameter: click.Parameter, names: Iterable[str]
    ) -> tuple[str, ...]:
        return tuple(resolve_name(name, section_names, "section") for name in names)

    choices = f"{', '.join(section_names[:-1])} or {section_names[-1]}"
    return click.option(
        "--section",
        "sections",
        multiple=True,
        callback=resolve_sections,
        metavar="NAME",
        help=f"Show only this section: {choices}. Repeatable.",
    )


def parse_assignments(
    context: click.Context, parameter: click.Parameter, texts: Iterable[str]
) -> dict[str, Any]:
    """Parse `texts` of the form KEY=VALUE into a dictionary. This is a Click callback."""
    # `map` would trigger the lazy import of `parse_assignment` even without any text.
    return dict(parse_assignment(text) for text in texts)


def parse_variations(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Parse `texts` of the form KEY=V1,V2,... into the list of values for each key."""
    grid = {}
    for text in texts:
        key, values = parse_variation(text)
        if key in grid:
            raise InputError(
                t"the key {key} is given to {Parameter('vary')} twice; "
                t"list all of its values in one"
            )
        grid[key] = values
    return grid


def _resolve_format(context: click.Context, parameter: click.Parameter, name: str) -> str:
    """Validate the format while parsing options, so that a typo fails before a long run."""
    return resolve_name(name, FORMATS, "format")


def _replace_empty_with_none(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...] | None:
    return values or None


results_option = click.option(
    "--results",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    metavar="DIR",
    help="The directory that stores the runs.",
)
study_option = click.option("--study", metavar="NAME|FILE", help="A shipped study, or a TOML file.")
overrides_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    callback=parse_assignments,
    metavar="KEY=VALUE",
    help="Override a key of the study. Repeatable.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="The random seed.  [default: 0]"
)
scenarios_option = click.option(
    "--scenario", "scenarios", multiple=True, metavar="NAME", help="Repeatable.  [default: all]"
)
# The options that select a run and its scenarios.
run_options = combine_options(
    results_option, study_option, overrides_option, seed_option, scenarios_option
)

resume_option = click.option(
    "--resume",
    is_flag=True,
    help="Reuse stored results of your own functions, if a replay gives the same numbers.",
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="The number of threads or processes.  [default: all cores]",
)
format_option = click.option(
    "--format",
    callback=_resolve_format,
    default="table",
    show_default=True,
    metavar="NAME",
    help="table, markdown, latex, csv, json or html.",
)
figures_option = click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save figures in this directory, as PNG and PDF with their data as CSV.",
)
title_option = click.option(
    "--title/--no-title", default=True, help="Whether figures have a title.  [default: --title]"
)
propensity_options = combine_options(
    click.option(
        "--propensities",
        multiple=True,
        callback=_replace_empty_with_none,
        metavar="FILE|COLUMN|METHOD",
        help="Given, or fitted by naive-bayes, logistic, popularity, uniform or your FILE.py:NAME. "
        "Give it twice for a function that starts from other propensities.",
    ),
    click.option("--random-sample", metavar="FILE", help="Ratings of items drawn at random."),
    click.option("--user-features", metavar="FILE", help="Features, with a row for each user."),
    click.option("--item-features", metavar="FILE", help="Features, with a row for each item."),
    click.option("--floor", type=float, metavar="X", help="Raise smaller propensities to X."),
)


def reject_options(names: Collection[str], reason: str) -> None:
    """Raise `InputError` if the command line sets an option that does not apply.

    Args:
        names: The Python names of the current command's options to reject.
        reason: The end of the message, which starts with the option.
    """
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source == click.core.ParameterSource.COMMANDLINE:
            raise InputError(f"{option.opts[0]} {reason}")

"""The commands of the simulation benchmark."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from mnarbench.benchmark.report.section_names import SECTIONS
from mnarbench.cli import options, output
from mnarbench.cli.training import has_only_training, print_training_report
from mnarbench.training.sections import TRAINING_SECTIONS
lazy from mnarbench.benchmark import api as benchmark
lazy from mnarbench.benchmark.report.listing import build_distribution_page, build_study_listing
lazy from mnarbench.benchmark.report.options import ReportOptions
lazy from mnarbench.reporting.formats import render_page

_TABLE_OPTIONS = "sections", "published", "measure", "baseline", "unsigned", "transpose", "eta"
_trial_options = options.combine_options(
    options.run_options,
    click.option(
        "--trials",
        type=int,
        metavar="N",
        help="In all, counting the stored ones.  [default: the study's, or 1000]",
    ),
    click.option(
        "--loss",
        "--metric",
        "loss",
        multiple=True,
        metavar="NAME",
        help="Such as mse, mae, log or dcg@10. Repeatable.  [default: the study's]",
    ),
    click.option(
        "--estimator",
        "estimators",
        multiple=True,
        metavar="NAME|FILE.py:FUNCTION",
        help="Repeatable. A name can take parameters and models of its own: 'NCIS(cap=10)', "
        "'DR(propensity=logistic, imputation=bins)'.  [default: the study's]",
    ),
    options.resume_option,
    options.jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    # Differences need --baseline, which only report has.
    options.create_section_option(*(name for name in SECTIONS if name != "differences")),
)


@click.command("list")
@options.study_option
def list_studies(study: str | None) -> None:
    """List the studies, scenarios and estimators.

    \b
    Example:
      mnarbench list --study guo2021
    """
    output.write_stdout(render_page(build_study_listing(study)))


@click.command()
@options.run_options
@click.option(
    "--masks",
    type=click.IntRange(0),
    default=1,
    show_default=True,
    metavar="K",
    help="Write the masks of trials 0 to K - 1.",
)
def simulate(**arguments: Any) -> None:
    """Write ratings, propensities, predictions and masks as .npy files.

    \b
    Example:
      mnarbench simulate --scenario Skew --masks 3
    """
    output.write_stdout(render_page(build_distribution_page(benchmark.simulate(**arguments))))


@click.command()
@_trial_options
def estimate(**arguments: Any) -> None:
    """Run Monte Carlo trials and print the bias table.

    Without --study, --set and --seed, this continues the latest run or starts wang2019. Later calls
    add scenarios, estimators, losses or trials to a run.

    \b
    Examples:
      mnarbench estimate
      mnarbench estimate --scenario Skew --loss mae --trials 5000
      mnarbench estimate --set propensity.beta=0.2
    """
    _run_trials(**arguments)


@click.command()
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=V1,V2,...",
    help="A key and its values. Repeat it for a grid.  [default: the study's sweep]",
)
@_trial_options
def sweep(vary: tuple[str, ...], **arguments: Any) -> None:
    """Run estimate at every point of a grid of settings, and rank the estimators.

    --section estimates prints the table of every point instead.

    \b
    Examples:
      mnarbench sweep --vary propensity.beta=0,0.5,1 --trials 200
      mnarbench sweep --study robustness --trials 200
    """
    _run_trials(vary=options.parse_variations(vary), **arguments)


def _run_trials(sections: tuple[str, ...], **arguments: Any) -> None:
    # What a user's estimator prints must not end up among the results.
    with output.open_progress_bar("Trials") as progress, redirect_stdout(sys.stderr):
        results = benchmark.estimate(progress=progress, **arguments)
    if results:
        section_names = list(sections) or results.get_main_sections()
        output.write_stdout(results.report(sections=section_names))
        if section_names == ["summary"]:
            click.echo(
                "For the table of every point: mnarbench report --section estimates", err=True
            )
    if results.failures:
        raise SystemExit(2)


@click.command()
@options.run_options
@options.format_option
@click.option(
    "--loss", "--metric", "loss", multiple=True, metavar="NAME", help="Repeatable.  [default: all]"
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    metavar="NAME",
    help="Repeatable; they are shown in this order.  [default: all]",
)
@click.option(
    "--measure",
    metavar="NAME",
    help="bias, std, rmse, absolute-error, relative-error, coverage, width, relative-width or "
    "estimate.  [default: bias ± std]",
)
@click.option("--baseline", metavar="NAME", help="Add the paired differences from this estimator.")
@click.option(
    "--transpose/--no-transpose",
    default=None,
    help="Make the estimators rows.  [default: if there are over 8]",
)
@click.option("--unsigned", is_flag=True, help="Give |bias|, as the paper does.")
@click.option("--published", is_flag=True, help="Put the published figures beside ours.")
@options.create_section_option(*dict.fromkeys(SECTIONS + TRAINING_SECTIONS))
@click.option(
    "--eta",
    default=0.05,
    show_default=True,
    metavar="X",
    help="The probability with which a bound may fail.",
)
@click.option("--per-trial", is_flag=True, help="Give each trial's estimate.")
@click.option("--intervals", is_flag=True, help="With --per-trial, add the bounds of its interval.")
@click.option(
    "--sweep/--no-sweep",
    default=None,
    help="Show the latest sweep, or the plain study.  [default: whichever ran last]",
)
@click.option("--fits", is_flag=True, help="Show the latest train.  [default: if there is no run]")
@options.figures_option
@options.title_option
def report(
    fits: bool,
    format: str,
    published: bool,
    per_trial: bool,
    intervals: bool,
    figures: Path | None,
    title: bool,
    **arguments: Any,
) -> None:
    """Print a run's tables and checks, and draw its figures.

    \b
    Examples:
      mnarbench report --format latex > tables.tex
      mnarbench report --published
      mnarbench report --measure relative-error --baseline SNIPS
      mnarbench report --measure rmse --figures figures
    """
    results = arguments["results"]
    if fits or has_only_training(results):
        baseline = arguments["baseline"]
        print_training_report(
            results, format, baseline, published, arguments["sections"], figures, title
        )
        return

    if published:
        arguments["sections"] += ("published",)
    if per_trial:
        options.reject_options(
            _TABLE_OPTIONS, "does not apply to --per-trial, which gives the estimates themselves"
        )
    else:
        options.reject_options(["intervals"], "needs --per-trial")
    report_arguments = {field.name: arguments.pop(field.name) for field in fields(ReportOptions)}
    report_options = ReportOptions(**report_arguments)
    run_results = benchmark.load(**arguments)  # The remaining arguments select the run.
    content = run_results.build_content(report_options)
    chunks: Iterable[str]
    if per_trial:
        chunks = run_results.report_trials(
            format, estimators=report_options.estimators, intervals=intervals
        )
    else:
        chunks = content.render_chunks(format)
    if figures:
        output.log_saved_figures(content.save_figures(figures, title), figures)
    for chunk in chunks:
        output.write_stdout(chunk)


COMMANDS = [list_studies, simulate, estimate, sweep, report]

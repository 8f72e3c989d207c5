"""The commands `evaluate` and `design-sample`, which pass their options by name to the API."""

import sys
from pathlib import Path
from typing import Any

import click

from mnarbench._utils.resources import share_allocator_arena
from mnarbench.cli import options, output, read_options
lazy from mnarbench.evaluation import api, design

# In seconds. Numba is imported while the log is parsed, and with Python's default of 5 ms the
# parsing threads would mostly wait for the GIL.
GIL_SWITCH_INTERVAL = 0.0002

model_options = options.combine_options(
    click.option(
        "--exclude",
        multiple=True,
        metavar="FILE",
        help="Pairs, such as the training set, that leave the population and every ranking. "
        "Repeatable.",
    ),
    click.option(
        "--fill",
        metavar="RULE",
        help="The replacement for a missing prediction: mean, user-mean, item-mean or a number.",
    ),
    click.option("--user-ids", metavar="FILE", help="The id of each row of a matrix without ids."),
    click.option("--item-ids", metavar="FILE", help="The id of each column of that matrix."),
)


@click.command()
@click.argument("log")
@click.option(
    "--predictions", multiple=True, metavar="FILE|COLUMN", help="A model's predictions. Repeatable."
)
@options.propensity_options
@read_options.weights_option
@click.option(
    "--loss",
    "--metric",
    multiple=True,
    metavar="NAME",
    help="mse, rmse, mae, log, dcg@K, precision@K or recall@K; as logged alone, ndcg@K, map@K or "
    "hit-rate@K. Repeatable.  [default: mse, or recall@10 for clicks]",
)
@click.option("--positives-only", is_flag=True, help="Each row of the log is a click.")
@click.option(
    "--threshold", type=float, metavar="X", help="Ratings of at least X become 1, and others 0."
)
@click.option(
    "--segment",
    multiple=True,
    metavar="KEY",
    help="Also answer by user-activity, item-popularity, user:COLUMN or item:COLUMN. Repeatable.",
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    metavar="NAME|FILE.py:NAME",
    help="An additional estimator to show. Repeatable.",
)
@click.option(
    "--imputation",
    default="offsets",
    show_default=True,
    metavar="NAME|FILE.py:NAME",
    help="The imputation model that DR uses: offsets, bins, steck, none or your own.",
)
@click.option(
    "--share",
    type=float,
    metavar="X",
    help="The log is this random share of the one that the propensities describe.",
)
@click.option(
    "--unit",
    type=click.Choice(["cell", "user"]),
    default="cell",
    show_default=True,
    help="The unit that was sampled at random, for the intervals.",
)
@model_options
@click.option(
    "--population",
    type=click.Choice(["rated", "all"]),
    help="The users and items that have a rating, or all.  "
    "[default: rated for popularity and logistic without a random sample]",
)
@click.option(
    "--users",
    type=click.IntRange(1),
    metavar="N",
    help="The number of users, if the log lacks some.",
)
@click.option(
    "--items",
    type=click.IntRange(1),
    metavar="N",
    help="The number of items, if the log lacks some.",
)
@click.option(
    "--cap",
    type=float,
    metavar="X",
    help="The maximum weight, for estimators that limit weights.  [default: √n × their mean]",
)
@click.option(
    "--gamma",
    default=2.0,
    show_default=True,
    metavar="X",
    help="The factor by which a weight may be wrong, for the sensitivity range.",
)
@read_options.file_options
@options.format_option
@options.figures_option
@options.title_option
def evaluate(format: str, figures: Path | None, title: bool, **arguments: Any) -> None:
    """Estimate models' errors over all users and items from a log of self-selected ratings.

    \b
    Examples:
      mnarbench evaluate log.csv --predictions a.csv --predictions b.csv --propensities p.csv
      mnarbench evaluate log.csv --predictions score --propensities logistic
      mnarbench evaluate clicks.csv --positives-only --exclude train.csv --predictions als.npz
    """
    sys.setswitchinterval(GIL_SWITCH_INTERVAL)
    share_allocator_arena()
    evaluation = api.evaluate(**arguments)
    if figures:
        output.log_saved_figures(evaluation.figures(figures, title=title), figures)
    output.write_stdout(evaluation.report(format))


@click.command("design-sample")
@click.option(
    "--predictions", multiple=True, required=True, metavar="FILE", help="A model. Repeatable."
)
@click.option(
    "--loss",
    "--metric",
    default="mse",
    show_default=True,
    metavar="NAME",
    help="dcg@K, precision@K, mse, rmse, mae or log.",
)
@click.option(
    "--size",
    type=click.IntRange(1),
    default=500,
    show_default=True,
    metavar="N",
    help="The expected number of cells.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="The random seed.",
)
@click.option("--output", required=True, metavar="FILE", help="The .csv or .parquet file to write.")
@model_options
@read_options.file_options
def design_sample(**arguments: Any) -> None:
    """Pick the cells whose labels tell most about some models.

    With a column of ratings added, the output is a --random-sample for `evaluate`.

    \b
    Example:
      mnarbench design-sample --predictions a.npz --predictions b.npz --metric dcg@10 --output c.csv
    """
    design.design_sample(**arguments)

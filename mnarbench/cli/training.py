"""The `train` command, and the report of a stored training."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from mnarbench.cli import options, output, read_options
from mnarbench.errors import InputError
from mnarbench.training.sections import TRAINING_SECTIONS
lazy from mnarbench.benchmark.store.run import MANIFEST_FILE
lazy from mnarbench.reporting.base import Report
lazy from mnarbench.training import api
lazy from mnarbench.training.latest import LATEST_RECORD_PATH

# The parameters of the `report` command that apply to a training.
_TRAINING_REPORT_PARAMETERS = frozenset(
    ["fits", "results", "format", "baseline", "published", "sections", "figures", "title"]
)


@click.command()
@click.argument("log", required=False)
@click.option(
    "--experiment", metavar="FILE.toml", help="Several data sets and models, for one table."
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME|FILE.py:NAME",
    help="Repeatable: MF, FM or NFM, alone or with an objective such as -IPS or -DR-JL; PMF, "
    "CPT-v, MF-MNAR; all; or your own function.  [default: MF, MF-IPS, MF-DR-JL]",
)
@click.option(
    "--predictions",
    multiple=True,
    metavar="[NAME=]FILE",
    help="Saved predictions as a row. Repeatable; files with one NAME are that row's seeds.",
)
@options.propensity_options
@read_options.weights_option
@click.option(
    "--test", metavar="FILE", help="Ratings of random items.  [default: hold out a tenth of LOG]"
)
@click.option(
    "--sample-share",
    type=float,
    metavar="X",
    help="Each seed draws this fraction of the test set as a random sample, for naive-bayes.",
)
@click.option(
    "--validation-share",
    type=float,
    metavar="X",
    help="Each seed splits off this fraction of the test set, and selects the settings on it.",
)
@click.option("--threshold", type=float, metavar="X", help="Ratings of X or more are 1, others 0.")
@click.option(
    "--metric",
    multiple=True,
    metavar="NAME",
    # These are examples, because importing the metric registry would load NumPy at start-up.
    help="Such as mae, mse, rmse, log, ece, auc, ndcg@K, precision@K, recall@K or f1@K. "
    "Repeatable; the search optimizes the first.  [default: MAE and MSE, optimizing MSE]",
)
@click.option("--baseline", metavar="NAME", help="Add paired differences from this model.")
@options.study_option
@options.overrides_option
@options.seed_option
@click.option(
    "--seeds",
    type=click.IntRange(1),
    metavar="N",
    help="The number of seeds; on a study, each has a new mask.  [default: 1, or 3 on a study]",
)
@click.option(
    "--fix",
    "fixed",
    multiple=True,
    callback=options.parse_assignments,
    metavar="KEY=VALUE",
    help="Fix a setting of the models, such as factors=10. Repeatable.",
)
@click.option(
    "--vary", multiple=True, metavar="KEY=V1,V2,...", help="A row for each value of a setting."
)
@click.option("--search/--no-search", default=True, help="Search the settings that are not fixed.")
@click.option("--save-predictions", metavar="FILE.npy", help="Or .npz, which keeps the ids.")
@click.option(
    "--save-held-out", metavar="FILE.csv", help="The ratings that the saved model has not seen."
)
@click.option("--published", is_flag=True, help="Add the published results on Coat.")
@read_options.file_options
@options.resume_option
@options.jobs_option
@options.results_option
@options.format_option
@options.create_section_option(*TRAINING_SECTIONS)
@options.figures_option
@options.title_option
def train(
    format: str,
    sections: tuple[str, ...],
    figures: Path | None,
    title: bool,
    vary: tuple[str, ...],
    **arguments: Any,
) -> None:
    """Train recommenders on a log or a study, and compare them.

    \b
    Examples:
      mnarbench train log.csv --propensities logistic --test random.csv
      mnarbench train log.csv --test random.csv --threshold 3 --metric auc --model mine.py:fit
      mnarbench train --study learning --model MF --model MF-DR-JL
      mnarbench train --experiment paper.toml --format latex
    """
    if str(arguments["log"]).endswith(".toml"):
        raise InputError("give a TOML file to --experiment or to --study. LOG holds ratings.")
    # Standard output is reserved for the report, and a user's learner may print.
    with output.open_progress_bar("Training") as progress, redirect_stdout(sys.stderr):
        training = api.train(vary=options.parse_variations(vary), progress=progress, **arguments)
    output.write_stdout(training.report(format, sections=sections))
    _save_figures(training, figures, title)


def has_only_training(results_directory: Path) -> bool:
    """Whether `results_directory` holds a finished training, and no run of the benchmark."""
    has_training = (results_directory / LATEST_RECORD_PATH).exists()
    return has_training and not any(results_directory.glob(f"*/{MANIFEST_FILE}"))


def print_training_report(
    results: Path,
    format: str,
    baseline: str | None,
    published: bool,
    sections: tuple[str, ...],
    figures: Path | None,
    title: bool,
) -> None:
    """Print the latest training. The parameters are the `report` options of the same names."""
    unsupported_names = click.get_current_context().params.keys() - _TRAINING_REPORT_PARAMETERS
    options.reject_options(unsupported_names, "is for a run of estimate, not for the fits of train")
    training = api.load_training(results, baseline=baseline)
    output.write_stdout(training.report(format, published=published, sections=sections))
    _save_figures(training, figures, title)


def _save_figures(training: Report, output_directory: Path | None, show_title: bool) -> None:
    if output_directory is not None:
        paths = training.figures(output_directory, title=show_title)
        output.log_saved_figures(paths, output_directory)

"""The Python API of `train`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Unpack

from mnarbench._utils.arguments import NameOrNames, ProgressCallback, StrPath, to_name_list
from mnarbench.errors import resolve_name
from mnarbench.evaluation.catalog import name_models_including_factors
from mnarbench.io.options import ReadOptionKeywords, ReadOptions
from mnarbench.io.sources import Source, SourceOrModel
from mnarbench.training.candidates import ModelSpecs
from mnarbench.training.experiment.record import ExperimentRecord
from mnarbench.training.experiment.results import Experiment
from mnarbench.training.experiment.runner import run_experiment
from mnarbench.training.latest import list_trainings, read_latest_record
from mnarbench.training.options import TrainingOptions
from mnarbench.training.results import Training
from mnarbench.training.runner import run_training


def train(
    log: Source | None = None,
    models: ModelSpecs = (),
    propensities: SourceOrModel | None = None,
    *,
    experiment: StrPath | None = None,
    weights: Source | None = None,
    test: Source | None = None,
    random_sample: Source | None = None,
    sample_share: float | None = None,
    validation_share: float | None = None,
    user_features: Source | None = None,
    item_features: Source | None = None,
    floor: float | None = None,
    threshold: float | None = None,
    metric: NameOrNames = (),
    predictions: SourceOrModel | None = None,
    baseline: str | None = None,
    study: StrPath | None = None,
    overrides: Mapping[str, object] | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    fixed: Mapping[str, object] | None = None,
    vary: Mapping[str, Iterable[object]] | None = None,
    search: bool = True,
    save_predictions: StrPath | None = None,
    save_held_out: StrPath | None = None,
    published: bool = False,
    jobs: int | None = None,
    results: StrPath | None = None,
    resume: bool = False,
    progress: ProgressCallback | None = None,
    **read_options: Unpack[ReadOptionKeywords],
) -> Training | Experiment:
    """Train recommenders on a log or a study, and compare them on unseen ratings.

    Args:
        log: The ratings, as a path, data frame, dictionary of columns or matrix. Without a log,
            the models are trained on the masks of a study.
        models: Names of built-in learners, "all", "FILE.py:NAME" or functions `f(log, **settings)`.
            A name can take settings, as in "MF(factors=5)". A dictionary's keys name the rows.
        propensities: As for `evaluate`: values, a column of the log, or a method to fit them.
        experiment: A TOML file with several data sets and the models, in place of the arguments
            that describe them. Its directory is the working directory during the call. `metric`,
            `baseline`, `seed`, `seeds`, `fixed` and `search=False` override its keys.
        weights: The weights 1/p, instead of `propensities`.
        test: Ratings of random items. Without them, a tenth of the log is held out.
        random_sample: Other ratings of random items, for fitting the propensities.
        sample_share: The fraction of `test` that each seed draws as its random sample.
        validation_share: The fraction of `test` that each seed splits off to select the settings
            on, instead of cross-validating on the log.
        user_features, item_features: A row for each user or item.
        floor: The minimum propensity. Smaller ones are raised to it.
        threshold: Ratings of at least this value become 1, and the others 0.
        metric: Names such as mae, mse, rmse, log, ece, auc, ndcg@K, precision@K, recall@K and
            f1@K. The search optimizes the first. By default the table has MAE and MSE, and the
            search optimizes MSE.
        predictions: Saved predictions that become further rows: a source, a list or a dictionary.
            A dictionary's value can be a list or a glob pattern, with a source for each seed.
        baseline: The name of the row that paired differences are computed against.
        study, overrides: The study to train on, and new values for its keys.
        seed: The first seed.
        seeds: The number of seeds per model: by default 1, or 3 on a study, each with a new mask.
        fixed: A value for each setting that is excluded from the search.
        vary: Lists of values for settings. Each model gets a row for each combination.
        search: Whether to select the other settings by cross-validation on the log.
        save_predictions: A .npy or .npz file for the first seed's model.
        save_held_out: A .csv or .parquet file for the test ratings that this model has not seen.
        published: Whether the report shows the published results, which exist only for Coat.
        jobs: The number of threads; by default, one per core.
        results: A directory that stores each finished fit, so that a later call reuses it.
        resume: Whether to reuse the stored fits of your own learners too, if their source files
            and parameters are unchanged and a replay of one fit gives the same numbers.
        progress: A callback that receives the completed fraction of the work.
        **read_options: Options for parsing the input files, as for `evaluate`.

    Returns:
        The metrics of each model, the trained models and their report: with `experiment` as an
        `Experiment`, and otherwise as a `Training`.
    """
    options = TrainingOptions(
        experiment=experiment,
        log=log,
        models=models,
        propensities=propensities,
        weights=weights,
        test=test,
        random_sample=random_sample,
        sample_share=sample_share,
        validation_share=validation_share,
        user_features=user_features,
        item_features=item_features,
        floor=floor,
        threshold=threshold,
        metric=to_name_list(metric),
        predictions=name_models_including_factors(predictions) or None,
        baseline=baseline,
        study=study,
        overrides=overrides,
        seed=seed,
        seeds=seeds,
        fixed=fixed or {},
        vary=vary or {},
        search=search,
        save_predictions=save_predictions,
        save_held_out=save_held_out,
        published=published,
        jobs=jobs,
        results=results,
        resume=resume,
        progress=progress,
        read_options=ReadOptions(**read_options),
    )
    if experiment is not None:
        return run_experiment(Path(experiment), options)
    return run_training(options)


def load_training(
    results: StrPath = "results", *, baseline: str | None = None
) -> Training | Experiment:
    """Load the latest finished `train` from a results directory.

    Args:
        results: The directory that was passed to `train`.
        baseline: The name of the row that paired differences are computed against; by default,
            the one that was passed to `train`.

    Returns:
        Its metrics and report. The models themselves are not stored.
    """
    record = read_latest_record(Path(results))
    if baseline is not None:
        for training in list_trainings(record):
            model_names = [score.model for score in training.scores]
            training.baseline = resolve_name(baseline, model_names, "model")
    return Experiment(record) if isinstance(record, ExperimentRecord) else Training(record)

"""The steps of one `train` command: load the data, validate, fit, store and export."""

from dataclasses import dataclass
from pathlib import Path

from mnarbench._utils.arguments import ProgressCallback
from mnarbench._utils.arrays import Array
from mnarbench._utils.files import track_inputs
from mnarbench._utils.hashing import hash_inputs
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.io.dataset import Dataset
from mnarbench.learners.data import Observations
from mnarbench.learners.options import FUNCTION_ARGUMENTS
from mnarbench.storage.software import get_software_versions
from mnarbench.training.candidates import Candidate, resolve_candidates
from mnarbench.training.grid import expand_candidates
from mnarbench.training.method_notes import get_method_notes
from mnarbench.training.options import TrainingOptions
from mnarbench.training.outputs import OutputFiles
from mnarbench.training.own_propensities import list_own_propensities
from mnarbench.training.prediction_groups import (
    PredictionGroups,
    group_predictions,
    match_seed_count,
)
from mnarbench.training.published import is_coat_dataset, require_coat
from mnarbench.training.records import FitScore, TrainingRecord
from mnarbench.training.results import Training
from mnarbench.training.saved_predictions import read_saved_predictions
from mnarbench.training.scoring import compute_metric_scores, require_binary_labels
from mnarbench.training.splits.base import Split, TestSet
from mnarbench.training.splits.log import build_log_split
from mnarbench.training.splits.log_propensities import read_log_and_propensities
from mnarbench.training.splits.shares import split_test_shares
from mnarbench.training.splits.study import build_study_split
from mnarbench.training.store import FitStore
from mnarbench.training.trainer import Trainer

# By model name, saved predictions for the test set: one array, or one for each seed.
type PredictionsByModel = dict[str, list[Array]]

# By the kind of split, the test ratings of a data set that has a label.
_DESCRIPTION_TEMPLATES = {
    "test": "the {count:,} test ratings of {label}",
    "held-out": "a held-out tenth of {label}",
    "study": "all {count:,} cells of {label}",
}


@dataclass
class PreparedTraining:
    """A training whose inputs are read and validated.

    Attributes:
        record: Has no scores until `train_models` adds them.
        saved_scores: The scores of the saved predictions.
        input_paths: The list of the enclosing `track_inputs`.
    """

    record: TrainingRecord
    trainer: Trainer
    saved_scores: list[FitScore]
    output_files: OutputFiles
    input_paths: list[str]

    def train_models(self, store: FitStore, progress: ProgressCallback | None) -> None:
        """Complete `record` with the fits of `store` or new ones, and report their `progress`."""
        record = self.record
        record.scores = self.trainer.train_candidates(store, progress) + self.saved_scores
        record.input_digests |= _hash_new_inputs(self.input_paths, record)


def run_training(options: TrainingOptions) -> Training:
    """Train and measure the models that `options` describe, and write the requested files."""
    # The context includes the fits: a file that a user's learner opens is an input too.
    with track_inputs() as input_paths:
        training = prepare_training(options, input_paths)
        store = FitStore(options, input_paths)
        store.mark_unfinished()
        training.train_models(store, options.progress)
        store.save_record(training.record)

        training.output_files.check_against_inputs(input_paths)
        training.output_files.write_files(training.trainer, input_paths)
    return Training(training.record, training.trainer.get_model, options.published)


def prepare_training(
    options: TrainingOptions, input_paths: list[str], label: str | None = None
) -> PreparedTraining:
    """Read and validate everything that a training needs.

    Args:
        options: The arguments of `train`.
        input_paths: The list of the enclosing `track_inputs`.
        label: The name of the data set in captions, in place of the name of its file or study.
    """
    candidates = resolve_candidates(options.models)
    prediction_groups = group_predictions(options.predictions or {})
    options = match_seed_count(options, prediction_groups)
    split, saved_predictions = _load_data(options, candidates, prediction_groups)
    first_sets = split.draw_sets(0)
    training_set = first_sets.training_set
    test_set = first_sets.test_set
    require_binary_labels(options.metrics, training_set, test_set)
    candidates = expand_candidates(candidates, training_set, options.fixed, options.vary)
    _check_name_conflicts(candidates, saved_predictions)

    output_files = OutputFiles(options, candidates, split)
    output_files.check_against_inputs(input_paths)
    record = _create_record(options, split, training_set, test_set, candidates)
    if label is not None:
        record.test_description = _DESCRIPTION_TEMPLATES[split.kind].format(
            count=len(test_set.rating), label=label
        )
        if options.sample_share is not None:
            record.test_description += " outside the random sample"
    record.input_digests = hash_inputs(input_paths)
    if options.baseline is not None:
        model_names = [*(candidate.name for candidate in candidates), *saved_predictions]
        try:
            record.baseline = resolve_name(options.baseline, model_names, "model")
        except InputError as error:
            raise InputError(t"{Parameter('baseline')} must name a row: {error}") from None
    if options.published:
        require_coat(record)
    saved_scores = _score_saved_predictions(saved_predictions, record, split)
    trainer = Trainer(split, candidates, record, options.jobs, input_paths)
    return PreparedTraining(record, trainer, saved_scores, output_files, input_paths)


def _load_data(
    options: TrainingOptions, candidates: list[Candidate], prediction_groups: PredictionGroups
) -> tuple[Split, PredictionsByModel]:
    own_specs = list_own_propensities(candidates)
    has_custom_learner = any(candidate.plugins for candidate in candidates) or any(
        name.casefold() in FUNCTION_ARGUMENTS for name in [*options.fixed, *options.vary]
    )
    if options.log is None:
        return build_study_split(options, own_specs, has_custom_learner), {}

    dataset, propensity_sources = read_log_and_propensities(options, own_specs)
    repeats = split_test_shares(dataset, options)
    datasets = [repeat.dataset for repeat in repeats]
    saved_predictions = _read_all_saved_predictions(options, prediction_groups, datasets)
    split = build_log_split(repeats, propensity_sources, options, has_custom_learner)
    return split, saved_predictions


def _read_all_saved_predictions(
    options: TrainingOptions, groups: PredictionGroups, datasets: list[Dataset]
) -> PredictionsByModel:
    """Read `groups`. A group, like `datasets`, has one entry for all seeds or one for each."""
    only_ranks = all(metric.uses_ranks for metric in options.metrics)
    predictions: PredictionsByModel = {}
    for name, sources in groups.items():
        values_by_repeat = [
            read_saved_predictions(
                name, sources[repeat % len(sources)], datasets[repeat % len(datasets)], only_ranks
            )
            for repeat in range(max(len(sources), len(datasets)))
        ]
        model_names = values_by_repeat[0].keys()
        if any(values.keys() != model_names for values in values_by_repeat):
            raise InputError(f"the tables of the predictions {name} stack different models")
        for model_name in model_names:
            predictions[model_name] = [values[model_name] for values in values_by_repeat]
    return predictions


def _check_name_conflicts(
    candidates: list[Candidate], saved_predictions: PredictionsByModel
) -> None:
    candidate_names = {candidate.name.casefold() for candidate in candidates}
    for name in saved_predictions:
        if name.casefold() in candidate_names:
            raise InputError(
                t"{Parameter('models')} and {Parameter('predictions')} both have a model named "
                t"{name}. Rename one of them."
            )


def _create_record(
    options: TrainingOptions,
    split: Split,
    training_set: Observations,
    test_set: TestSet,
    candidates: list[Candidate],
) -> TrainingRecord:
    """A record without scores. `training_set` and `test_set` are those of the first repeat."""
    sweep_points = {
        candidate.name: (candidate.base_name, candidate.sweep_point)
        for candidate in candidates
        if candidate.sweep_point
    }
    validation_share = options.validation_share
    return TrainingRecord(
        split_kind=split.kind,
        test_description=split.description,
        shared_cell_count=test_set.shared_cell_count,
        is_coat=is_coat_dataset(training_set, test_set),
        threshold=split.threshold,
        metrics=[metric.name for metric in options.metrics],
        search_metric=options.search_metric,
        seeds=list(range(split.first_seed, split.first_seed + options.seed_count)),
        baseline=None,
        sweep_points=sweep_points,
        versions=get_software_versions(),
        method_notes=get_method_notes(candidates),
        losses={row.name: str(row.options["loss"]) for row in candidates if "loss" in row.options},
        validation_share=None if validation_share is None else float(validation_share),
    )


def _score_saved_predictions(
    saved_predictions: PredictionsByModel, record: TrainingRecord, split: Split
) -> list[FitScore]:
    scores = []
    for name, predictions_by_repeat in saved_predictions.items():
        for repeat, values in enumerate(predictions_by_repeat):
            test_set = split.draw_sets(repeat).test_set
            try:
                metric_scores = compute_metric_scores(record.metrics, test_set, values, values)
            except InputError as error:
                raise InputError(t"{name}: {error}") from None
            seed = record.seeds[repeat] if len(predictions_by_repeat) > 1 else None
            scores.append(FitScore(name, seed, metric_scores))
    return scores


def _hash_new_inputs(input_paths: list[str], record: TrainingRecord) -> dict[str, str]:
    """The digests of the `input_paths` that `record` lacks, which the learners have opened.

    The other inputs keep their digest from before the fits, so that a log that was edited during
    the training counts as changed. A learner's temporary file may no longer exist.
    """
    new_paths = [path for path in input_paths if path not in record.input_digests]
    return hash_inputs(path for path in new_paths if Path(path).exists())

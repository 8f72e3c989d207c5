"""The steps of `train` with an experiment file."""

from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path

from mnarbench._utils.arguments import ProgressCallback
from mnarbench._utils.files import register_input, track_inputs
from mnarbench.training.experiment.file import label_dataset_errors, read_experiment_file
from mnarbench.training.experiment.record import ExperimentRecord
from mnarbench.training.experiment.results import Experiment
from mnarbench.training.options import TrainingOptions
from mnarbench.training.runner import prepare_training
from mnarbench.training.store import FitStore


def run_experiment(path: Path, options: TrainingOptions) -> Experiment:
    """Train every model of an experiment file on each of its data sets.

    All data sets are read and validated before the first fit.

    Args:
        path: The experiment file.
        options: The other arguments of `train`.
    """
    if options.results is not None:
        options = replace(options, results=Path(options.results).absolute())
    experiment_file = read_experiment_file(path, options)
    path = path.absolute()
    # The working directory resolves every relative path: also those in a model's parameters, and
    # those that a user's learner opens.
    with track_inputs() as input_paths, chdir(path.parent):
        register_input(path)
        trainings = {}
        for label, dataset_options in experiment_file.options_by_dataset.items():
            with label_dataset_errors(label):
                trainings[label] = prepare_training(dataset_options, input_paths, label)

        store = FitStore(options, input_paths)
        store.mark_unfinished()
        for index, (label, training) in enumerate(trainings.items()):
            progress = partial(_report_progress, options.progress, index, len(trainings))
            with label_dataset_errors(label):
                training.train_models(store, progress)

        record = ExperimentRecord(
            name=path.stem,
            datasets={label: training.record for label, training in trainings.items()},
            published_datasets=[
                label
                for label, dataset_options in experiment_file.options_by_dataset.items()
                if dataset_options.published
            ],
            training_time=experiment_file.training_time,
        )
        store.save_record(record)
    model_getters = {label: training.trainer.get_model for label, training in trainings.items()}
    return Experiment(record, model_getters)


def _report_progress(
    callback: ProgressCallback | None, dataset_index: int, dataset_count: int, fraction: float
) -> None:
    if callback is not None:
        callback((dataset_index + fraction) / dataset_count)

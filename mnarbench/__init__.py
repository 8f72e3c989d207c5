"""Measure how wrong an error estimator is when ratings are missing not at random."""

import sys

from mnarbench.errors import InputError
from mnarbench.version import __version__
lazy from mnarbench.benchmark.api import estimate, load, simulate, sweep
lazy from mnarbench.benchmark.results import Results
lazy from mnarbench.benchmark.simulate import Simulation
lazy from mnarbench.estimation.sample import Sample, oracle, with_counts
lazy from mnarbench.evaluation.api import evaluate
lazy from mnarbench.evaluation.design import design_sample
lazy from mnarbench.evaluation.results import Evaluation
lazy from mnarbench.learners.custom import TrainingLog, learner
lazy from mnarbench.training.api import load_training, train
lazy from mnarbench.training.experiment.results import Experiment
lazy from mnarbench.training.results import Training

# Numba, Matplotlib, PyArrow and pandas fail under PYTHON_LAZY_IMPORTS=all. An explicit
# `lazy import` stays lazy in the normal mode.
sys.set_lazy_imports("normal")

__all__ = [
    "Evaluation",
    "Experiment",
    "InputError",
    "Results",
    "Sample",
    "Simulation",
    "Training",
    "TrainingLog",
    "__version__",
    "design_sample",
    "estimate",
    "evaluate",
    "learner",
    "load",
    "load_training",
    "oracle",
    "simulate",
    "sweep",
    "train",
    "with_counts",
]

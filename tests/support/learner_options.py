"""Fitting a built-in learner with options."""

from mnarbench._utils.parallel import ThreadPool
from mnarbench.learners.fitting import fit_learner
from mnarbench.learners.options import create_learner, parse_options
from mnarbench.learners.search import get_initial_settings
from tests.support.learners import predict_all_cells


def predict_with_options(name, data, options, **fixed):
    """Return the unclipped prediction matrix of the learner `name` with `options` and `fixed`."""
    learner = create_learner(name, parse_options(name, options))
    settings = get_initial_settings(learner.get_search_space(data), fixed)
    model = fit_learner(learner, data, settings, 0, ThreadPool())
    return predict_all_cells(model.without_clipping(), data.shape)

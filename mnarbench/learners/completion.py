"""Matrix completion by MF, which provides the true ratings of a study (Schnabel et al. 2016)."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.parallel import open_thread_pool
from mnarbench._utils.resources import get_worker_count
from mnarbench.learners.data import Observations
from mnarbench.learners.fitting import fit_learner
from mnarbench.learners.presets import LEARNERS
from mnarbench.learners.search import search_settings


def complete_matrix(data: Observations) -> Array:
    """Fit MF to `data` with cross-validated settings, and return its users × items scores.

    The scores are not clipped, because clipping would tie the cells at either end of the scale.
    """
    learner = LEARNERS["MF"]
    with open_thread_pool(get_worker_count(None)) as threads:
        search_result = search_settings(learner, data, fixed={}, seed=0, threads=threads)
        model = fit_learner(learner, data, search_result.settings, seed=0, threads=threads)
    user_count, item_count = data.shape
    return model.without_clipping().predict_matrix(np.arange(user_count), np.arange(item_count))

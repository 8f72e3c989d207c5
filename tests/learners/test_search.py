"""The search for settings, and its cross-validation."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench._utils.parallel import ThreadPool
from mnarbench.learners.custom import CustomLearner
from mnarbench.learners.presets import LEARNERS
from mnarbench.learners.search import SearchResult, get_initial_settings, search_settings
from mnarbench.metrics import base as metrics
from mnarbench.plugins.plugin import Plugin
from tests.support.docs import read_code_blocks
from tests.support.observations import create_observations

DATA = create_observations((50, 20))


@mnarbench.learner(level=np.arange(1, 6))
def fit_constant(log, level=1):
    def predict(user, item):
        return np.full(len(user), level)

    return predict


def search_function(function, parameters=None, weighted=False, data=DATA, **options):
    """Search the settings of a user's `function`, with `parameters` bound to it."""
    learner = CustomLearner(Plugin.load(function, parameters), weighted)
    return search_settings(learner, data, {}, 0, ThreadPool(), **options)


def test_search_minimizes_mse_by_default():
    result = search_function(fit_constant)
    assert result.settings == {"level": 3}
    assert result.score == approx(np.mean((DATA.rating - 3) ** 2), rel=0.01)


def test_search_maximizes_a_metric_for_which_higher_is_better():
    class MeanScore(metrics.TestSetMetric):
        higher_is_better = True
        uses_ranks = True

        def measure_cells(self, cells):
            return metrics.Measurement(cells.prediction.mean(), 0)

    result = search_function(fit_constant, metric=MeanScore(name="m", title="M"))
    assert result == SearchResult({"level": 5}, score=5)


def test_documented_example_can_be_searched(tmp_path):
    (tmp_path / "mine.py").write_text(read_code_blocks("docs/learners.md", "python")[0])
    # The ratings are noise, so the largest shrinkage is optimal.
    assert search_function(f"{tmp_path}/mine.py:item_means").settings == {"shrinkage": 100}


def test_bound_parameter_is_not_searched():
    assert search_function(fit_constant, {"level": 2}) == SearchResult({"level": 2}, score=None)


def test_folds_have_the_original_ratings_and_scaled_propensities():
    logs = []

    @mnarbench.learner(unused=[1])
    def record_log(log, unused):
        logs.append(log)
        return fit_constant(log)

    search_function(record_log, weighted=True)
    item_count = DATA.shape[1]
    cell_indices = np.concatenate([log.user * item_count + log.item for log in logs])
    rows = np.searchsorted(DATA.user * item_count + DATA.item, cell_indices)
    assert (np.bincount(rows) == 3).all()
    assert (np.concatenate([log.rating for log in logs]) == DATA.rating[rows]).all()
    assert np.concatenate([log.propensity for log in logs]) == approx(DATA.propensity[rows] * 0.75)


def test_search_skips_settings_that_diverge():
    @mnarbench.learner(step=[1, 2])
    def fit_unstable(log, step=2):
        return fit_constant(log, np.nan if step == 2 else 3)

    assert search_function(fit_unstable).settings == {"step": 1}


def test_too_few_ratings_raise_an_error_that_suggests_no_search():
    data = DATA.take_rows(np.arange(7), share=1)
    with pytest.raises(mnarbench.InputError, match="7 ratings are too few") as raised:
        search_function(fit_constant, data=data)
    assert raised.value.format_for_command_line().endswith("Use --no-search.")


def test_nfm_reuses_the_settings_of_its_fm():
    data = create_observations((30, 12), with_features=True)
    fixed = {"rounds": 3, "factors": 2}
    fm_result = search_settings(LEARNERS["FM"], data, fixed, 0, ThreadPool())
    nfm_result = search_settings(LEARNERS["NFM"], data, fixed, 0, ThreadPool())
    assert fm_result.settings != get_initial_settings(LEARNERS["FM"].get_search_space(data), fixed)
    assert fm_result.settings.items() < nfm_result.settings.items()
    assert fm_result.score != nfm_result.score

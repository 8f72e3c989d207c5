"""The propensities and the random sample that a user's learner receives."""

import pickle

import numpy as np
import pytest
from pytest import approx

import mnarbench
from tests.support.training import STUDY_OVERRIDES, create_constant_predictor, to_rating_table


def record_logs(**options):
    """The result of a training, and the log of each fit: first the folds, and last the final."""
    logs = []

    @mnarbench.learner(level=[2, 3])
    def fit_and_record(log, level):
        logs.append(log)
        return create_constant_predictor(level)

    return mnarbench.train(models=fit_and_record, **options), logs


def fit_propensities(log):
    return log.propensity_of


def fit_sample_mean(log):
    return create_constant_predictor(log.random_sample.rating.mean())


def test_supplied_matrix_is_floored_and_scaled_to_each_subset(dataset):
    _, logs = record_logs(log="log.npy", propensities="p.npy", floor=0.08)
    user, item = np.indices(dataset.log.shape, sparse=True)
    expected = np.maximum(dataset.propensities, 0.08)
    assert logs[0].propensity_of(user, item) == approx(0.75 * 0.9 * expected)
    assert logs[-1].propensity_of(user, item) == approx(0.9 * expected)


@pytest.mark.parametrize("method", ["popularity", "logistic", "uniform"])
@pytest.mark.parametrize("is_study", [False, True])
def test_fitted_model_agrees_with_the_logged_propensities(dataset, method, is_study):
    options = {"log": "log.npy", "propensities": method, "floor": 0.05}
    if is_study:
        options = {"overrides": STUDY_OVERRIDES | {"propensity": {"kind": method}}, "seeds": 1}
    _, logs = record_logs(**options)
    for log in logs:
        assert log.propensity_of(log.user, log.item) == approx(log.propensity)
        matrix = log.propensity_of(*np.indices(log.shape))
        assert 0 < matrix.min() <= matrix.max() <= 1


def test_propensities_of_other_cells_are_none_if_unknown_or_revealing(dataset):
    table = to_rating_table(dataset.log)
    for options in (
        {"log": table},
        {"log": table.assign(propensity=0.1)},
        {"log": table, "test": "test.npy", "sample_share": 0.2},
        {"overrides": STUDY_OVERRIDES},  # The true propensity is a function of the rating.
    ):
        _, logs = record_logs(search=False, **options)
        assert logs[0].propensity_of is None


@pytest.mark.parametrize("user", [-1, 90, 0.5])
def test_invalid_index_is_rejected(dataset, user):
    _, (log,) = record_logs(log="log.npy", propensities="p.npy", search=False)
    with pytest.raises(IndexError, match="each user index must be an integer from 0 to 89"):
        log.propensity_of(user, 0)


def test_random_sample_has_labels_and_no_test_cell(dataset):
    sample = np.triu(dataset.test)
    test = np.tril(dataset.test, 3)
    training, logs = record_logs(log="log.npy", random_sample=sample, test=test, threshold=3)
    user, item = np.nonzero(sample * (test == 0))
    assert np.array_equal(logs[-1].random_sample, [user, item, sample[user, item] >= 3])
    fitted_cells = set(zip(*training.model().fitted_cells, strict=True))
    assert fitted_cells >= set(zip(user.astype(str), item.astype(str), strict=True))
    assert record_logs(log="log.npy")[1][-1].random_sample is None


def test_random_sample_has_no_held_out_cell(dataset):
    training, logs = record_logs(log="log.npy", random_sample=dataset.true_ratings)
    for log in logs:
        is_visible = np.zeros(log.shape, bool)
        is_visible[log.random_sample.user, log.random_sample.item] = True
        is_measured = dataset.log > 0
        is_measured[log.user, log.item] = False
        assert np.array_equal(is_visible, ~is_measured)
    assert len(set(zip(*training.model().fitted_cells, strict=True))) == is_visible.sum()


@pytest.mark.parametrize("propensities", ["p.npy", "logistic", "uniform"])
def test_training_can_be_pickled(dataset, propensities):
    training = mnarbench.train("log.npy", fit_propensities, propensities, threshold=3, seeds=2)
    unpickled = pickle.loads(pickle.dumps(training))
    assert np.array_equal(unpickled.model(repeat=1).matrix(), training.model(repeat=1).matrix())


def test_stored_fit_is_keyed_by_the_sample_and_the_unlogged_propensities(dataset, tmp_path):
    options = {"results": "results", "resume": True}
    for sample in np.triu(dataset.test), np.tril(dataset.test):
        mnarbench.train("log.npy", fit_sample_mean, random_sample=sample, **options)
    for propensities in dataset.propensities, np.where(dataset.log, dataset.propensities, 0.5):
        mnarbench.train("log.npy", fit_propensities, propensities, **options)
    assert len(list(tmp_path.glob("results/*/*.json"))) == 4


@pytest.mark.parametrize("is_continuous", [False, True])
def test_naive_bayes_is_fitted_to_the_labels_of_continuous_ratings_only(dataset, is_continuous):
    ratings = dataset.true_ratings.astype(float)
    if is_continuous:
        ratings += np.random.default_rng(0).random(ratings.shape)
    sample = ratings * (dataset.test > 0) * np.tri(*ratings.shape)
    _, (log,) = record_logs(
        log=to_rating_table(ratings * (dataset.log > 0)),
        propensities="naive-bayes",
        random_sample=to_rating_table(sample),
        test=to_rating_table(np.triu(ratings * (dataset.test > 0), 1)),
        threshold=3,
        search=False,
    )
    classes = (ratings >= 3) if is_continuous else ratings - 1
    classes = classes.astype(int)
    sample_counts = np.bincount(classes[sample > 0], minlength=classes.max() + 1) + 1
    logged_counts = np.bincount(classes[dataset.log > 0])
    expected = logged_counts / np.prod(log.shape) / (sample_counts / sample_counts.sum())
    assert log.propensity == approx(np.minimum(expected, 1)[classes[dataset.log > 0]])

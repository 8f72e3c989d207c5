"""What the name of a column implies about its role."""

import pytest

from mnarbench import InputError, evaluate
from mnarbench.io.columns import is_distance_name, is_weight_name
from tests.support.readers import FRAME, write_file

PAIRS = FRAME[["user", "item"]]
LOG = FRAME.assign(prediction=3.5)


@pytest.mark.parametrize(
    "name", ["euclidean", "L2", "l1_norm", "sqeuclidean", "Manhattan", "cosdist", "kl_divergence"]
)
def test_distance_names(name):
    assert is_distance_name(name)


@pytest.mark.parametrize(
    "name", ["cosine", "mf_l2", "euclidean_similarity", "neg_L2", "negdistance", "district"]
)
def test_names_that_do_not_imply_a_distance(name):
    assert not is_distance_name(name)


@pytest.mark.parametrize(
    "name", ["importance", "importanceRatio", "IW", "ipcw", "density_ratio", "reciprocal_prob"]
)
def test_weight_names(name):
    assert is_weight_name(name)


@pytest.mark.parametrize("name", ["propensity", "p", "watch_ratio", "weighted_mf", "exposure"])
def test_names_that_do_not_imply_a_weight(name):
    assert not is_weight_name(name)


def test_metric_name_is_not_read_as_a_score():
    with pytest.raises(InputError, match="holds distances"):
        evaluate(FRAME, PAIRS.assign(L2=0.5), "uniform")


def test_importance_is_not_read_as_a_propensity():
    with pytest.raises(InputError, match=r"'importance' is named as a weight.*`weights`"):
        evaluate(LOG.assign(importance=0.01), propensities="importance")


@pytest.mark.parametrize("name", ["propensity", "pscore", "p"])
def test_propensity_file_passed_as_weights_names_the_right_parameter(name):
    path = write_file(PAIRS.assign(**{name: 0.5}).to_csv(), "p.csv")
    with pytest.raises(InputError, match=f"'{name}' is named as a propensity.*`propensities`"):
        evaluate(LOG, weights=path)

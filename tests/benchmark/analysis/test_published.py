"""The shipped studies at full size, against the published and the expected tables."""

import pytest
from pytest import approx

import mnarbench
from tests.support.commands import index_by_series

# Signed bias in percent: the truth, then Naive, EIB, IPS and SNIPS, NCIS, DR and DR-oracle.
EXPECTED_BIASES = {
    "mse": {
        "One": (0.4083, -41.7, -22.9, -20.8, -26.1, -54.0, -10.0),
        "Four": (0.0255, 133.4, 64.4, 66.7, 83.9, -15.5, 24.0),
        "Rot": (8.8936, -37.0, -18.4, -18.5, -23.2, -7.9, -10.4),
        "Skew": (2.78, -29.7, -15.7, -14.9, -17.7, -25.4, -10.1),
        "CRS": (2.3724, -32.2, -18.7, -16.1, -20.8, -61.3, -9.0),
    },
    "mae": {
        "One": (0.1021, -41.7, -22.0, -20.8, -26.1, -34.5, -10.0),
        "Four": (0.0255, 133.4, 66.7, 66.7, 83.9, 34.0, 24.0),
        "Rot": (2.5787, -25.5, -12.7, -12.8, -16.0, -5.6, -7.1),
        "Skew": (1.305, -20.8, -10.9, -10.4, -12.2, -16.7, -7.1),
        "CRS": (1.3199, -24.7, -13.5, -12.4, -16.5, -29.8, -6.9),
    },
}
# Hoeffding, Bernstein and the standard deviation in percent, for IPS, DR and DR-oracle.
EXPECTED_BOUNDS = {
    "One": [(20.75, 4.92, 1.79), (18.97, 4.55, 1.66), (9.96, 2.36, 0.86)],
    "Rot": [(4.33, 1.02, 0.37), (1.15, 0.28, 0.10), (2.43, 0.57, 0.21)],
    "Skew": [(6.22, 1.49, 0.54), (4.33, 1.09, 0.40), (4.23, 1.01, 0.37)],
}
# The truth and the mean Naive estimate.
EXPECTED_DCG = {
    "One": (38.6, 219),
    "Four": (58.1, 394),
    "Rot": (12.9, 1.37),
    "Skew": (24.8, 57.2),
    "CRS": (55.3, 376),
}


@pytest.fixture(scope="module")
def wang2019_results():
    return mnarbench.estimate(loss=["mse", "mae"])


@pytest.mark.parametrize(
    "seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)]
)
def test_wang2019_matches_all_25_published_cells(seed):
    comparisons = mnarbench.estimate(seed=seed).published()
    assert len(comparisons) == 25
    for comparison in comparisons:
        assert abs(comparison.difference) < 0.3
        assert abs(comparison.std_difference) < 0.3


@pytest.mark.parametrize("loss", EXPECTED_BIASES)
def test_wang2019_has_the_expected_biases(wang2019_results, loss):
    records = index_by_series(
        record for record in wang2019_results.estimates() if record.loss == loss
    )
    estimators = "Naive", "EIB", "IPS", "NCIS", "DR", "DR-oracle"
    for scenario, (truth, *biases) in EXPECTED_BIASES[loss].items():
        expected_biases = dict(zip(estimators, biases, strict=True))
        expected_biases["SNIPS"] = expected_biases["IPS"]
        for estimator, expected_bias in expected_biases.items():
            record = records[scenario, estimator]
            assert record.truth == approx(truth, rel=0.002)
            assert 100 * record.bias / record.truth == approx(expected_bias, abs=0.3)
            assert 100 * (record.expected / record.truth - 1) == approx(expected_bias, abs=0.1)


def test_wang2019_has_the_expected_bounds_and_they_hold(wang2019_results):
    bound_checks = wang2019_results.bounds()
    assert all(check.holds for check in bound_checks)

    bounds = {
        (check.scenario, check.estimator, check.kind): check.bound
        for check in bound_checks
        if check.loss == "mse"
    }
    theory_checks = index_by_series(
        check for check in wang2019_results.theory() if check.loss == "mse"
    )
    for scenario, expected_rows in EXPECTED_BOUNDS.items():
        for estimator, expected in zip(("IPS", "DR", "DR-oracle"), expected_rows, strict=True):
            check = theory_checks[scenario, estimator]
            hoeffding = bounds[scenario, estimator, "hoeffding"]
            bernstein = bounds[scenario, estimator, "bernstein"]
            values = hoeffding, bernstein, check.formula_std
            assert [100 * value / check.truth for value in values] == approx(expected, abs=0.015)


def test_wang2019_agrees_with_the_bias_lemma_and_the_corollary(wang2019_results):
    checks = wang2019_results.theory()
    for check in checks:
        assert abs(check.held_bias - check.lemma_bias) < 4 * check.held_bias_mcse
        assert check.held_std == approx(check.formula_std, rel=0.1)
        assert check.bound_at_most_ips or not check.premise
    mse_checks = index_by_series(check for check in checks if check.loss == "mse")
    assert mse_checks["One", "DR-oracle"].premise
    assert mse_checks["One", "DR"].premise is False


def test_schnabel2016_matches_the_published_table():
    comparisons = mnarbench.estimate("schnabel2016").published()
    assert len(comparisons) == 15
    for comparison in comparisons:
        # The published values are rounded, and are computed from 50 trials.
        assert abs(comparison.difference) < 0.001 + 3 * comparison.our_std / 50**0.5
        assert abs(comparison.std_difference) < 0.0006 + 0.3 * comparison.our_std


@pytest.mark.slow
def test_schnabel2016_has_the_expected_dcg():
    results = mnarbench.estimate("schnabel2016", loss="dcg@50", estimators="Naive", trials=50)
    records = index_by_series(results.estimates())
    for scenario, expected in EXPECTED_DCG.items():
        record = records[scenario, "Naive"]
        assert (record.truth, record.mean) == approx(expected, rel=0.03)


def test_guo2021_matches_the_published_table():
    comparisons = mnarbench.estimate("guo2021", trials=200).published()
    assert len(comparisons) == 25
    assert max(abs(comparison.difference) for comparison in comparisons) < 0.004


def test_robustness_shows_where_dr_is_unbiased_and_where_ips_is_better():
    vary = {"propensity.beta": [0, 0.5], "imputation.scale": [0.5, 1, 3]}
    results = mnarbench.sweep("robustness", vary, scenarios="Rot", trials=200)
    records = {
        (*record.settings.values(), record.estimator): record for record in results.estimates()
    }
    for beta, scale in (0, 0.5), (0, 3), (0.5, 1):
        record = records[beta, scale, "DR"]
        assert abs(record.bias) <= 4 * record.bias_mcse + 1e-12
    assert records[0.5, 0.5, "DR"].rank == "best"
    assert records[0.5, 3, "IPS"].rank == "best"
    assert records[0.5, 3, "DR"].bias == approx(-2 * records[0.5, 3, "IPS"].bias)

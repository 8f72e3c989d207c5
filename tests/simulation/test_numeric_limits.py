"""Studies with extreme values give the right result, or an error that states the limit."""

import pytest
from pytest import approx

import mnarbench
from mnarbench.errors import InputError
from tests.support.commands import SMALL_OVERRIDES

NORMAL = {"kind": "normal", "std": 1}
TRAINED = {"kind": "trained", "density": 0.2}


def estimate_scenario(scenario, offset=0.0, scale=1.0):
    """The records of IPS and DR, by name, with the ratings 1 to 5 scaled and then shifted."""
    overrides = SMALL_OVERRIDES | {
        "ratings.values": [offset + scale * value for value in range(1, 6)],
        "scenarios": {"Model": scenario},
        "propensity.beta": 0,
    }
    results = mnarbench.estimate(overrides=overrides, estimators=["IPS", "DR"], trials=200)
    return {record.estimator: record for record in results.estimates()}


@pytest.mark.parametrize("scenario", [NORMAL, TRAINED], ids=["normal", "trained"])
def test_rating_offset_does_not_change_the_error(scenario):
    expected = estimate_scenario(scenario)["IPS"]
    for offset in 1e6, 1e9, -1e9:
        actual = estimate_scenario(scenario, offset)["IPS"]
        assert actual.truth == approx(expected.truth, rel=1e-4), offset
        assert actual.mean == approx(expected.mean, rel=1e-4), offset
        assert actual.coverage == approx(expected.coverage, abs=0.01), offset


@pytest.mark.parametrize("scale", [1e-3, 1e9, 1e12])
def test_rating_scale_scales_the_intervals(scale):
    expected = estimate_scenario(NORMAL)
    actual = estimate_scenario(NORMAL | {"std": scale}, scale=scale)
    for name in "IPS", "DR":
        assert actual[name].truth / scale**2 == approx(expected[name].truth, rel=1e-4), name
        assert actual[name].width / scale**2 == approx(expected[name].width, rel=1e-3), name


@pytest.mark.parametrize(("scale", "std"), [(1e20, 1), (1e20, 1e20), (1e-25, 1e-25)])
def test_values_beyond_the_precision_are_rejected(scale, std):
    with pytest.raises(InputError, match=r"limit.*escale the ratings"):
        estimate_scenario(NORMAL | {"std": std}, scale=scale)


@pytest.mark.parametrize("key", ["random_sample", "propensity.sample"])
def test_sample_size_cannot_exceed_the_cell_count(key):
    overrides = {"users": 20, "items": 10, "propensity.kind": "naive-bayes"}
    assert mnarbench.estimate(overrides=overrides | {key: 200}, scenarios="Rot", trials=2)
    with pytest.raises(InputError, match=f"{key} = 201 exceeds the number of cells, 200"):
        mnarbench.estimate(overrides=overrides | {key: 201}, scenarios="Rot", trials=2)

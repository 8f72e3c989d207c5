"""Every option of `report` either takes effect or is rejected."""

import pytest

import mnarbench
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES


@pytest.fixture
def stored_sweep(run_cli):
    options = ("--scenario", "Rot", "--trials", 20, "--vary", "propensity.beta=0,1")
    run_cli("sweep", *SMALL_OPTIONS, *options)


@pytest.mark.parametrize(
    ("option", "unaffected_section", "affected_section"),
    [
        (["--measure", "bias"], "summary", "estimates"),
        (["--unsigned"], "theory", "estimates"),
        (["--transpose"], "bounds", "points"),
        (["--eta", 0.2], "estimates", "bounds"),
    ],
)
def test_option_takes_effect_or_is_rejected(
    run_cli, stored_sweep, option, unaffected_section, affected_section
):
    message = run_cli("report", *option, "--section", unaffected_section, code=2)
    assert f"{option[0]} has no effect on the section {unaffected_section}" in message
    sections = ("--section", unaffected_section, "--section", affected_section)
    assert run_cli("report", *option, *sections) != run_cli("report", *sections)
    assert run_cli("report", *option) != run_cli("report")


def test_summary_accepts_the_measure_rmse(run_cli, stored_sweep):
    assert run_cli("report", "--measure", "rmse", "--section", "summary") == run_cli("report")


def test_unknown_estimator_and_unranked_measure_are_rejected(run_cli, stored_sweep):
    assert "unknown estimator 'SNDR'" in run_cli("report", "--estimator", "SNDR", code=2)
    assert "cannot compare" in run_cli("report", "--baseline", "DR", "--measure", "width", code=2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"eta": 2}, "`eta` must be between 0 and 1, not 2"),
        ({"sections": "differences"}, '`baseline="SNIPS"`'),
        ({"sections": "bounds", "transpose": False}, "`transpose=False` has no effect"),
        ({"sections": "selection"}, '`overrides={"shared_masks": True}`'),
        ({"sections": "published"}, "add `sweep=False`"),
        ({"format": "csv", "sections": ["summary", "points"]}, '`format="csv"` holds one table'),
    ],
)
def test_errors_name_the_python_argument(options, expected):
    vary = {"propensity.beta": [0, 1]}
    results = mnarbench.sweep(vary=vary, overrides=SMALL_OVERRIDES, scenarios="Rot", trials=2)
    with pytest.raises(mnarbench.InputError) as raised:
        results.report(**options)
    assert expected in str(raised.value)

"""Invalid arguments give one error message and exit code 2."""

from pathlib import Path

import pytest

from tests.support.commands import SMALL_OPTIONS


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("estimate --scenario Skwe", "Did you mean 'Skew'"),
        ("estimate --estimator SNIP", "Did you mean 'SNIPS'"),
        ("estimate --estimator NCIS(cpa=3)", "Did you mean 'NCIS.cap'"),
        ("estimate --study wang2018", "Did you mean 'wang2019'"),
        ("estimate --study absent.toml", "cannot read the study absent.toml"),
        ("estimate --loss msse", "Did you mean 'mse'"),
        ("estimate --loss log", "log loss needs labels of 0 and 1"),
        ("estimate --set propensity.betta=1", "Did you mean 'propensity.beta'"),
        ("estimate --set beta=1", "Did you mean 'propensity.beta'"),
        ("estimate --set propensity.sigma=1", "belongs to the kind noise"),
        ("estimate --estimator e:mine", "FILE.py:FUNCTION"),
        ("estimate --set propensty.beta=1", "Did you mean 'propensity'"),
        ("estimate --set scenarios.Skwe.shift=1", "Did you mean 'Skew'"),
        ("estimate --set estimators.NCSI.cap=1", "Did you mean 'NCIS'"),
        ("estimate --set propensity.kind=nois", "Did you mean 'noise'"),
        ("estimate --set propensity.beta=nan", "propensity.beta = 'nan'"),
        ("estimate --set propensity.beta=1.5", "propensity.beta = 1.5"),
        ("estimate --set estimators.NCIS.cap=nan", "estimators.NCIS.cap"),
        ("estimate --set imputation.gamma=nan", "imputation.gamma"),
        ("estimate --set scenarios.Skew.shift=inf", "scenarios.Skew.shift"),
        ("estimate --set observation.alpha=1e-200", "pushes a propensity to 0"),
        ("estimate --set observation.density=0.2", "above 1"),
        ("simulate --set observation.density=0.2", "at most 0.1071"),
        ("estimate --set observation.exponents=[1,2]", "needs one for each of the 5"),
        ("estimate --set ratings.counts=[1,1,1,1,9]", "there are only"),
        ("estimate --set users=0", "users = 0"),
        ("estimate --set users.x=1", "users is a value"),
        ("estimate --set users", "KEY=VALUE"),
        ("estimate --set users=9000000", "limit of 2,000,000,000"),
        ("estimate --trials 0", "at least 1"),
        ("estimate --trials 200000000", "limit of 100,000,000"),
        ("sweep --trials 100000000 --vary seed=1,2,3,4,5,6,7,8,9", "GB of memory"),
        ("sweep", "say what to vary"),
        ("sweep --vary propensity.beta=0,2", "propensity.beta = 2"),
        ("sweep --vary observation.density=0.01,0.5", "at observation.density=0.5"),
        ("sweep --vary seed=1,2 --vary seed=3", "seed is given to --vary twice"),
        ("estimate --set reading.first_id=3", "reading: first_id"),
        ("report", "Run mnarbench estimate first"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(run_cli, arguments, expected_message):
    stderr = run_cli(*arguments.split(), code=2)
    assert expected_message in stderr
    assert stderr.count("\n") == 1
    assert not Path("results").exists()


@pytest.mark.parametrize("option", [["--unsigned"], ["--transpose"], ["--eta", 0.1]])
def test_per_trial_report_rejects_inapplicable_options(run_cli, option):
    run_cli("estimate", *SMALL_OPTIONS, "--scenario", "Rot", "--trials", 2)
    assert f"{option[0]} does not apply" in run_cli("report", "--per-trial", *option, code=2)

"""Estimators with their own propensity and imputation models, in `estimate` and `sweep`."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.errors import InputError
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES

MODELS_SOURCE = """
import numpy as np
import mnarbench

def shrink(sample, power=0.9):
    return sample.propensity**power

def constant(sample):
    mean = np.average(sample.error, weights=1 / sample.propensity)
    return np.full(len(sample.error), mean), mean * sample.size

@mnarbench.oracle
def peek(sample):
    return np.full(len(sample.error), 0.05 + 0 * sample.ratings.mean())

def my_dr(sample, scale=1):
    residuals = (sample.error - sample.imputed) / sample.propensity
    return scale * (sample.imputed_total + residuals.sum()) / sample.size

def declares(sample, imputation=0):
    return imputation
"""
STUDY_SOURCE = """
users = 60
items = 40
ratings = { kind = "shares", values = [1, 2, 3], counts = [4, 3, 3] }
observation = { kind = "uniform", density = 0.2 }
scenarios.Noisy = { kind = "normal", std = 0.5 }

[estimators]
DR = {}
Mixed = { kind = "DR", propensity = "mix(beta=0.3)", imputation = { kind = "bins" } }
Ours = { kind = "DR", propensity = "mine.py:shrink(power=0.8)" }
Theirs = { function = "mine.py:my_dr", imputation = "mine.py:constant" }
"""
RUN_OPTIONS = *SMALL_OPTIONS, "--scenario", "Rot", "--trials", "12", "--jobs", "1"


@pytest.fixture(autouse=True)
def write_models():
    Path("mine.py").write_text(MODELS_SOURCE)


def run_trials(estimators, overrides=None, scenario="Rot", **options):
    overrides = SMALL_OVERRIDES | (overrides or {})
    options = {"scenarios": scenario, "trials": 6, "jobs": 1} | options
    results = mnarbench.estimate(overrides=overrides, estimators=estimators, **options)
    assert not results.failures
    return results


def get_record(results, estimator):
    (record,) = [record for record in results.estimates() if record.estimator == estimator]
    return record


# The label of a row, its estimator alone, and the overrides that give a whole run its models.
ROWS = [
    ("DR", "DR", {}),
    ("DR(propensity=exact)", "DR", {"propensity": {"kind": "exact"}}),
    ("IPS(propensity=mix(beta=0.3))", "IPS", {"propensity.beta": 0.3}),
    ("IPS(propensity=noise(sigma=0.4))", "IPS", {"propensity": {"kind": "noise", "sigma": 0.4}}),
    ("IPS(propensity=exact(floor=0.05))", "IPS", {"propensity": {"floor": 0.05}}),
    ("NCIS(propensity=naive-bayes)", "NCIS", {"propensity": {"kind": "naive-bayes"}}),
    ("DR(imputation=bins)", "DR", {"imputation": {"kind": "bins"}}),
    ("DR(imputation=oracle)", "DR", {"imputation": {"kind": "oracle"}}),
    ("DR(propensity=popularity)", "DR", {"propensity": {"kind": "popularity"}}),
    (
        "Clipped-DR(cap=20, propensity=popularity, imputation=offsets)",
        "Clipped-DR(cap=20)",
        {"propensity": {"kind": "popularity"}, "imputation": {"kind": "offsets"}},
    ),
    (
        "DR(propensity=mine.py:shrink(power=0.8))",
        "DR",
        {"propensity.function": "mine.py:shrink", "propensity.parameters.power": 0.8},
    ),
    ("DR(propensity=mine.py:peek)", "DR", {"propensity.function": "mine.py:peek"}),
    ("DR(imputation=mine.py:constant)", "DR", {"imputation.function": "mine.py:constant"}),
    ("my_dr(imputation=bins)", "mine.py:my_dr", {"imputation": {"kind": "bins"}}),
]


@pytest.mark.parametrize("scenario", ["Rot", pytest.param("Skew", marks=pytest.mark.slow)])
def test_each_row_equals_the_separate_run_with_its_models(scenario):
    specs = [label.replace("my_dr", "mine.py:my_dr") for label, _, _ in ROWS]
    together = run_trials(specs, scenario=scenario)
    for label, estimator, overrides in ROWS:
        separate = run_trials([estimator], overrides, scenario)
        (expected,) = separate.estimates()
        name = expected.estimator
        assert together.trials(scenario, label) == approx(separate.trials(scenario, name)), label
        np.testing.assert_allclose(
            together.intervals(scenario, label), separate.intervals(scenario, name), rtol=1e-6
        )
        record = get_record(together, label)
        assert (record.oracle, record.expected) == approx((expected.oracle, expected.expected))
        bounds = [check.bound for check in together.bounds() if check.estimator == label]
        assert bounds == approx([check.bound for check in separate.bounds()]), label
        if overrides:
            assert together.trials(scenario, label) != approx(together.trials(scenario, "DR"))
    oracles = [record.estimator for record in together.estimates() if record.oracle]
    assert oracles == ["DR(imputation=oracle)", "DR(propensity=mine.py:peek)"]


@pytest.mark.parametrize("scenario", ["Rot", "Skew"])
@pytest.mark.parametrize("observation", [{}, {"observation.kind": "popularity"}])
def test_rows_on_different_trial_paths_have_the_same_masks(scenario, observation):
    def keep_propensities(sample):
        return sample.propensity

    # The function moves the second row from aggregated rows to single cells.
    estimators = ["IPS", {"kind": "IPS", "propensity": keep_propensities}]
    results = run_trials(estimators, observation, scenario)
    estimates = results.trials(scenario, "IPS")
    assert estimates.std() > 1e-3 * estimates.mean()
    own_estimates = results.trials(scenario, "IPS(propensity=keep_propensities)")
    assert own_estimates == approx(estimates, rel=1e-6)


def test_rows_that_share_a_model_share_its_fit():
    calls = []

    def shrink(sample):
        calls.append("propensity")
        return sample.propensity**0.9

    def impute_zero(sample):
        calls.append("imputation")
        return 0 * sample.error, 0

    estimators = {
        "A": {"kind": "IPS", "propensity": shrink},
        "B": {"kind": "DR", "propensity": shrink, "imputation": "bins"},
        "C": {"kind": "DR", "propensity": shrink, "imputation": impute_zero},
        "D": {"kind": "SNDR", "propensity": shrink, "imputation": impute_zero},
    }
    results = run_trials(estimators)
    assert calls.count("propensity") == calls.count("imputation") == 6
    assert results.trials("Rot", "C") == approx(results.trials("Rot", "A"))
    assert results.trials("Rot", "B") != approx(results.trials("Rot", "A"))


def test_a_report_names_the_models_and_has_the_paired_test(run_cli):
    row = "DR(propensity=exact,imputation=bins)"
    output = run_cli("estimate", *RUN_OPTIONS, "--estimator", "DR", "--estimator", row)
    assert "by default propensity mix(beta=0.5) and imputation steck" in " ".join(output.split())
    report = json.loads(run_cli("report", "--baseline", row, "--format", "json"))
    label = "DR(propensity=exact, imputation=bins)"
    assert report["run"]["estimator_models"] == {
        label: {"propensity": "exact", "imputation": "bins"}
    }
    (difference,) = report["differences"]
    rmse = {record["estimator"]: record["rmse"] for record in report["estimates"]}
    assert difference["pairs"] == 12
    assert difference["difference"] == approx(rmse["DR"] - rmse[label])


def test_a_study_gives_its_entries_models_relative_to_its_file(run_cli):
    Path("paper").mkdir()
    Path("mine.py").rename("paper/mine.py")
    Path("paper/study.toml").write_text(STUDY_SOURCE)
    options = {"trials": 5, "jobs": 1}
    mnarbench.estimate("paper/study.toml", results="results", **options)
    stored = mnarbench.load()
    specs = {
        "A": "DR(propensity=mix(beta=0.3), imputation=bins)",
        "B": "DR(propensity=paper/mine.py:shrink(power=0.8))",
        "C": "paper/mine.py:my_dr(imputation=paper/mine.py:constant)",
    }
    expected = mnarbench.estimate("paper/study.toml", estimators=specs, **options)
    for name, alias in zip(["Mixed", "Ours", "Theirs"], specs, strict=True):
        assert stored.trials("Noisy", name) == approx(expected.trials("Noisy", alias))
    caption = " ".join(run_cli("report").split())
    assert "Ours has propensity mine.py:shrink(power=0.8)" in caption
    assert str(Path.cwd()) not in caption


@pytest.mark.parametrize(
    ("key", "values", "labels"),
    [
        ("propensity", ["exact", "mix(beta=0.3)"], ["exact", "mix(beta=0.3)"]),
        ("propensity.beta", [0, 0.3], ["mix(beta=0)", "mix(beta=0.3)"]),
        ("propensity.kind", ["uniform", "mix"], ["uniform", "mix(beta=0.3)"]),
    ],
)
def test_a_sweep_varies_the_model_of_one_row(key, values, labels):
    overrides = {"estimators.Ours": {"kind": "IPS", "propensity": "mix(beta=0.3)"}}
    swept = run_trials(["IPS", "Ours"], overrides, vary={f"estimators.Ours.{key}": values})
    expected = run_trials(["IPS", *(f"IPS(propensity={label})" for label in labels)])
    means = [record.mean for record in expected.estimates()]
    assert [record.mean for record in swept.estimates()] == approx(
        [means[0], means[1], means[0], means[2]]
    )
    table = swept.report(sections=["estimates"])
    assert "{" not in table.partition("---")[2]


def test_a_name_with_other_models_never_reuses_or_shows_the_earlier_trials():
    run_trials({"Ours": "IPS(propensity=exact)"}, results="results", scenario=["Rot", "Four"])
    replaced = run_trials({"Ours": "IPS(propensity=uniform)"}, results="results")
    assert replaced.trials("Rot", "Ours") == approx(run_trials(["Naive"]).trials("Rot", "Naive"))
    assert [record.scenario for record in mnarbench.load().estimates()] == ["Rot"]


def test_functions_with_one_name_get_separate_rows():
    functions = [lambda sample: sample.propensity, lambda sample: sample.propensity / 2]
    results = run_trials([{"kind": "IPS", "propensity": function} for function in functions])
    first, second = results.estimates()
    assert second.mean == approx(2 * first.mean)


def test_only_the_row_with_an_edited_function_is_stale_and_recomputed(run_cli, caplog):
    row = "DR(propensity=mine.py:shrink)"
    command = "estimate", *RUN_OPTIONS, "--estimator", "DR", "--estimator", row, "--resume"
    run_cli(*command)
    before = mnarbench.load().trials("Rot", row)
    run_cli(*command)
    assert f"Reusing stored trials of {row}:" in caplog.text

    Path("mine.py").write_text(MODELS_SOURCE.replace("0.9", "0.5"))
    run_cli("report")
    assert "mine.py has changed since" in caplog.text
    caplog.clear()
    run_cli("report", "--estimator", "DR")
    run_cli(*command)
    assert f"Stored trials of {row} are recomputed: mine.py has changed" in caplog.text
    assert "trials of DR are" not in caplog.text
    assert (mnarbench.load().trials("Rot", row) != before).all()


def test_a_function_that_declares_the_name_of_a_stage_receives_the_argument():
    results = run_trials(["mine.py:declares(imputation=7)"])
    assert results.trials("Rot", "declares(imputation=7)") == approx(7)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("DR(propensity=logistc)", "Did you mean 'logistic'"),
        ("DR(propensty=logistic)", "Did you mean 'propensity'"),
        ("mine.py:my_dr(imputaton=bins)", "Did you mean 'imputation'"),
        ("DR(imputation=logistic)", "unknown kind of DR.imputation 'logistic'"),
        ("DR(propensity=mix(bta=0.3))", "Did you mean 'DR.propensity.beta'"),
        ("DR(propensity=mix(beta=3))", "DR.propensity.beta = 3"),
        ("DR(propensity=mix(beta=0.3)", "parentheses"),
        ("DR(propensity=0.5)", "must be a kind or FILE.py:NAME"),
        ("DR(propensity=mix, propensity=exact)", "gives propensity twice"),
        ("DR(propensity=mine.py:shrnk)", "Did you mean 'shrink'"),
        ("DR(propensity=mine.py:shrink(powr=1))", "Did you mean 'power'"),
        ("DR(propensity=mine.py)", "must name a function"),
        ("DR(propensity=absent.py:shrink)", "cannot read"),
        ("DR(propensity=naive-bayes(sample=99999))", "exceeds the number of cells"),
        ("DRR(propensity=exact)", "Did you mean 'DR'"),
        ("IPS(imputation=bins)", "IPS does not use the imputation model"),
        ("Naive(propensity=exact)", "Naive does not use the propensity model"),
    ],
)
def test_an_invalid_row_is_one_error_before_any_trial(run_cli, spec, message):
    command = "estimate", *RUN_OPTIONS, "--estimator", "IPS", "--estimator", spec
    assert message in run_cli(*command, code=2)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"propensity": "logistc"}, "kind of estimators.DR.propensity"),
        ({"propensity": {"beta": 0.3}}, "estimators.DR.propensity needs a kind"),
        ({"imputaton": "bins"}, "Did you mean 'imputation'"),
        ({"propensity": {"function": 3}}, "estimators.DR.propensity.function = 3"),
    ],
)
def test_an_invalid_entry_of_a_study_is_named_by_its_key(entry, message):
    with pytest.raises(InputError, match=message):
        run_trials(["IPS"], {"estimators.DR": entry})

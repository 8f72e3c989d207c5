"""A user's own estimator."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES, index_by_series, run_process
from tests.support.workers import run_plugins_on_threads

IPS = "def mine(sample):\n    return {} * (sample.error / sample.propensity).sum() / sample.size\n"
FEW = *SMALL_OPTIONS, "--scenario", "Skew", "--trials", 5


@pytest.fixture(autouse=True)
def thread_workers(monkeypatch):
    run_plugins_on_threads(monkeypatch)


def get_means(run_cli):
    return {
        r["estimator"]: r["mean"]
        for r in json.loads(run_cli("report", "--format", "json"))["estimates"]
    }


def my_dr(sample):
    terms = sample.count * (sample.error - sample.imputed) / sample.propensity
    return (sample.imputed_total + terms.sum()) / sample.size


@mnarbench.with_counts
def pooled_dr(sample):
    assert sample.count.all()
    return my_dr(sample)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"observation.kind": "popularity"},
        {"propensity.kind": "naive-bayes"},
        {"imputation.kind": "bins"},
    ],
)
def test_it_sees_the_masks_of_the_built_ins(overrides):
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES | overrides, estimators=["DR", my_dr, pooled_dr], trials=60
    )
    for scenario in "One", "Skew":
        for name in "my_dr", "pooled_dr":
            assert results.trials(scenario, name) == approx(
                results.trials(scenario, "DR"), rel=1e-9
            )


@pytest.mark.parametrize("scenario", ["One", "Skew"])
def test_the_sample_is_the_observed_cells_and_nothing_more(scenario):
    samples = []
    mnarbench.estimate(
        overrides=SMALL_OVERRIDES,
        scenarios=scenario,
        estimators=lambda s: samples.append(s) or 0,
        trials=1,
    )
    (sample,) = samples
    world = mnarbench.simulate(overrides=SMALL_OVERRIDES)
    mask = world.mask(scenario)
    assert np.array_equal([sample.user, sample.item], np.nonzero(mask))
    assert (sample.rating == world.ratings[mask]).all()
    assert (sample.prediction == world.predictions(scenario)[mask]).all()
    for name in "user", "item", "rating", "prediction", "error", "propensity", "imputed", "count":
        value = getattr(sample, name)
        assert len(value) == mask.sum() and value.base is None


def test_changing_the_sample_affects_no_other_estimator():
    def overwrite_errors(sample):
        sample.error[:] = 0
        return 0

    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES, estimators=[overwrite_errors, my_dr, "DR"], trials=3
    )
    assert results.trials("Skew", "my_dr") == approx(results.trials("Skew", "DR"))


def test_a_standard_error_gives_coverage():
    def with_error(sample):
        terms = sample.error / sample.propensity / sample.size
        return terms.sum(), np.sqrt(((1 - sample.propensity) * terms**2).sum())

    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES, estimators=["IPS", with_error, my_dr], trials=40
    )
    rows = index_by_series(results.estimates())
    assert rows["Skew", "with_error"].coverage == approx(rows["Skew", "IPS"].coverage, abs=0.05)
    assert rows["Skew", "my_dr"].coverage is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x = 1\n    return np.linalg.inv(sample.error)", "line 4: LinAlgError"),
        ("pass", "line 2: it returned None"),
        ("return sample.error", "line 2: it returned an array of shape"),
        ("return '1.0'", "line 2: it returned '1.0'"),
        ("return ([1], [1, 2], 3)", "line 2: it returned ([1]"),
        ("return 1, -1", "line 2: it returned a negative standard error"),
        ("return np.inf", "line 2: it returned inf"),
        ("raise SystemExit(0)", "line 3: SystemExit"),
    ],
)
def test_a_failure_names_file_and_line_and_keeps_the_others(run_cli, caplog, body, cause):
    Path("bad.py").write_text(f"import numpy as np\ndef broken(sample):\n    {body}\n")
    Path("good.py").write_text(IPS.format(1))
    names = "bad.py:broken", "good.py:mine", "IPS"
    run_cli("estimate", *FEW, *(part for name in names for part in ("--estimator", name)), code=2)
    assert f"bad.py, {cause}" in caplog.text
    assert get_means(run_cli) == approx(dict.fromkeys(["IPS", "mine"], get_means(run_cli)["IPS"]))
    assert "Unfinished" not in run_cli("report")


@pytest.mark.parametrize(
    ("source", "reference", "cause"),
    [
        ("def f(:\n", "e.py:f", "e.py, line 1: SyntaxError"),
        ("\nimport no_such_module\n", "e.py:f", "e.py, line 2: ModuleNotFoundError"),
        (IPS.format(1), "e.py:mime", "Did you mean 'mine'"),
        (IPS.format(1), "e.py", "must name a function"),
        ("", "absent.py:f", "cannot read"),
    ],
)
def test_a_broken_file_is_reported_before_any_trial(run_cli, source, reference, cause):
    Path("e.py").write_text(source)
    assert cause in run_cli("estimate", "--estimator", reference, code=2)
    assert not Path("results").exists()


def test_an_edit_never_mixes_old_trials_with_new(run_cli):
    Path("helper.py").write_text("FACTOR = 1\n")
    Path("e.py").write_text("from helper import FACTOR\n" + IPS.format("FACTOR"))
    run_cli("estimate", *FEW, "--estimator", "IPS", "--estimator", "e.py:mine")
    Path("helper.py").write_text("FACTOR = 2\n")
    run_cli("estimate", *FEW, "--trials", 9, "--estimator", "IPS", "--estimator", "e.py:mine")
    assert get_means(run_cli)["mine"] == approx(2 * get_means(run_cli)["IPS"])
    Path("e.py").write_text(IPS.format("1 / 0"))
    run_cli("estimate", *FEW, "--estimator", "e.py:mine", code=2)
    assert get_means(run_cli)["mine"] == approx(2 * get_means(run_cli)["IPS"])


def test_a_closure_with_another_value_is_another_version():
    def create_constant(value):
        return lambda sample: value

    for value, trials in (1, 3), (2, 6):
        results = mnarbench.estimate(
            overrides=SMALL_OVERRIDES,
            estimators={"c": create_constant(value)},
            trials=trials,
            results="out",
        )
    assert results.trials("One", "c").tolist() == [2] * 6


def test_two_estimators_never_share_a_name(run_cli):
    Path("a.py").write_text(IPS.format(2))
    Path("b.py").write_text(IPS.format(3) + "IPS = mine\n")
    for name in "IPS", "a.py:mine", "b.py:mine", "b.py:IPS", "NCIS(cap=5)", "ncis(cap=1e9)":
        table = run_cli("estimate", *FEW, "--estimator", name)
    means = get_means(run_cli)
    assert [means[name] / means["IPS"] for name in ("mine", "mine (b.py)", "IPS (b.py)")] == approx(
        [2, 3, 3]
    )
    assert means["NCIS(cap=5)"] != means["NCIS(cap=1000000000)"]
    assert "NCIS(cap=1000000000) never binds" in table and "NCIS(cap=5) never" not in table


def test_a_study_file_names_its_estimators_relative_to_itself(run_cli):
    from mnarbench.study.loading import list_shipped_studies

    Path("paper").mkdir()
    Path("paper/e.py").write_text(IPS.format(1))
    added = '[estimators]\nours = { function = "e.py:mine" }\nlow = { kind = "NCIS", cap = 2 }\n'
    text = list_shipped_studies()["wang2019"].read_text().replace("[estimators]\n", added)
    Path("paper/s.toml").write_text(text)
    run_cli("estimate", *FEW, "--study", "paper/s.toml")
    means = get_means(run_cli)
    assert (means["ours"], means["low"]) == approx((means["IPS"], means["Naive"]))


def test_with_oracle_imputation_a_users_function_is_an_oracle_too():
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES | {"imputation.kind": "oracle"}, estimators=my_dr, trials=2
    )
    assert all(row.oracle for row in results.estimates())
    assert next(results.report_trials()).strip().endswith(",oracle")


@pytest.mark.parametrize("statistic", [np.mean, np.sum])
@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [("Rot", SMALL_OVERRIDES), ("Four", SMALL_OVERRIDES), ("Rot", {"users": 10, "items": 12})],
)
def test_with_counts_on_a_function_that_ignores_them_is_refused(statistic, scenario, overrides):
    ignores_counts = mnarbench.with_counts(lambda sample: statistic(sample.error))
    results = mnarbench.estimate(
        overrides=overrides,
        scenarios=scenario,
        estimators={"f": ignores_counts},
        trials=100,
        seed=3,
    )
    assert "does not weigh each entry" in results.failures["f"]


def test_a_standard_error_that_ignores_the_counts_is_refused():
    ignores_counts = mnarbench.with_counts(lambda s: (s.count @ s.error, s.error.std()))
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES, scenarios="Rot", estimators=ignores_counts, trials=3
    )
    assert "does not weigh each entry" in str(results.failures)


@pytest.mark.slow
def test_a_worker_process_reports_a_failure_and_keeps_its_output_off_stdout():
    Path("e.py").write_text(
        "def f(sample):\n    print('noise')\n    return 1\ndef g(sample):\n    1 / 0"
    )
    process = run_process("estimate", *FEW, "--estimator", "e.py:f", "--estimator", "e.py:g")
    assert process.returncode == 2 and "e.py, line 5: ZeroDivisionError" in process.stderr
    assert "Skew" in process.stdout and "noise" not in process.stdout


def test_parameters_reach_a_function_and_can_be_swept(run_cli):
    Path("e.py").write_text("def f(sample, level=0):\n    print('noise')\n    return level\n")
    table = run_cli("estimate", *FEW, "--estimator", "e.py:f(level=2)", "--estimator", "e.py:f")
    assert get_means(run_cli) == approx({"f(level=2)": 2, "f": 0}) and "noise" not in table
    overrides = SMALL_OVERRIDES | {"estimators": {"ours": {"function": "e.py:f"}}}
    vary = {"estimators.ours.parameters.level": [3, 4], "propensity.beta": [0, 1]}
    results = mnarbench.sweep(vary=vary, overrides=overrides, scenarios="Rot", trials=2)
    assert [row.mean for row in results.estimates()] == approx([3, 3, 4, 4])
    assert (
        "propensity.beta changes none" in results.report()
        and "level changes" not in results.report()
    )

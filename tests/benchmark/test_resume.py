"""Results of a user's function are recomputed by default, and `--resume` checks before reuse."""

import json
import logging
import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnarbench
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES
from tests.support.workers import run_plugins_on_threads

OPTIONS = {
    "overrides": SMALL_OVERRIDES,
    "scenarios": ["Rot", "Skew"],
    "results": "results",
    "jobs": 1,
}
SOURCE = """
import os, sys
import numpy as np

def read_cap():
    sys.test_calls.append(1)
    return float(os.environ["MNARBENCH_TEST_" + "CAP"])

def estimator(sample, scale=1):
    weight = np.minimum(1 / sample.propensity, read_cap())
    return scale * (weight * sample.error).sum() / sample.size

def propensity(sample):
    return np.maximum(sample.propensity, 1 / read_cap())

def imputation(sample):
    cap = read_cap()
    return np.full(len(sample.error), cap), cap * sample.size

def learner(log, scale=1):
    level = scale * (2 + read_cap() / 10) + log.rng.random() / 10
    return lambda user, item: np.full(len(user), level)
"""
STAGES = {
    "estimator": {"estimators": "mine.py:estimator"},
    "propensity": {
        "estimators": "IPS",
        "overrides": SMALL_OVERRIDES | {"propensity.function": "mine.py:propensity"},
    },
    "imputation": {
        "estimators": "DR",
        "overrides": SMALL_OVERRIDES | {"imputation.function": "mine.py:imputation"},
    },
}


def set_cap(cap):
    os.environ["MNARBENCH_TEST_CAP"] = str(cap)


@pytest.fixture(autouse=True)
def calls(empty_working_directory, monkeypatch, caplog):
    """Grows by one entry for each call of a function in mine.py."""
    Path("mine.py").write_text(SOURCE)
    monkeypatch.setenv("MNARBENCH_TEST_CAP", "2")
    caplog.set_level(logging.INFO, "mnarbench")
    run_plugins_on_threads(monkeypatch)
    monkeypatch.setattr("sys.test_calls", calls := [], raising=False)
    return calls


def run_estimate(**options):
    return mnarbench.estimate(**OPTIONS | STAGES["estimator"] | {"trials": 20} | options)


def get_trials(results):
    return "".join(results.report_trials())


def raise_interrupt(done):
    raise KeyboardInterrupt


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("stage", STAGES)
def test_a_setting_that_the_function_reads_is_never_stale(stage, resume, caplog):
    before = get_trials(run_estimate(**STAGES[stage]))
    set_cap(20)
    after = get_trials(run_estimate(resume=resume, **STAGES[stage]))
    assert before != after == get_trials(run_estimate(**STAGES[stage], results=None))
    assert after == get_trials(mnarbench.load())
    assert "already stored" not in caplog.text
    assert ("trial 0 of Rot was" in caplog.text) == resume


def test_resume_replays_six_trials_of_each_series_and_computes_the_missing_ones(calls):
    run_estimate()
    calls.clear()
    resumed = get_trials(run_estimate(resume=True, trials=30))
    assert len(calls) == 2 * (6 + 10)
    assert resumed == get_trials(run_estimate(trials=30, results=None))


def test_resume_joins_the_scenarios_of_separate_commands(calls, caplog):
    run_estimate(scenarios="Rot")
    run_estimate(scenarios="Skew")
    assert mnarbench.load().trials("Rot", "estimator").size == 20
    assert "estimator on Rot come from an earlier command" in caplog.text
    calls.clear()
    caplog.clear()
    run_estimate(resume=True)
    assert len(calls) == 2 * 6
    assert mnarbench.load() and "earlier command" not in caplog.text


def test_a_table_names_stored_trials_that_its_command_did_not_recompute(caplog):
    run_estimate()
    run_estimate(estimators="IPS")
    assert "estimator on Rot, Skew come from an earlier command" in caplog.text


def test_built_in_trials_are_reused_beside_recomputed_ones(calls):
    run_estimate(estimators=["IPS", "mine.py:estimator"])
    before = {path: path.stat().st_ino for path in Path().glob("results/*/_trials/*")}
    calls.clear()
    run_estimate(estimators=["IPS", "mine.py:estimator"])
    after = {path: path.stat().st_ino for path in Path().glob("results/*/_trials/*")}
    assert len(calls) == 40
    # The files of the replaced trials are gone, so repeating a command takes no more space.
    assert (len(before), len(after), len(before.items() & after.items())) == (4, 4, 2)


def test_resume_names_an_edited_file_and_changed_parameters(calls, caplog):
    run_estimate(estimators={"ours": "mine.py:estimator"})
    run_estimate(estimators={"ours": "mine.py:estimator(scale=2)"}, resume=True)
    assert "ours are recomputed: the function or its parameters have changed" in caplog.text
    Path("mine.py").write_text(SOURCE + "# edited")
    run_estimate(estimators={"ours": "mine.py:estimator(scale=2)"}, resume=True)
    assert "ours are recomputed: mine.py has changed" in caplog.text
    assert len(calls) == 3 * 40


def test_a_closure_with_another_value_fails_the_replay(caplog):
    for value in 1, 2:
        results = run_estimate(estimators={"c": lambda sample, value=value: value}, resume=True)
    assert results.trials("Rot", "c").tolist() == [2] * 20
    assert "was 1, and a replay gives 2" in caplog.text


def test_an_interrupted_recomputation_keeps_the_finished_trials(calls, caplog):
    finished = get_trials(run_estimate())
    set_cap(20)
    with pytest.raises(KeyboardInterrupt):
        run_estimate(progress=raise_interrupt)
    assert get_trials(mnarbench.load()) == finished
    assert "recomputation of estimator is unfinished" in caplog.text and "--resume" in caplog.text
    expected = get_trials(run_estimate(results=None))
    calls.clear()
    assert get_trials(run_estimate(resume=True)) == expected == get_trials(mnarbench.load())
    assert len(calls) < 40


def test_a_recomputation_of_fewer_trials_deletes_none():
    run_estimate()
    before = set(Path().glob("results/*/_trials/*"))
    run_estimate(trials=3)
    assert before < set(Path().glob("results/*/_trials/*"))


def test_resume_works_after_the_project_has_moved(calls, monkeypatch, tmp_path_factory):
    run_estimate()
    moved = tmp_path_factory.mktemp("moved") / "project"
    monkeypatch.chdir(shutil.copytree(Path.cwd(), moved))
    calls.clear()
    assert [row.estimator for row in run_estimate(resume=True).estimates()] == ["estimator"] * 2
    assert len(calls) == 2 * 6


def run_train(run_cli, *options):
    command = "train", *SMALL_OPTIONS, "--model", "mine.py:learner", "--format", "json"
    return json.loads(run_cli(*command, *options))["fits"]


@pytest.mark.parametrize("options", [(), ("--resume",)])
def test_a_setting_that_a_learner_reads_is_never_stale(run_cli, options, caplog):
    before = run_train(run_cli)
    set_cap(20)
    assert before != run_train(run_cli, *options) == run_train(run_cli, "--results", "fresh")
    assert "already stored" not in caplog.text
    assert ("mae with seed 0 was" in caplog.text) == bool(options)


def test_resume_replays_one_fit_and_names_an_edit(run_cli, calls, caplog):
    before = run_train(run_cli)
    calls.clear()
    assert run_train(run_cli, "--resume") == before and len(calls) == 1
    Path("mine.py").write_text(SOURCE + "# edited")
    assert run_train(run_cli, "--resume") == before and len(calls) == 1 + 3
    assert "learner are recomputed: mine.py has changed" in caplog.text


def test_a_replay_vouches_only_for_the_fits_of_its_own_command(run_cli):
    run_train(run_cli)
    set_cap(20)
    run_train(run_cli, "--seeds", 1)
    assert run_train(run_cli, "--resume") == run_train(run_cli, "--results", "fresh")


def test_a_search_is_repeated_unless_a_replay_vouches_for_it():
    best = [1]

    @mnarbench.learner(choice=[1, 2])
    def learner(log, choice=1):
        level = log.rating.mean() + (choice != best[0])
        return lambda user, item: np.full(len(user), level)

    options = {"models": learner, "overrides": SMALL_OVERRIDES, "seeds": 1, "results": "results"}
    assert mnarbench.train(**options).scores[0].settings == {"choice": 1}
    best[0] = 2
    assert mnarbench.train(metric=["mse"], resume=True, **options).scores[0].settings == {
        "choice": 2
    }


def create_long_frame(middle_value):
    """A data frame whose repr leaves `middle_value` out."""
    return pd.DataFrame({"value": [0] * 500 + [middle_value] + [0] * 500})


@pytest.mark.parametrize("create_argument", [int, create_long_frame])
def test_resume_notices_other_arguments_of_a_partial_though_the_replay_would_agree(
    create_argument, caplog
):
    def get_constant(sample, unused):
        return 1

    for value, message in (1, "Starting"), (1, "Reusing"), (2, "its parameters have changed"):
        caplog.clear()
        estimator = partial(get_constant, unused=create_argument(value))
        run_estimate(estimators={"c": estimator}, resume=True)
        assert message in caplog.text
    assert "Reusing" not in caplog.text


def test_a_report_names_estimators_whose_shared_function_ran_in_separate_commands(caplog):
    overrides = STAGES["propensity"]["overrides"]
    run_estimate(estimators=["IPS", "SNIPS"], overrides=overrides)
    set_cap(20)
    run_estimate(estimators="IPS", overrides=overrides)
    caplog.clear()
    mnarbench.load()
    assert "SNIPS on Rot, Skew come from an earlier command (mse)" in caplog.text

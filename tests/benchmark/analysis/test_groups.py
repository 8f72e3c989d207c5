"""Groups of worlds, each with its own ranking."""

import csv
import io
import json
from collections import defaultdict
from pathlib import Path

import pytest
from pytest import approx
from scipy.stats import gmean

import mnarbench
from mnarbench.study.loading import load_study

STUDY = """
users = 60
items = 50
trials = 10
group = "plain"
ratings = { kind = "shares", counts = [1, 1, 1, 1, 1] }
observation = { kind = "given", by_value = [0.1, 0.1, 0.2, 0.4, 0.8] }
scenarios.Noisy = { kind = "normal", std = 1 }
estimators = { Naive = {}, IPS = {}, SNIPS = {} }
sweep.world = ["exact", "uniform", "absent"]

[groups.plain]

[groups."harsh & odd"]
scenarios = { Constant = { kind = "map", to = [1, 1, 1, 1, 1] } }
"propensity.kind" = "uniform"

[worlds.exact]
group = "harsh & odd"
"propensity.kind" = "exact"

[worlds.absent]
group = "HARSH & odd"

[worlds.uniform]
observation = { kind = "uniform", density = 0.5 }
"""
GROUP_BY_WORLD = {"exact": "harsh & odd", "absent": "harsh & odd", "uniform": "plain"}


@pytest.fixture(autouse=True)
def study_file(empty_working_directory):
    Path("study.toml").write_text(STUDY)


def test_each_group_is_ranked_over_its_own_worlds():
    results = mnarbench.sweep("study.toml")
    rmse = defaultdict(dict)
    for record in results.estimates():
        rmse[record.settings["world"]][record.estimator] = record.rmse / record.truth
    ratios = defaultdict(list)
    for world, values in rmse.items():
        for estimator, value in values.items():
            ratios[GROUP_BY_WORLD[world], estimator].append(value / min(values.values()))
    summary = results.summary()
    assert [record.group for record in summary] == ["harsh & odd"] * 3 + ["plain"] * 3
    for record in summary:
        assert record.mean_ratio == approx(gmean(ratios[record.group, record.estimator]))

    for point in json.loads(results.report("json", sections=["points"]))["points"]:
        world = point["settings"]["world"]
        assert point["group"] == GROUP_BY_WORLD[world]
        assert point["best_rmse"] == approx(min(rmse[world].values()))
    report = results.report("markdown")
    assert report.count("No estimator works") == 1
    assert "No estimator works in 1 of 2 worlds" in report
    assert f"{100 * min(rmse['absent'].values()):.1f}% at absent" in report


def test_every_format_and_figure_names_the_groups(run_cli):
    run_cli("sweep", "--study", "study.toml")
    for format_name, expected in {
        "table": "Harsh & odd: RMSE",
        "latex": r"Harsh \& odd: RMSE",
        "html": "Harsh &amp; odd: RMSE",
    }.items():
        report = run_cli("report", "--format", format_name)
        assert report.index(expected) < report.index("Plain: RMSE")
    summary = run_cli("report", "--format", "csv", "--section", "summary", "--figures", "figures")
    for text in summary, Path("figures/worlds.csv").read_text():
        groups = {row["group"] for row in csv.DictReader(io.StringIO(text))}
        assert groups == {"harsh & odd", "plain"}


def test_scenario_of_some_worlds_can_be_selected_and_overridden():
    results = mnarbench.sweep("study.toml", scenarios="constant", results="runs")
    assert {record.settings["world"] for record in results.estimates()} == {"exact", "absent"}
    assert mnarbench.load("runs", scenarios="CONSTANT").summary() == results.summary()
    with pytest.raises(mnarbench.InputError, match="Did you mean 'Constant'"):
        mnarbench.sweep("study.toml", scenarios="Constnt")

    results = mnarbench.sweep("study.toml", overrides={"scenarios.Noisy.std": 3})
    truths = {record.scenario: record.truth for record in results.estimates()}
    assert truths == approx({"Noisy": 9, "Constant": 6}, rel=0.1)


def test_override_of_the_group_merges_the_rankings_and_keeps_the_worlds():
    expected = mnarbench.sweep("study.toml").estimates()
    results = mnarbench.sweep("study.toml", overrides={"group": "plain"})
    assert [(record.group, record.worlds) for record in results.summary()] == [("plain", 3)] * 3
    assert results.estimates() == expected


def test_groups_need_no_table_but_must_be_in_it_if_there_is_one():
    overrides = {"worlds.exact.group": "other"}
    with pytest.raises(mnarbench.InputError, match="unknown group 'other'"):
        mnarbench.sweep("study.toml", overrides=overrides)
    table_start = STUDY.index("[groups.plain]")
    Path("study.toml").write_text(STUDY[:table_start] + STUDY[STUDY.index("[worlds.exact]") :])
    results = mnarbench.sweep("study.toml", {"world": ["exact", "uniform"]})
    assert {record.group for record in results.summary()} == {"harsh & odd", "plain"}


def test_leaderboard_sweeps_all_its_worlds_with_the_realistic_ones_first():
    study = load_study("leaderboard").study
    assert sorted(study.sweep["world"]) == sorted(study.worlds)
    groups = [
        load_study("leaderboard", {"world": name}).study.group for name in study.sweep["world"]
    ]
    assert groups == ["realistic worlds"] * 13 + ["published constructions"] * 15

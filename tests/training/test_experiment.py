"""An experiment file gives the numbers of the separate trainings, in one table."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnarbench
from mnarbench import InputError

EXPERIMENT = """
threshold = 3
metrics = ["auc", "ndcg@5"]
seeds = 2
search = false

[datasets."R&D_1"]
log = "data/first-log.csv"
test = "data/first-test.csv"
propensities = "popularity"

[datasets.Second]
log = "data/second-log.csv"
test = "data/second-test.csv"
propensities = "popularity"
threshold = 4
metrics = "auc"

[models]
Plain = "MF"
IPS = "MF-IPS(factors=3)"
Ours = "mine.py:fit"
"""
LEARNER = """
import numpy as np

def fit(log):
    sums = np.bincount(log.item, log.rating, log.shape[1])
    means = sums / (np.bincount(log.item, minlength=log.shape[1]) + 1)
    return lambda user, item: means[item]
"""
MODELS = {"Plain": "MF", "IPS": "MF-IPS(factors=3)", "Ours": "paper/mine.py:fit"}
PATH = Path("paper/main table.toml")


def write_dataset(name, seed):
    rng = np.random.default_rng(seed)
    scores = 3 + rng.normal(size=(40, 1)) + rng.normal(size=30) + rng.normal(0, 0.5, (40, 30))
    user, item = np.indices(scores.shape).reshape(2, -1)
    cells = pd.DataFrame({"user": user, "item": item, "rating": scores.round().clip(1, 5).ravel()})
    cells.sample(500, random_state=seed).to_csv(f"paper/data/{name}-log.csv", index=False)
    cells.sample(300, random_state=seed + 9).to_csv(f"paper/data/{name}-test.csv", index=False)


@pytest.fixture(autouse=True)
def paper_directory(empty_working_directory):
    Path("paper/data").mkdir(parents=True)
    write_dataset("first", 0)
    write_dataset("second", 1)
    Path("paper/mine.py").write_text(LEARNER)
    PATH.write_text(EXPERIMENT)


def train_separately(name, threshold, metric):
    return mnarbench.train(
        f"paper/data/{name}-log.csv",
        MODELS,
        "popularity",
        test=f"paper/data/{name}-test.csv",
        threshold=threshold,
        metric=metric,
        seeds=2,
        search=False,
    )


def parse_markdown_rows(report):
    lines = [line for line in report.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def test_rows_and_marks_equal_those_of_the_separate_trainings():
    experiment = mnarbench.train(experiment=PATH)
    first = train_separately("first", 3, ["auc", "ndcg@5"])
    second = train_separately("second", 4, "auc")

    expected_rows = [
        {"dataset": label, **row}
        for label, training in [("R&D_1", first), ("Second", second)]
        for row in json.loads(training.report("json"))["models"]
    ]
    assert json.loads(experiment.report("json"))["models"] == expected_rows
    for section in "metrics", "unshared":
        tables = [
            parse_markdown_rows(result.report("markdown", sections=[section]))
            for result in (experiment, first, second)
        ]
        for merged_row, first_row, second_row in zip(*tables, strict=True):
            assert merged_row == first_row + second_row[1:]


def test_latex_has_grouped_columns_and_a_label():
    latex = mnarbench.train(experiment=PATH).report("latex")
    assert latex.count(r"\begin{tabular}") == 1
    assert r"\multicolumn{2}{c}{R\&D\_1} & \multicolumn{1}{c}{Second}" in latex
    assert r"\cmidrule(lr){2-3}\cmidrule(lr){4-4}" in latex
    assert r"\label{tab:main-table-metrics}" in latex


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "csv", "json"])
def test_reports_name_no_path(format):
    experiment = mnarbench.train(experiment=PATH, baseline="Plain")
    report = experiment.report(format, sections=["metrics", "unshared", "differences", "settings"])
    assert "Second" in report
    for path_text in ".csv", "mine", "paper/":
        assert path_text not in report


def test_csv_has_the_columns_of_all_datasets():
    experiment = mnarbench.train(experiment=PATH)
    rows = list(csv.DictReader(io.StringIO(experiment.report("csv"))))
    assert [bool(row["ndcg@5"]) for row in rows] == 3 * [True] + 3 * [False]
    assert [float(row["auc"]) for row in rows] == [row.auc for row in experiment.models]


def test_stored_experiment_prints_again_and_keeps_the_working_directory():
    working_directory = Path.cwd()
    experiment = mnarbench.train(experiment=PATH, results="results")
    assert Path.cwd() == working_directory
    assert not Path("paper/results").exists()
    assert mnarbench.load_training("results").report("latex") == experiment.report("latex")


def test_training_time_is_optional():
    assert "Time" not in mnarbench.train(experiment=PATH).report()
    PATH.write_text("training-time = true\n" + EXPERIMENT)
    experiment = mnarbench.train(experiment=PATH)
    assert "Time" in experiment.report()
    assert all(row["fit_seconds"] > 0 for row in json.loads(experiment.report("json"))["models"])


def test_studies_add_their_overrides_to_the_common_ones():
    PATH.write_text(
        'study = "learning"\nmodels = ["MF"]\nsearch = false\nseeds = 1\n'
        "set = {users = 60, items = 50}\n"
        "[datasets.sparse]\nset.observation.density = 0.05\n"
        '[datasets.dense]\nset = {"observation.density" = 0.1}\n'
    )
    experiment = mnarbench.train(experiment=PATH)
    for row, density in zip(experiment.models, [0.05, 0.1], strict=True):
        overrides = {"users": 60, "items": 50, "observation.density": density}
        expected = mnarbench.train(models="MF", overrides=overrides, search=False, seeds=1)
        assert row.mse == expected.models[0].mse


@pytest.mark.slow
def test_figures_use_the_labels():
    paths = mnarbench.train(experiment=PATH).figures("figures")
    assert Path("figures/learning-curves-Second.pdf") in paths
    assert "R&D_1,Ours," in Path("figures/auc-by-dataset.csv").read_text()


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("seeds = 2", "sedes = 2", "unknown key 'sedes'. Did you mean 'seeds'"),
        ("seeds = 2", "seeds = 0", "seeds = 0: expected int >= 1"),
        ("seeds = 2", "metric = 'auc'", "metrics is given twice"),
        ("threshold = 4", "treshold = 4", "Did you mean 'datasets.Second.threshold'"),
        ("threshold = 4", "baseline = 'MF'", "datasets.Second: baseline must name a row"),
        ("Plain = ", "baseline = 'IPS'\nPlain = ", "Move it above the first table"),
        ("Plain = ", "Plain-0.5 = ", "a dot in quotes"),
        ("datasets.Second", "datasets.ML-1.0", "a dot in quotes"),
        ("threshold = 4", "training_time = true", "above the first table"),
        ("seeds = 2", "format = 'latex'", "as --format"),
        ("second-test", "missing", "datasets.Second: .*missing.csv"),
        ('log = "data/second-log.csv"', "", "datasets.Second: it needs the key log or study"),
        ("[models]", "[models", "not valid TOML"),
    ],
)
def test_error_names_the_key_before_any_fit(old_text, new_text, message):
    PATH.write_text(EXPERIMENT.replace(old_text, new_text))
    with pytest.raises(InputError, match=message):
        mnarbench.train(experiment=PATH, results="results")
    assert not Path("results").exists()


@pytest.mark.parametrize("arguments", [{"models": "MF"}, {"threshold": 3}, {"repeats": "mean"}])
def test_argument_that_describes_data_is_rejected(arguments):
    (name,) = arguments
    with pytest.raises(InputError, match=f"give {name} as a key"):
        mnarbench.train(experiment=PATH, **arguments)


def test_caption_has_what_is_common_and_the_notes_have_the_rest():
    caption, _, *notes = mnarbench.train(experiment=PATH).report("markdown").split("\n\n")
    assert caption.endswith("(2 seeds, from seed 0). Settings were not searched.")
    (note,) = [note for note in notes if "300 test ratings of Second" in note]
    assert "Ratings of 4 or more" in note
    assert "".join(notes).count("AUC is pooled") == 1


def test_settings_name_the_loss_that_a_label_hides():
    PATH.write_text(EXPERIMENT.replace('"MF"', '"MF(loss=log)"'))
    report = mnarbench.train(experiment=PATH).report("markdown", sections=["settings"])
    assert {row[0] for row in parse_markdown_rows(report) if "loss=log" in row[1]} == {"Plain"}


def test_arguments_override_the_keys():
    experiment = mnarbench.train(experiment=PATH, seeds=1, metric="mse")
    assert {row.seeds for row in experiment.models} == {1}
    assert "AUC" not in experiment.report()

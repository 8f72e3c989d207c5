"""The labels of sweep points, which must not reveal the user's directories."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import mnarbench
from mnarbench.benchmark.report.point_labels import PointFormatter, shorten_paths

FILE_KEY = "scenarios.M.file"
RELATIVE_PATHS = ["v1/pred.npy", "v2/pred.npy"]


@pytest.fixture
def file_sweep(run_cli):
    """A sweep over two prediction files and a second key, run in the working directory."""
    for seed, path in enumerate(map(Path, RELATIVE_PATHS)):
        path.parent.mkdir()
        np.save(path, np.random.default_rng(seed).uniform(1, 5, (30, 20)))
    run_cli(
        "sweep",
        *("--set", "users=30", "--set", "items=20"),
        *("--set", "scenarios.M.kind=matrix", "--set", f"{FILE_KEY}={RELATIVE_PATHS[0]}"),
        *("--vary", f"{FILE_KEY}={','.join(RELATIVE_PATHS)}", "--vary", "propensity.beta=0,1"),
        *("--scenario", "M", "--estimator", "Naive", "--estimator", "IPS", "--trials", 10),
    )
    return mnarbench.load()


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/home/a/x.npy"], ["x.npy"]),
        (["/home/a/x.npy", "/data/y.npy"], ["x.npy", "y.npy"]),
        (["/home/a/v1/x.npy", "/home/a/v2/x.npy"], ["v1/x.npy", "v2/x.npy"]),
        (["/home/a/v1/out/x.npy", "/home/a/v2/out/x.npy"], ["v1/out/x.npy", "v2/out/x.npy"]),
        (["/home/a/x.npy", "/home/a/v2/x.npy"], ["x.npy", "v2/x.npy"]),
        (["/a/v1/x.npy", "/a/v2/x.npy", "/a/v2/y.npy"], ["v1/x.npy", "v2/x.npy", "y.npy"]),
        (["/home/a/x.csv:old", "/home/a/x.csv:new"], ["x.csv:old", "x.csv:new"]),
    ],
)
def test_path_is_shortened_to_its_shortest_distinct_suffix(paths, expected):
    assert shorten_paths(paths) == dict(zip(paths, expected, strict=True))


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("imputation.function", ["/a/mine.py:f", "/a/mine.py:g"], "mine.py:f"),
        ("scenarios.M", [{"file": "/a/x.npy"}, {"file": "/a/y.npy"}], "{'file': 'x.npy'}"),
        ("description", ["/a/x", "/a/y"], "/a/x"),
    ],
)
def test_only_files_and_functions_are_shortened_at_any_depth(key, values, expected):
    assert PointFormatter({key: values}).format_value(key, values[0]) == expected


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_tables_show_short_paths(file_sweep, tmp_path, format):
    texts = [
        file_sweep.report(format, sections=["summary"]),
        "".join(file_sweep.report_trials(format)),
        file_sweep.report(format, sections=["estimates", "points"], transpose=True),
        file_sweep.report(format, sections=["estimates", "points", "bounds", "theory"]),
        file_sweep.report(format, sections=["differences"], baseline="IPS"),
    ]
    assert all(RELATIVE_PATHS[1] in text for text in texts[1:])
    for text in texts:
        # LaTeX and Markdown escape the underscores in the name of the directory.
        assert tmp_path.name not in text.replace("\\", "")


def test_figures_show_short_paths(file_sweep, tmp_path, monkeypatch):
    figure_texts = []

    def record_text(figure, *arguments, **keywords):
        figure_texts.append(" ".join(text.get_text() for text in figure.findobj(Text)))

    monkeypatch.setattr(Figure, "savefig", record_text)
    file_sweep.figures("figures")
    assert figure_texts
    for text in figure_texts:
        assert RELATIVE_PATHS[0] in text
        assert tmp_path.name not in text
        assert "/v1" not in text


def test_json_and_csv_keep_absolute_paths(file_sweep):
    expected = {str(Path(path).absolute()) for path in RELATIVE_PATHS}
    json_records = json.loads(file_sweep.report("json"))["estimates"]
    assert {record["settings"][FILE_KEY] for record in json_records} == expected
    csv_rows = csv.DictReader(file_sweep.report("csv").splitlines())
    assert {row[FILE_KEY] for row in csv_rows} == expected

"""The data files that a user's function opens are inputs of its command."""

from pathlib import Path

import numpy as np
import pytest

import mnarbench
from mnarbench._utils.files import track_inputs
from mnarbench._utils.parallel import open_executor
from mnarbench.plugins.plugin import Plugin
from tests.support.commands import SMALL_OVERRIDES
from tests.support.workers import run_plugins_on_threads

OPTIONS = {"overrides": SMALL_OVERRIDES, "scenarios": "Rot", "estimators": "e.py:f", "trials": 9}
ON_IMPORT = "open('notes.txt').read()\ndef f(sample):\n    return 1"
ON_CALL = "def f(sample):\n    open('notes.txt').read()\n    return 1"


@pytest.mark.parametrize(
    ("source", "in_process"),
    [(ON_IMPORT, False), (ON_CALL, False), pytest.param(ON_CALL, True, marks=pytest.mark.slow)],
)
def test_an_edit_is_named_by_report_and_by_resume(source, in_process, monkeypatch, caplog):
    if not in_process:
        run_plugins_on_threads(monkeypatch)
    Path("e.py").write_text(source)
    Path("notes.txt").write_text("first")
    for resume in False, True:
        mnarbench.estimate(results="results", resume=resume, **OPTIONS)
    assert mnarbench.load() and "has changed" not in caplog.text
    Path("notes.txt").write_text("second")
    assert mnarbench.load() and "notes.txt has changed since" in caplog.text
    mnarbench.estimate(results="results", resume=True, **OPTIONS)
    assert "recomputed: notes.txt has changed" in caplog.text


def test_reads_on_any_thread_are_inputs_but_the_functions_own_outputs_are_not():
    def copy_notes():
        Path("copy.txt").write_text(Path("notes.txt").read_text())
        Path("copy.txt").read_text()

    Path("notes.txt").write_text("first")
    Path("other.txt").write_text("first")
    with track_inputs() as input_paths, open_executor(1) as executor:
        executor.submit(Plugin.load(copy_notes).call_function).result()
        Path("other.txt").read_text()
    assert [Path(path).name for path in input_paths if path.endswith(".txt")] == ["notes.txt"]


def test_an_edit_to_a_file_of_a_learner_is_named_by_resume(caplog):
    def learner(log):
        Path("notes.txt").read_text()
        return np.add

    options = {"overrides": SMALL_OVERRIDES, "seeds": 1, "results": "results", "resume": True}
    for text, is_named in ("first", False), ("first", False), ("second", True):
        Path("notes.txt").write_text(text)
        mnarbench.train(models=learner, **options)
        assert ("recomputed: notes.txt has changed" in caplog.text) == is_named

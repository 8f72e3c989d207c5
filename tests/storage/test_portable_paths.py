"""Stored paths name no directory of their author."""

import json
from pathlib import Path

import pytest

from mnarbench.storage.portable_paths import make_paths_absolute, make_paths_portable


@pytest.mark.parametrize("results", ["/scratch/results", "/home/results", "/home/ann/x/results"])
@pytest.mark.parametrize("path", ["/home/ann/x/../é.csv", "/home/ann/x/results/a", "/data/a"])
def test_portable_paths_hide_the_home_directory_and_are_reversible(monkeypatch, results, path):
    monkeypatch.setenv("HOME", "/home/ann")
    content = json.dumps({path: [path]}, ensure_ascii=False).encode()
    portable = make_paths_portable(content, Path(results))
    assert b"ann" not in portable and make_paths_absolute(portable, Path(results)) == content

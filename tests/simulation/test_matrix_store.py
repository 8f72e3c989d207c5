"""The cache of completed and trained matrices."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import mnarbench
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.study import completed, trained

MATRIX = np.arange(12.0).reshape(3, 4)
DATA = [np.arange(5)]
OVERRIDES = {
    "ratings": {"kind": "completed", "file": "log.npy", "counts": [1, 1, 1, 1, 1]},
    "observation": {"kind": "uniform", "density": 0.3},
    "scenarios": {"A": {"kind": "trained", "trained_on": "log"}},
}


@pytest.fixture
def fits(monkeypatch):
    """Write a log, and record the calls that complete it and that train a scenario."""
    rng = np.random.default_rng(0)
    np.save("log.npy", rng.integers(1, 6, (30, 20)) * (rng.random((30, 20)) < 0.5))
    calls = Mock()
    calls.complete.side_effect = completed.complete_matrix
    calls.train.side_effect = trained.fit_learner
    monkeypatch.setattr(completed, "complete_matrix", calls.complete)
    monkeypatch.setattr(trained, "fit_learner", calls.train)
    return calls


def test_matrix_is_recomputed_if_its_settings_data_or_software_differ():
    compute = Mock(return_value=MATRIX)
    for software, settings, data, expected_count in (
        ("1", "MF", DATA, 1),
        ("1", "MF", DATA, 1),
        ("1", "FM", DATA, 2),
        ("1", "MF", [DATA[0] + 1], 3),
        ("2", "MF", DATA, 4),
        ("2", "MF", DATA, 4),
    ):
        store = MatrixStore(Path("store"), software)
        assert (store.get_or_compute(settings, data, compute) == MATRIX).all()
        assert compute.call_count == expected_count
    assert len(list(Path("store").iterdir())) == 3


def test_no_damaged_byte_or_truncation_changes_the_matrix():
    store = MatrixStore(Path("store"))
    store.get_or_compute("MF", DATA, MATRIX.copy)
    (path,) = Path("store").iterdir()
    content = path.read_bytes()
    for index in range(0, len(content), 7):
        flipped = content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :]
        for damaged in flipped, content[:index]:
            path.write_bytes(damaged)
            assert (store.get_or_compute("MF", DATA, MATRIX.copy) == MATRIX).all()
    assert (store.get_or_compute("MF", DATA, pytest.fail) == MATRIX).all()


def test_unwritable_store_still_returns_the_matrix(caplog):
    Path("store").touch()
    assert MatrixStore(Path("store")).get_or_compute("MF", DATA, lambda: MATRIX) is MATRIX
    assert "not cached" in caplog.text


def test_later_commands_and_sweep_points_reuse_the_fits_and_give_the_same_trials(fits):
    options = {"overrides": OVERRIDES, "estimators": "IPS", "results": "runs"}
    mnarbench.estimate("learning", trials=2, **options)
    mnarbench.sweep("learning", {"propensity.floor": [0.1, 0.5]}, trials=2, **options)
    mnarbench.simulate("learning", overrides=OVERRIDES, results="runs")
    cached = mnarbench.estimate("learning", trials=4, **options)
    assert (fits.complete.call_count, fits.train.call_count) == (1, 1)
    uncached = mnarbench.estimate("learning", overrides=OVERRIDES, estimators="IPS", trials=4)
    assert (cached.trials("A", "IPS") == uncached.trials("A", "IPS")).all()


@pytest.mark.slow
def test_worker_processes_write_and_read_the_store(fits):
    Path("mine.py").write_text("def mine(sample):\n    return sample.error.mean()\n")
    options = {"overrides": OVERRIDES, "estimators": "mine.py:mine", "results": "runs"}
    mnarbench.estimate("learning", trials=2, jobs=1, **options)
    inodes = {path: path.stat().st_ino for path in Path("runs").glob("*/_matrices/*")}
    assert len(inodes) == 2
    mnarbench.estimate("learning", trials=3, jobs=1, **options)
    assert {path: path.stat().st_ino for path in inodes} == inodes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimators": "IPSS"}, "unknown estimator"),
        ({"loss": "mes"}, "unknown"),
        ({"scenarios": "Z"}, "unknown scenario"),
        ({"jobs": -3}, "jobs"),
        ({"overrides": {"scenarios.B": {"kind": "trained", "learner": "MFF"}}}, "B: unknown"),
        ({"overrides": {"scenarios.B": {"kind": "map", "to": [1]}}}, "B: to has 1"),
        ({"overrides": {"scenarios.B": {"kind": "matrix", "file": "no.npy"}}}, "no.npy"),
        ({"vary": {"scenarios.A.learner": ["MF", "MFF"]}}, "unknown learner 'MFF'"),
        (
            {
                "overrides": {
                    "observation": {"kind": "popularity", "density": 0.1, "alpha": 1},
                    "observation.exponents": [1, 2],
                }
            },
            "exponents has 2",
        ),
    ],
)
def test_invalid_argument_is_rejected_before_any_fit(fits, arguments, message):
    overrides = OVERRIDES | arguments.get("overrides", {})
    with pytest.raises(mnarbench.InputError, match=message):
        mnarbench.estimate("learning", **arguments | {"overrides": overrides})
    assert not fits.mock_calls

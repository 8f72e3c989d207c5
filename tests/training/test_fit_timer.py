"""The elapsed time of a fit."""

import time
from pathlib import Path

import numba
import pytest

import mnarbench
from mnarbench.training.fit_timer import FitTimer
from mnarbench.training.latest import read_latest_record
from tests.support.training import FAST_OPTIONS, create_constant_predictor


def read_seconds():
    return [score.seconds for score in read_latest_record(Path("results")).scores]


def test_seconds_exclude_the_search_and_the_learning_curves(dataset, monkeypatch):
    elapsed_seconds = 0

    @mnarbench.learner(level=[1, 2, 3])
    def fit_constant(log, level):
        nonlocal elapsed_seconds
        elapsed_seconds += 7

        def predict(user, item):
            nonlocal elapsed_seconds
            elapsed_seconds += 100
            return create_constant_predictor(level)(user, item)

        return predict

    monkeypatch.setattr(time, "perf_counter", lambda: elapsed_seconds)
    mnarbench.train("log.npy", fit_constant, results="results")
    assert read_seconds() == [7]


def test_timer_excludes_compilation():
    timer = FitTimer()
    start_time = time.perf_counter()
    with timer.measure_time():
        numba.njit(lambda value: value + 1)(1)
    assert 0 < timer.seconds < (time.perf_counter() - start_time) / 2


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_seconds_are_stored_with_the_fit_and_not_reported(dataset, format):
    options = {"log": "log.npy", "models": "MF", **FAST_OPTIONS}
    training = mnarbench.train(results="results", **options)
    (seconds,) = read_seconds()
    assert seconds > 0
    mnarbench.train(results="results", **options)
    assert read_seconds() == [seconds]
    assert training.report(format) == mnarbench.train(**options).report(format)

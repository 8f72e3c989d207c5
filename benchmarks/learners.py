"""Time MF against other libraries on a generated log: python benchmarks/learners.py

Cornac and Surprise are timed if they are installed: pip install ".[peers]"
"""

import time
import tracemalloc
from functools import partial
from importlib.util import find_spec
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from inputs import generate_training_split
from runner import open_runner
from tabulate import tabulate
from timing import time_call
from workloads import TRAINING_ROW_COUNT, TRAINING_SHAPES, format_shape, list_coat_workloads

import mnarbench
from mnarbench._utils.parallel import open_thread_pool
from mnarbench._utils.resources import get_worker_count
from mnarbench.learners.data import Observations
from mnarbench.learners.fitting import fit_learner
from mnarbench.learners.presets import LEARNERS
from mnarbench.learners.search import get_initial_settings, search_settings

MAX_ROUNDS = 15
FALLBACK_PREDICTION = 3.5  # for a user or item that Cornac has not seen


class PeerResult(NamedTuple):
    preparation_seconds: float
    fit_seconds: float
    test_mse: float


def drop_propensities(log):
    return {name: log[name] for name in ("user", "item", "rating")}


def compute_mse(predictions, test_log):
    return np.mean((predictions - test_log["rating"]) ** 2)


def iter_cells(log):
    return zip(log["user"].tolist(), log["item"].tolist(), strict=True)


def run_cornac(training_log, test_log, factor_count):
    import cornac  # Optional. A lazy import would be resolved inside the timed code.

    columns = [column.tolist() for column in drop_propensities(training_log).values()]
    triples = list(zip(*columns, strict=True))
    start_time = time.perf_counter()
    dataset = cornac.data.Dataset.from_uir(triples, seed=0)
    preparation_seconds = time.perf_counter() - start_time

    # With a seed, Cornac uses one thread. Time it with and without one, and take the faster fit.
    timed_models = []
    for seed in 0, None:
        model = cornac.models.MF(k=factor_count, seed=seed)
        timed_models.append((time_call(partial(model.fit, dataset), repeat_count=1), model))
    fit_seconds, model = min(timed_models, key=itemgetter(0))

    predictions = []
    for user, item in iter_cells(test_log):
        if user in dataset.uid_map and item in dataset.iid_map:
            predictions.append(model.rate(dataset.uid_map[user], dataset.iid_map[item]))
        else:
            predictions.append(FALLBACK_PREDICTION)
    return PeerResult(preparation_seconds, fit_seconds, compute_mse(predictions, test_log))


def run_surprise(training_log, test_log, factor_count):
    import surprise

    start_time = time.perf_counter()
    frame = pd.DataFrame(drop_propensities(training_log))
    dataset = surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()
    preparation_seconds = time.perf_counter() - start_time

    model = surprise.SVD(n_factors=factor_count, random_state=0)
    fit_seconds = time_call(partial(model.fit, dataset), repeat_count=1)
    predictions = [model.predict(user, item).est for user, item in iter_cells(test_log)]
    return PeerResult(preparation_seconds, fit_seconds, compute_mse(predictions, test_log))


# The module of each peer, the function that runs it, and its number of factors.
PEERS = [("cornac", run_cornac, 20), ("cornac", run_cornac, 10), ("surprise", run_surprise, 20)]


class LearnerBenchmark:
    """Measures fits on a generated log of `shape`, with the threads of `pool`."""

    def __init__(self, shape, pool):
        self._label = format_shape(shape)
        self._pool = pool
        self._training_log, self._test_log = generate_training_split(shape, TRAINING_ROW_COUNT)
        self._shape = shape

    def iter_peer_rows(self):
        """Yield a table row for each installed peer."""
        # Like the settings of the peers, those of MF are selected before any timing.
        search_result = search_settings(
            LEARNERS["MF"], self._build_observations(), {}, 0, self._pool
        )
        for module_name, run_peer, factor_count in PEERS:
            if find_spec(module_name) is None:
                print(f"{module_name} is not installed.")
                continue
            peer = run_peer(self._training_log, self._test_log, factor_count)
            peer_label = f"{module_name.capitalize()}, {factor_count} factors"
            yield self._build_peer_row(peer_label, peer, search_result.settings)

    def build_round_row(self):
        """Build the table row with the cost of one round of MF and of MF-DR-JL."""
        plain_seconds = self._time_round("MF", "rounds", {})
        joint_seconds = self._time_round("MF-DR-JL", "joint_rounds", {"rounds": 1})
        tracemalloc.start()
        fit_model = self._prepare_fit("MF-DR-JL", {"rounds": 1})
        fit_model()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return {
            "Users × items": self._label,
            "Plain round": f"{plain_seconds:.3f} s",
            "DR-JL round": f"{joint_seconds:.3f} s",
            "Ratio": f"{joint_seconds / plain_seconds:.1f}",
            "Peak memory of DR-JL's arrays": f"{peak_bytes / 1e6:.0f} MB",
        }

    def _build_peer_row(self, peer_label, peer, selected_settings):
        settings, mse = self._find_minimum_rounds(selected_settings, peer.test_mse)
        fit_seconds = time_call(self._prepare_fit("MF", settings), repeat_count=5)
        train_model = partial(
            mnarbench.train,
            drop_propensities(self._training_log),
            "MF",
            test=drop_propensities(self._test_log),
            fixed=settings,
            search=False,
        )
        train_seconds = time_call(train_model, repeat_count=3)

        fit_speedup = "not reached"
        if mse <= peer.test_mse:
            fit_speedup = f"{peer.fit_seconds / fit_seconds:.1f}×"
        total_speedup = (peer.preparation_seconds + peer.fit_seconds) / train_seconds
        settings_text = f"factors: {settings['factors']}, rounds: {settings['rounds']}"
        return {
            "Users × items": self._label,
            "Peer": peer_label,
            "Its MSE": f"{peer.test_mse:.4f} in {peer.fit_seconds:.2f} s",
            "mnarbench": f"{mse:.4f} in {fit_seconds:.2f} s, {settings_text}",
            "Fit": fit_speedup,
            "With preparation": f"{total_speedup:.1f}×",
        }

    def _find_minimum_rounds(self, base_settings, target_mse):
        """Add rounds until MF reaches `target_mse`, and return the last settings and their MSE."""
        for round_count in range(1, MAX_ROUNDS + 1):
            settings = base_settings | {"rounds": round_count}
            fit_model = self._prepare_fit("MF", settings)
            predictions = fit_model().predict(self._test_log["user"], self._test_log["item"])
            mse = compute_mse(predictions, self._test_log)
            if mse <= target_mse:
                break
        return settings, mse

    def _time_round(self, learner_name, round_key, fixed_settings):
        """Time one round from the difference between fits with `round_key` set to 1 and to 7."""
        short_fit = self._prepare_fit(learner_name, fixed_settings | {round_key: 1})
        long_fit = self._prepare_fit(learner_name, fixed_settings | {round_key: 7})
        return (time_call(long_fit, repeat_count=3) - time_call(short_fit, repeat_count=3)) / 6

    def _prepare_fit(self, learner_name, fixed_settings):
        """Return a function without arguments that fits the learner and returns the model."""
        learner = LEARNERS[learner_name]
        observations = self._build_observations()
        settings = get_initial_settings(learner.get_search_space(observations), fixed_settings)
        return partial(fit_learner, learner, observations, settings, 0, self._pool)

    def _build_observations(self):
        return Observations.from_unsorted(self._shape, *self._training_log.values())


def main():
    with open_thread_pool(get_worker_count(None)) as pool:
        benchmarks = [LearnerBenchmark(shape, pool) for shape in TRAINING_SHAPES]
        rows = [row for benchmark in benchmarks for row in benchmark.iter_peer_rows()]
        print(tabulate(rows, "keys", "github"), end="\n\n")
        rows = [benchmark.build_round_row() for benchmark in benchmarks]
        print(tabulate(rows, "keys", "github"))
    with open_runner() as runner:
        for workload in list_coat_workloads():
            print(f"\n{workload.name}: {runner.measure_median(workload).seconds:.1f} s.")


if __name__ == "__main__":
    main()

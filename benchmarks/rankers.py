"""Time the logged ranking metrics against other libraries, and `design-sample`.

Example:
    python benchmarks/rankers.py

RecTools, ranx and LensKit are timed if they are installed. Each starts from the same data frames.
RecTools requires pandas 2, so it is not among the extra `peers`; its metrics run with `--no-deps`.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from inputs import write_log_with_factor_models
from runner import Workload, open_runner
from tabulate import tabulate
from timing import time_call

import mnarbench

SHAPE = (100_000, 20_000)
CUTOFF = 100
CLICKS_PER_USER = 10
METRIC_NAMES = [f"{name}@{CUTOFF}" for name in ("precision", "recall", "ndcg", "map", "hit_rate")]
WARM_UP_USER_COUNT = 100

_DESIGN = "design-sample --predictions a.npz --predictions b.npz --output cells.csv --metric"
_WRITE_MODELS = partial(write_log_with_factor_models, shape=SHAPE, row_count=1000)
DESIGN_WORKLOADS = [
    Workload(f"`design-sample`, `{name}`", f"{_DESIGN} {name}", write_inputs=_WRITE_MODELS)
    for name in ("dcg@10", "mse")
]


def generate_frames():
    """Generate each user's clicks and top-K list, which share about a fifth of the clicks."""
    user_count, item_count = SHAPE
    rng = np.random.default_rng(0)
    # Strictly increasing offsets from a random start give distinct items.
    steps = rng.integers(1, 40, (user_count, 5 * CUTOFF))
    items = (steps.cumsum(axis=1) + rng.integers(item_count, size=(user_count, 1))) % item_count
    items = rng.permuted(items, axis=1)
    scores = -np.sort(-rng.random((user_count, CUTOFF)))
    users = np.arange(user_count)
    lists = {
        "user_id": users.repeat(CUTOFF),
        "item_id": items[:, :CUTOFF].ravel(),
        "score": scores.ravel(),
    }
    clicks = {
        "user_id": users.repeat(CLICKS_PER_USER),
        "item_id": rng.permuted(items, axis=1)[:, :CLICKS_PER_USER].ravel(),
    }
    return pd.DataFrame(clicks), pd.DataFrame(lists)


def measure_mnarbench(clicks, lists):
    evaluation = mnarbench.evaluate(clicks, lists, loss=METRIC_NAMES, positives_only=True)
    return [row.estimate for row in evaluation.logged_metrics]


def measure_ranx(clicks, lists):
    import ranx

    def convert_ids(frame):
        return frame.astype({"user_id": str, "item_id": str}).astype(
            {"user_id": object, "item_id": object}
        )

    qrels = ranx.Qrels.from_df(convert_ids(clicks).assign(score=1), "user_id", "item_id", "score")
    run = ranx.Run.from_df(convert_ids(lists), "user_id", "item_id", "score")
    values = ranx.evaluate(qrels, run, METRIC_NAMES)
    return [values[name] for name in METRIC_NAMES]


def measure_lenskit(clicks, lists):
    from lenskit.data import ItemListCollection
    from lenskit.metrics import MeasurementCollector
    from lenskit.metrics.ranking import NDCG, AveragePrecision, Hit, Precision, Recall

    metrics = [kind(n=CUTOFF) for kind in (Precision, Recall, NDCG, AveragePrecision, Hit)]
    collector = MeasurementCollector()
    for metric in metrics:
        collector.add_metric(metric)
    collector.add_collection_measurements(
        ItemListCollection.from_df(add_ranks(lists), "user_id"),
        ItemListCollection.from_df(clicks, "user_id"),
    )
    return collector.list_metrics()[[metric.label for metric in metrics]].mean().tolist()


def measure_rectools(clicks, lists):
    from rectools.metrics import MAP, NDCG, HitRate, Precision, Recall, calc_metrics

    ndcg = NDCG(CUTOFF, divide_by_achievable=True)
    metrics = [Precision(CUTOFF), Recall(CUTOFF), ndcg, MAP(CUTOFF), HitRate(CUTOFF)]
    values = calc_metrics(dict(zip(METRIC_NAMES, metrics, strict=True)), add_ranks(lists), clicks)
    return [values[name] for name in METRIC_NAMES]


def add_ranks(lists):
    return lists.assign(rank=np.arange(len(lists)) % CUTOFF + 1)


def time_library(measure, clicks, lists, repeat_count):
    """Return the median seconds of `measure` after a small call that compiles, and its values."""
    measure(*(frame[frame.user_id < WARM_UP_USER_COUNT] for frame in (clicks, lists)))
    values = []
    seconds = time_call(lambda: values.append(measure(clicks, lists)), repeat_count)
    return seconds, values[0]


def main():
    clicks, lists = generate_frames()
    seconds, values = time_library(measure_mnarbench, clicks, lists, 3)
    rows = [["mnarbench", f"{seconds:.2f} s", "", ""]]
    peers = {"rectools": measure_rectools, "ranx": measure_ranx, "lenskit": measure_lenskit}
    for name, measure in peers.items():
        if find_spec(name):
            peer_seconds, peer_values = time_library(measure, clicks, lists, 1)
            errors = [f"{error:.0e}" for error in np.abs(np.subtract(peer_values, values))]
            ratio = f"{peer_seconds / seconds:.0f}×"
            rows.append([name, f"{peer_seconds:.1f} s", ratio, ", ".join(errors)])
    header = ["Library", "Time", "Ratio", f"Differences in {', '.join(METRIC_NAMES)}"]
    print(tabulate(rows, header, "github"), end="\n\n", flush=True)

    with open_runner() as runner:
        rows = []
        for workload in DESIGN_WORKLOADS:
            seconds, _, megabytes = runner.measure_workload(workload)
            rows.append([workload.name, f"{seconds:.1f} s", f"{megabytes:,.0f} MB"])
    print(tabulate(rows, ["Workload", "Time", "Peak"], "github"))


if __name__ == "__main__":
    main()

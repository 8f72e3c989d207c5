"""The one registry of metrics. A command offers those that implement the interface it needs."""

import re
from dataclasses import replace

from mnarbench.errors import InputError, resolve_name
from mnarbench.metrics import calibration, logged, pointwise, ranking, test_set
from mnarbench.metrics.base import BaseMetric, Metric, TestSetMetric

# Metrics with different interfaces can share a name. The first that suits a command applies.
METRICS: list[BaseMetric] = [
    pointwise.MSE,
    pointwise.RMSE,
    pointwise.MAE,
    pointwise.LOG_LOSS,
    ranking.DCG,
    ranking.PRECISION,
    ranking.POOLED_RECALL,
    logged.DCG,
    *logged.FAMILIAR_METRICS,
    test_set.AUC,
    test_set.NDCG,
    test_set.PRECISION,
    test_set.RECALL,
    test_set.F1,
    calibration.ECE,
]
_TEST_METRIC_ALIASES = {"calibration": calibration.ECE.name}
# The kernels that visit many cells are compiled once for each of these functions.
# A metric with another function works too, on the slower per-cell trial path.
COMPILED_FUNCTIONS = [
    pointwise.compute_squared_error,
    pointwise.compute_absolute_error,
    pointwise.compute_log_loss,
    ranking.compute_gain,
]


def get_metric(name: str) -> Metric:
    """The metric that estimators target, for a `name` such as "mse" or "DCG@10"."""
    return _resolve_metric(name, (Metric,), "loss")


def get_logged_metric(name: str) -> logged.LoggedMetric:
    """The uncorrected metric of a log, for a `name` such as "NDCG@10"."""
    return _resolve_metric(name, (logged.LoggedMetric,), "metric")


def get_evaluation_metric(name: str) -> Metric | logged.LoggedMetric:
    """The result of `get_metric` for `name` or, if there is none, that of `get_logged_metric`."""
    interfaces: tuple[type[Metric | logged.LoggedMetric], ...] = (Metric, logged.LoggedMetric)
    return _resolve_metric(name, interfaces, "loss")


def get_test_metric(name: str) -> TestSetMetric:
    """The metric of `train` for a `name` such as "mse" or "NDCG@5"."""
    name = _TEST_METRIC_ALIASES.get(str(name).casefold(), name)
    return _resolve_metric(name, (TestSetMetric,), "metric")


def _resolve_metric[M: BaseMetric](name: str, interfaces: tuple[type[M], ...], noun: str) -> M:
    metrics: dict[str, M] = {}
    for candidate in METRICS:
        if isinstance(candidate, interfaces):
            metrics.setdefault(candidate.name, candidate)
    if re.search(r"@(0+|-\d+)$", str(name)):
        raise InputError(f"{name}: K must be at least 1")
    match = re.fullmatch(r"(.*)@([1-9][0-9]{0,8})", str(name).replace("_", "-"))
    metric = metrics[resolve_name(f"{match[1]}@K" if match else name, metrics, noun)]
    if not isinstance(metric, ranking.RankingMetric | logged.LoggedMetric | test_set.TopKMetric):
        return metric
    if match is None:
        raise InputError(f"{metric.name} needs a number for K, as in {metric.name[:-1]}10")
    cutoff = int(match[2])
    return replace(
        metric,
        name=metric.name.replace("@K", f"@{cutoff}"),
        title=metric.title.replace("@K", f"@{cutoff}"),
        cutoff=cutoff,
    )

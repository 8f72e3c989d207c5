"""The base class of the result records that describe one series."""

from dataclasses import dataclass
from typing import Any

from mnarbench.benchmark.store.records import SeriesMetadata


@dataclass(frozen=True)
class SeriesRecord:
    """The fields that identify a series. Field names are the keys of JSON and CSV reports.

    The values of a subclass are signed and in the loss's units, and None if undefined.
    """

    settings: dict[str, Any]  # of the sweep point
    scenario: str
    loss: str
    estimator: str
    oracle: bool
    truth: float


def get_series_fields(metadata: SeriesMetadata) -> dict[str, Any]:
    """Return the fields of `SeriesRecord` for the series with `metadata`, as keyword arguments."""
    return {
        "settings": metadata.settings,
        "scenario": metadata.scenario,
        "loss": metadata.loss,
        "estimator": metadata.estimator,
        "oracle": metadata.oracle,
        "truth": metadata.truth,
    }

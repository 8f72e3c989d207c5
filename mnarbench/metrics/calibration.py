"""The calibration error of predicted probabilities on a test set."""

from dataclasses import dataclass

import numpy as np

from mnarbench.errors import InputError
from mnarbench.metrics.base import Measurement, ScoredCells, TestSetMetric, compute_weighted_mean

BIN_COUNT = 10


@dataclass(frozen=True, kw_only=True)
class CalibrationMetric(TestSetMetric):
    """The expected calibration error: Σ share of a bin × |its mean label − its mean prediction|.

    The bins divide the range from 0 to 1 equally, and each includes its upper edge.
    """

    requires_labels: bool = True

    def measure_cells(self, cells: ScoredCells) -> Measurement:
        self.check_labels(cells.rating)
        low = cells.prediction.min()
        high = cells.prediction.max()
        if low < 0 or high > 1:
            raise InputError(
                f"{self.title} needs predictions from 0 to 1, but these run from {low:g} to "
                f"{high:g}. Convert them to probabilities."
            )
        inner_edges = np.arange(1, BIN_COUNT) / BIN_COUNT
        bin_index = np.searchsorted(inner_edges, cells.prediction)
        residual = cells.rating - cells.prediction
        # Given the sign of each bin's error, the metric is a mean over the cells.
        sign_by_bin = np.sign(np.bincount(bin_index, cells.weight * residual))
        return compute_weighted_mean(sign_by_bin[bin_index] * residual, cells.weight)


ECE = CalibrationMetric(
    name="ece",
    title="ECE",
    definition=f"is the expected calibration error over {BIN_COUNT} equal-width bins from 0 to 1",
)

"""Generalized calibration: weights that reproduce the histogram of all cells' predictions."""

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import AllCells, SampleBatch, require_available
from mnarbench.estimation.estimators.base import SpecialEstimator
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.prediction_stats import DEFAULT_BIN_COUNT
from mnarbench.estimation.rows import Detail
lazy from mnarbench.estimation.estimators.calibration_equations import CellGroups
lazy from mnarbench.estimation.estimators.calibration_estimate import CalibratedEstimate
lazy from mnarbench.estimation.estimators.calibration_fit import fit_calibration


class Calibrated(SpecialEstimator, frozen=True, tag="Calibrated"):
    """Weights calibrated to the histogram of all predictions (Deville's generalised calibration).

    The calibrated weights in each bin of the prediction must sum to its number of cells. The
    weights are adjusted only as far as the data show that they need it.
    """

    normalized = True

    def get_required_detail(self, ranking: bool) -> Detail:
        return Detail.IDS if ranking else self.required_detail

    def get_bin_edges(self, all_cells: AllCells) -> Array:
        stats = require_available(all_cells.prediction_stats)
        return stats.compute_quantile_edges(DEFAULT_BIN_COUNT)

    def fit(self, batch: SampleBatch) -> LinearizedEstimate:
        groups = CellGroups(batch, self.get_bin_edges(batch.all_cells))
        return CalibratedEstimate(batch, fit_calibration(groups))

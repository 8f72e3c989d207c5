"""The interface of an imputation model: the `[imputation]` table of a study."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.component import ExtensibleComponent
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.rows import RowFunction

NO_EDGES = np.empty(0)


class ImputationModel(ExtensibleComponent, frozen=True):
    """A model of the imputed error ê of every cell."""

    def get_bin_edges(self, all_cells: AllCells) -> Array:
        """The edges across which the predictions of `all_cells` must not be aggregated."""
        return NO_EDGES

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        """Fit ê to `batch`, with the regression weights that `get_weights` returns for a chunk."""
        raise NotImplementedError

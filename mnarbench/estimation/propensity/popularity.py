"""Propensities from the number of ratings of each user and item."""

import numpy as np

from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.raking import Raking
from mnarbench.estimation.propensity.weights import FittedPropensity


class PopularityPropensity(PropensityModel, frozen=True, tag="popularity"):
    """p̂ is the user's observation rate times the item's over the overall rate, raked."""

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        raking = Raking(batch.cells, batch.all_cells.shape, batch.all_cells.excluded)
        # A count of 0 is treated as 1, which affects only unobserved cells.
        user_scales = 1 / np.maximum(raking.user_counts, 1)
        item_scales = 1 / np.maximum(raking.item_counts, 1)
        return raking.fit_weights(user_scales, item_scales, constant=0.0)

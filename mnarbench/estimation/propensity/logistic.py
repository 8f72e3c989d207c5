"""Propensities by logistic regression of the mask on users, items and their features.

The log is never made dense: the regression runs on groups of equivalent users and items.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.logistic_offsets import fit_logit_offsets
from mnarbench.estimation.propensity.raking import Raking
from mnarbench.estimation.propensity.weights import FittedPropensity
lazy from mnarbench.estimation.propensity.logistic_features import fit_interactions


class LogisticPropensity(PropensityModel, frozen=True, tag="logistic"):
    """p̂ = σ(c + a_u + b_i + x_uᵀ·W·y_i) with standard normal priors on a, b and W, raked.

    c is the intercept, a and b are the user and item offsets, x and y are the user and item
    features, and W holds the coefficients of their interactions.
    """

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        user_features, item_features = batch.all_cells.features
        if (user_features is None) != (item_features is None):
            raise InputError(
                t"the logistic model pairs user features with item features: "
                t"give both {Parameter('user_features')} and {Parameter('item_features')}"
            )
        log = batch.cells
        raking = Raking(log, batch.all_cells.shape, batch.all_cells.excluded)
        offsets = fit_logit_offsets(raking.user_counts, raking.item_counts)
        interaction_odds = None
        if user_features is not None and item_features is not None:
            offsets, interactions = fit_interactions(log, offsets, user_features, item_features)
            interaction_odds = interactions.map_values(_compute_missing_odds)
        user_odds = _compute_missing_odds(offsets.intercept + offsets.users)
        item_odds = _compute_missing_odds(offsets.items)
        return raking.fit_weights(user_odds, item_odds, constant=1.0, interactions=interaction_odds)


def _compute_missing_odds(logits: Array) -> Array:
    odds: Array = np.exp(-logits)
    return odds

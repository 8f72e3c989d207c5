"""The interface of a propensity model: the `[propensity]` table of a study."""

from typing import ClassVar

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.config import Probability
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.component import ExtensibleComponent
from mnarbench.estimation.propensity.weights import FittedPropensity
from mnarbench.estimation.rows import Detail

MIN_PROPENSITY = 1e-30  # The fourth power of a weight must not overflow.


class PropensityModel(ExtensibleComponent, frozen=True, kw_only=True):
    """A model of the propensities p̂, and hence of the weights w = 1/p̂.

    Attributes:
        is_refitted: Whether p̂ depends on the mask.
        reads_true_propensity: Whether p̂ depends on the input p, and so on all that p depends on.
        reads_rating: Whether p̂ is a function of the rating.
        floor: The minimum of p̂. Smaller propensities are raised to it.
    """

    is_refitted: ClassVar[bool] = True
    reads_true_propensity: ClassVar[bool] = False
    reads_rating: ClassVar[bool] = False

    floor: Probability | None = None

    @property
    def is_linear(self) -> bool:
        """Whether w is linear in the input 1/p, among cells with the same rating."""
        return self.required_detail is Detail.MOMENTS and not self.floor

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        """Fit the model to the observed cells of `batch`. The pipeline applies `floor`."""
        raise NotImplementedError


def replace_zero_counts(count: Array) -> Array:
    """`count` with 1 in place of 0, for use as the denominator of a weight.

    The weight of an empty group is never used, but 0 × inf would turn the sums into NaN.
    """
    return np.where(count > 0, count, 1)

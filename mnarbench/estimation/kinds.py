"""The built-in propensity and imputation models by tag, in the order that messages list them."""

from collections.abc import Mapping

from mnarbench._utils.config import index_by_kind
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.bins import BinnedImputation
from mnarbench.estimation.imputation.models import NoImputation, OracleImputation
from mnarbench.estimation.imputation.offsets import CrossFittedOffsets
from mnarbench.estimation.imputation.steck import Steck
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.logistic import LogisticPropensity
from mnarbench.estimation.propensity.models import (
    ExactPropensity,
    MixedPropensity,
    NoisyPropensity,
    UniformPropensity,
)
from mnarbench.estimation.propensity.naive_bayes import NaiveBayesPropensity
from mnarbench.estimation.propensity.popularity import PopularityPropensity

PROPENSITY_MODELS: Mapping[str, type[PropensityModel]] = index_by_kind(
    ExactPropensity,
    MixedPropensity,
    UniformPropensity,
    NoisyPropensity,
    NaiveBayesPropensity,
    PopularityPropensity,
    LogisticPropensity,
)
IMPUTATIONS: Mapping[str, type[ImputationModel]] = index_by_kind(
    NoImputation, Steck, BinnedImputation, OracleImputation, CrossFittedOffsets
)

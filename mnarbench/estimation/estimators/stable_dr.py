"""StableDR, which tilts the weights until they reproduce the mean imputed error of all cells."""

from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.estimators.base import SpecialEstimator
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Detail
lazy from mnarbench.estimation.estimators.tilting import TiltedEstimate


class StableDR(SpecialEstimator, frozen=True, tag="StableDR"):
    """SNIPS with weights w·exp(t·ê) that reproduce the mean of ê (Li, Zheng and Wu 2023)."""

    required_detail = Detail.COUNTS
    imputes = True
    normalized = True

    def fit(self, batch: SampleBatch) -> LinearizedEstimate:
        return TiltedEstimate(batch)

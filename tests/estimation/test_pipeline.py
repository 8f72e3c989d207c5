"""The pipeline frees its arrays by reference counting, without the garbage collector."""

import gc
import weakref

import numpy as np
import pytest

from mnarbench.estimation.batch import AllCells, GroundTruth, RandomSample, RatedCells, SampleBatch
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.kinds import IMPUTATIONS, PROPENSITY_MODELS
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.pipeline import Pipeline, run_estimator
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MSE
from tests.support.estimation import ERRORS, MASK, PREDICTIONS, PROPENSITIES, RATINGS


@pytest.fixture
def disabled_garbage_collector():
    gc.disable()
    yield
    gc.enable()


def run_all_estimators(pipeline):
    """Run every estimator on a new batch, and return weak references to what the batch cached."""
    cells = RatedCells(*np.nonzero(MASK), RATINGS[MASK])
    predictions = LazyMatrix.from_dense(RATINGS.shape, PREDICTIONS.copy)
    stats = PredictionStats(predictions)
    all_cells = AllCells(
        RATINGS.shape,
        MSE,
        predictions=predictions,
        metric_inputs=predictions,
        stats=stats,
        prediction_stats=stats,
        sum_weights=lambda compute_weights: (1 / PROPENSITIES).sum(),
    )
    sample = RandomSample(lambda: np.unique(cells.rating, return_counts=True), lambda: cells)
    rows = Rows(MSE, cells.rating, PREDICTIONS[MASK], PROPENSITIES[MASK])
    batch = SampleBatch([rows], all_cells, pipeline.imputation, lambda: cells, sample)
    batch = pipeline.prepare_batch(batch, pipeline.fit_propensities(batch))
    batch = batch.with_truth(GroundTruth(ERRORS.sum(), 0.5, RATINGS.copy))
    for estimator_class in ESTIMATORS.values():
        run_estimator(estimator_class(), [batch])
    objects = batch, batch.chunks[0], batch.weights, batch.fit_imputation(), predictions
    return list(map(weakref.ref, objects))


@pytest.mark.usefixtures("disabled_garbage_collector")
@pytest.mark.parametrize(
    ("propensity", "imputation"),
    [("mix", "steck"), ("naive-bayes", "bins"), ("popularity", "offsets"), ("exact", "oracle")],
)
def test_fitted_models_are_not_in_reference_cycles(propensity, imputation):
    pipeline = Pipeline(PROPENSITY_MODELS[propensity](), IMPUTATIONS[imputation](), floor=0.05)
    run_all_estimators(pipeline)  # Imports and kernel compilation may retain their callers' frames.
    references = run_all_estimators(pipeline)
    assert [reference() for reference in references] == [None] * len(references)

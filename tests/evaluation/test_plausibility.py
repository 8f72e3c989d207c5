"""Notes on predictions that do not fit the log."""

import numpy as np

from mnarbench import evaluate
from tests.support.evaluation import CONSTANT_SCORES, LOG_MATRIX, PROPENSITIES, SCORES


def test_shuffled_and_rescaled_predictions_get_a_note():
    models = {
        "correct": SCORES,
        "constant": CONSTANT_SCORES,
        "shuffled": SCORES[::-1, ::-1],
        "rescaled": (SCORES - SCORES.min()) / np.ptp(SCORES),
    }
    order_note, scale_note = evaluate(LOG_MATRIX, models, PROPENSITIES).notes
    assert "shuffled do not follow" in order_note
    assert "of rescaled range" in scale_note

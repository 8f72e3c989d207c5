"""Warnings that a model's predictions may not belong to the log."""

import math

import numpy as np

from mnarbench._utils.arrays import Array

MAX_CHECKED_CELLS = 200_000  # More cells would not change the outcome.
MIN_CHECKED_CELLS = 20


def collect_prediction_warnings(
    model_name: str, predictions: Array, ratings: Array, only_ranks: bool
) -> list[str]:
    """Return a note for each way in which a model's predictions look wrong.

    Args:
        model_name: The name of the model.
        predictions, ratings: For each logged cell.
        only_ranks: Whether all metrics rank items, so that the scale of predictions is irrelevant.
    """
    stride = len(ratings) // MAX_CHECKED_CELLS + 1
    is_predicted = np.isfinite(predictions[::stride])
    predictions = predictions[::stride][is_predicted]
    ratings = ratings[::stride][is_predicted]
    if len(ratings) < MIN_CHECKED_CELLS or not np.ptp(predictions) or not np.ptp(ratings):
        return []

    correlation = float(np.corrcoef(predictions, ratings)[0, 1])
    z_score = correlation * math.sqrt(len(ratings))
    notes = []
    if not only_ranks and _is_on_another_scale(predictions, ratings, correlation):
        notes.append(
            f"The predictions of {model_name} range from {predictions.min():.3g} to "
            f"{predictions.max():.3g}, which is another scale than the ratings', "
            f"{ratings.min():g} to {ratings.max():g}. Their error says little; a ranking metric "
            f"such as --loss dcg@10 ignores the scale."
        )
    if not only_ranks and z_score < 2:
        notes.append(
            f"The predictions of {model_name} do not follow the ratings: their correlation is "
            f"{correlation:z.2f}. If they are in a library's own order, give --user-ids and "
            f"--item-ids."
        )
    if only_ranks and z_score < -3:
        notes.append(
            f"The scores of {model_name} fall as the ratings rise: their correlation is "
            f"{correlation:.2f}. If the lowest is the best, name their column 'distance' or "
            f"negate them."
        )
    return notes


def _is_on_another_scale(predictions: Array, ratings: Array, correlation: float) -> bool:
    std_ratio = predictions.std() / ratings.std()
    out_of_range_fraction = np.mean((predictions < ratings.min()) | (predictions > ratings.max()))
    # On the right scale, the slope from predictions to ratings is about 1.
    is_slope_steep = correlation > max(3 * std_ratio, 0.5)
    return bool(out_of_range_fraction > 0.5 or std_ratio > 3 or is_slope_steep)

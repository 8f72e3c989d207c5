"""The diagnostics of the weights, and the reasons for withheld intervals."""

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.evaluation import (
    LOG,
    OBSERVED,
    PROPENSITIES,
    RATINGS,
    SCORES,
    draw_mask,
    get_estimate,
    get_interval,
    make_table,
    render_single_line,
)

DIAGONAL_LENGTH = 100_000  # As a dense matrix, the log would take 80 GB.


@pytest.fixture(scope="module")
def diagonal_log():
    ids = np.arange(DIAGONAL_LENGTH)
    return {"user": ids, "item": ids, "rating": ids % 3}


def test_diagnostics_and_the_population_of_a_sparse_log(diagonal_log):
    length = DIAGONAL_LENGTH
    propensities = np.tile([0.5, 0.1, 0.01, 0.001], length // 4)
    evaluation = evaluate(
        diagonal_log, np.zeros(length), propensities, floor=0.005, cap=50, items=2 * length
    )
    diagnostics = evaluation.diagnostics
    weights = 1 / propensities.clip(0.005)
    assert diagnostics.size == 2 * length**2
    assert diagnostics.raised_to_floor == length // 4
    assert diagnostics.capped == length // 2
    assert diagnostics.effective_sample_size == approx(weights.sum() ** 2 / (weights**2).sum())
    assert diagnostics.largest_weight == approx(200)
    assert diagnostics.weight_ratio == approx(weights.sum() / 2 / length**2)
    estimator_names = [record.estimator for record in evaluation.estimates]
    assert estimator_names == ["Naive", "IPS", "SNIPS", "NCIS", "Clipped-IPS"]
    report = render_single_line(evaluation)
    assert "requires a prediction for every cell" in report
    assert "100,000 users × 200,000 items" in report
    assert "times the population" in report
    assert "bias" not in report.lower()


@pytest.mark.parametrize("method", ["logistic", "popularity"])
def test_fitted_weights_of_a_sparse_log_sum_to_the_population(diagonal_log, method):
    evaluation = evaluate(diagonal_log, np.zeros(DIAGONAL_LENGTH), method)
    assert evaluation.diagnostics.weight_ratio == approx(1, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "population_remedy"),
    [
        ({"weights": 10 / PROPENSITIES[OBSERVED]}, "--users and --items"),
        ({"propensities": 0.001 / PROPENSITIES[OBSERVED]}, "--users and --items"),
        ({"propensities": 0.08 / PROPENSITIES[OBSERVED]}, "--share"),
    ],
)
def test_a_weight_sum_far_from_the_population_names_the_likely_causes(options, population_remedy):
    evaluation = evaluate(LOG, SCORES[OBSERVED], **options)
    reason = get_interval(evaluation, "IPS").withheld
    assert f"{evaluation.weights.sum() / SCORES.size:.3g} times the population" in reason
    assert "weights on another scale" in reason
    assert "given as propensities and not with --weights" in reason
    assert reason.index("--weights") < reason.index(population_remedy)
    assert reason in render_single_line(evaluation)


def test_a_dominant_weight_withholds_the_interval_and_is_located():
    propensities = np.append(1e-6, PROPENSITIES[OBSERVED][1:])
    LOG.assign(propensity=propensities, prediction=3).to_csv("log.csv", index=False)
    evaluation = evaluate("log.csv")
    assert evaluation.answer[0].low is None
    assert "log.csv, line 2" in evaluation.answer[0].withheld
    assert evaluation.sensitivity[0].lowest is None
    assert get_interval(evaluation, "Naive").low is not None


def test_a_cap_that_moves_the_estimate_withholds_the_interval():
    predictions = np.zeros(len(LOG))
    capped_ncis = get_interval(evaluate(LOG, predictions, cap=4), "NCIS")
    assert capped_ncis.low is None
    assert "limiting" in capped_ncis.withheld

    uncapped = evaluate(LOG, predictions)
    assert uncapped.diagnostics.cap == approx(uncapped.weights.mean() * len(LOG) ** 0.5)
    assert get_interval(uncapped, "NCIS").low == approx(
        get_interval(uncapped, "SNIPS").low, rel=1e-3
    )


def test_a_floor_raises_and_counts_a_zero_too():
    log = LOG.assign(propensity=np.append([0, 1e-6], PROPENSITIES[OBSERVED][2:]))
    with pytest.raises(InputError, match=r"is 0, but must be above 0.*floor"):
        evaluate(log, SCORES[OBSERVED])
    evaluation = evaluate(log, SCORES[OBSERVED], floor=0.05)
    assert evaluation.diagnostics.raised_to_floor == 2
    assert evaluation.weights[:2] == approx(20)


def test_equal_errors_withhold_every_interval_unless_all_cells_are_logged():
    user, item = np.divmod(np.arange(12), 4)
    ratings = np.arange(12) % 5 + 1.0
    all_cells = {"user": user, "item": item, "rating": ratings}
    predictions = (ratings + np.where(item % 2, 0.3, -0.3)).reshape(3, 4)
    log = {name: column[::2] for name, column in all_cells.items()}
    sample = {name: column[1:6] for name, column in all_cells.items()}
    evaluation = evaluate(log, predictions, np.full((3, 4), 0.5), random_sample=sample)
    estimator_names = {record.estimator for record in evaluation.estimates}
    assert {"Naive", "SNIPS", "DR", "Random sample"} <= estimator_names
    for record in evaluation.estimates:
        assert record.low is None
        assert "same error" in record.withheld

    (census_answer,) = evaluate(all_cells, predictions, np.ones((3, 4))).answer
    assert (census_answer.low, census_answer.high) == approx((0.09, 0.09))


def test_equal_errors_in_the_random_sample_withhold_its_interval():
    is_sampled = draw_mask(2, 0.03)
    model = make_table(np.where(is_sampled, RATINGS + 0.3, SCORES))
    evaluation = evaluate(LOG, model, random_sample=make_table(RATINGS, is_sampled, "rating"))
    assert "same error" in get_interval(evaluation, "Combined").withheld
    assert evaluation.answer[0].estimator == "SNDR"


def test_a_single_user_gives_no_interval_over_users():
    log = LOG[LOG.user == "u0"]
    (answer,) = evaluate(log, make_table(SCORES), unit="user").answer
    assert answer.low is None
    assert "one user" in answer.withheld

    logged_only = evaluate(log.assign(prediction=3.2), unit="user")
    assert logged_only.answer[0].low is None
    assert "1 user ×" in render_single_line(logged_only)


def test_an_estimate_outside_the_range_gets_a_note_that_names_the_largest_weight():
    rng = np.random.default_rng(0)
    ratings = rng.integers(3, 6, (100, 40)).astype(float)
    scores = np.tile(-np.arange(40.0), (100, 1))
    log = ratings * (rng.random(ratings.shape) < 0.2)
    log[7, 0] = 5
    propensities = np.full(ratings.shape, 0.2)
    evaluation = evaluate(log, scores, propensities, loss="precision@3")
    assert not any("outside the metric's range" in note for note in evaluation.notes)

    propensities[7, 0] = 0.002
    evaluation = evaluate(log, scores, propensities, loss="precision@3", first_id=0)
    assert get_estimate(evaluation, "SNIPS") > 5
    (note,) = [note for note in evaluation.notes if "outside the metric's range" in note]
    assert "SNIPS" in note
    assert "user '7'" in note

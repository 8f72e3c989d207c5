"""The answer, the verdicts and their sensitivity to the weights."""

import csv
import itertools
import json

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm, studentized_range

from mnarbench import evaluate
from tests.support.evaluation import (
    CONSTANT_SCORES,
    LOG,
    OBSERVED,
    RATINGS,
    SCORES,
    draw_mask,
    get_answer_numbers,
    get_interval,
    make_table,
    render_single_line,
)


def create_noisy_models(noise_levels):
    rng = np.random.default_rng(0)
    ratings = RATINGS[OBSERVED]
    return {
        f"m{index}": ratings + rng.normal(0, level, len(ratings))
        for index, level in enumerate(noise_levels)
    }


@pytest.mark.parametrize("model_count", [2, 3, 20])
def test_a_verdict_widens_the_paired_interval_to_tukeys(model_count):
    evaluation = evaluate(LOG, create_noisy_models(np.linspace(1.3, 1, model_count)))
    factor = studentized_range.ppf(0.95, model_count, np.inf) / 2**0.5 / norm.ppf(0.975)
    pairwise = {row.models: row for row in evaluation.differences if row.estimator == "SNIPS"}
    report = render_single_line(evaluation)
    assert len(evaluation.verdicts) == model_count - 1
    for verdict in evaluation.verdicts:
        if difference := pairwise.get((verdict.worse, verdict.better)):
            estimate, low = difference.estimate, difference.low
        else:
            difference = pairwise[verdict.better, verdict.worse]
            estimate, low = -difference.estimate, -difference.high
        assert verdict.low == approx(estimate - factor * (estimate - low))
        assert verdict.decided == (verdict.low > 0)
        assert f"{estimate:+.4f} [{verdict.low:+.4f}, {verdict.high:+.4f}]" in report


def test_every_format_names_the_models_that_may_be_best():
    models = create_noisy_models([3, 1])
    models["m2"] = np.append(models["m1"][:-1], RATINGS[OBSERVED][-1] + 5)
    evaluation = evaluate(LOG, models, loss=["mse", "mae"])
    assert evaluation.may_be_best == {"mse": ["m1", "m2"], "mae": ["m1", "m2"]}
    assert json.loads(evaluation.report("json"))["may_be_best"] == evaluation.may_be_best
    rows = csv.DictReader(evaluation.report("csv").splitlines())
    flags = [(row["model"], row["may_be_best"]) for row in rows if row["may_be_best"]]
    assert flags == 2 * [("m0", "false"), ("m1", "true"), ("m2", "true")]
    for format in ("table", "markdown", "latex", "html"):
        text = " ".join(evaluation.report(format).split())
        assert "m1 from m2, so any of these 2 models may be the best" in text


def test_a_single_model_may_be_best():
    assert evaluate(LOG, create_noisy_models([1])).may_be_best == {"mse": ["m0"]}


def test_a_further_metric_changes_no_verdict():
    models = create_noisy_models([1, 1.2, 1.4])
    expected = evaluate(LOG, models).verdicts
    assert evaluate(LOG, models, loss=["mse", "mae"]).verdicts[:2] == expected


def test_gamma_is_lower_among_more_models_and_below_the_factor_that_flips_the_estimates():
    models = create_noisy_models([1, 2, 3, 3, 3])
    pair = evaluate(LOG, {name: models[name] for name in ("m0", "m1")})
    assert 1 < evaluate(LOG, models).verdicts[0].gamma < pair.verdicts[0].gamma
    assert pair.verdicts[0].gamma < pair.flips[0].gamma


@pytest.mark.parametrize("metric", ["mse", "rmse"])
def test_the_sensitivity_range_without_error_in_the_weights_is_the_interval_of_snips(metric):
    evaluation = evaluate(LOG, SCORES[OBSERVED], loss=metric, gamma=1)
    (sensitivity,) = evaluation.sensitivity
    snips = get_interval(evaluation, "SNIPS")
    assert (sensitivity.lowest, sensitivity.highest) == approx((snips.low, snips.high))


@pytest.mark.parametrize("model", [make_table(SCORES), SCORES[OBSERVED]], ids=["table", "vector"])
def test_the_answer_does_not_depend_on_the_scale_of_the_weights(model):
    expected = evaluate(LOG, model)
    scaled_log = LOG.assign(propensity=LOG.propensity * 2)
    without_share = evaluate(scaled_log, model)
    assert get_answer_numbers(without_share) == approx(get_answer_numbers(expected))
    assert get_interval(without_share, "IPS").low is None
    assert "--share" in render_single_line(without_share)

    with_share = evaluate(scaled_log, model, share=0.5)
    assert get_interval(with_share, "IPS") == get_interval(expected, "IPS")
    assert get_interval(expected, "IPS").low is not None


def test_with_a_random_sample_the_answer_is_combined_and_narrower():
    sample = make_table(RATINGS, draw_mask(2, 0.1), "rating")
    models = {"good": make_table(SCORES), "constant": make_table(CONSTANT_SCORES)}
    evaluation = evaluate(LOG, models, random_sample=sample)
    assert evaluation.answer[0].estimator == "Combined"
    widths = {
        record.estimator: record.high - record.low
        for record in evaluation.differences
        if record.low is not None
    }
    assert widths["Combined"] < 0.8 * widths["Random sample"]


def compute_stderr(weights, residuals):
    return np.linalg.norm(weights * residuals) / weights.sum()


def enumerate_extreme_snips(errors, propensities, gamma):
    """Return SNIPS for every way to multiply or divide each weight by `gamma`."""
    factors = itertools.product([gamma, 1 / gamma], repeat=len(errors))
    weights = np.array(list(factors)) / propensities
    return weights @ errors / weights.sum(axis=1)


@pytest.mark.parametrize("seed", range(5))
def test_the_sensitivity_range_equals_the_enumeration_of_extreme_weights(seed):
    rng = np.random.default_rng(seed)
    gamma = 1.7
    log = {"user": range(8), "item": range(8), "rating": np.arange(8)}
    errors = {"a": rng.random(8), "b": rng.random(8)}
    propensities = rng.uniform(0.1, 0.5, 8)
    models = {name: log["rating"] + model_errors for name, model_errors in errors.items()}
    evaluation = evaluate(log, models, propensities, loss="mae", gamma=gamma)

    sensitivity = evaluation.sensitivity[0]
    extremes = enumerate_extreme_snips(errors["a"], propensities, gamma)
    snips = next(row for row in evaluation.estimates if row.estimator == "SNIPS")
    central_stderr = compute_stderr(1 / propensities, errors["a"] - snips.estimate)
    expected_bounds = []
    for bound, extreme, sign in ((snips.low, extremes.min(), -1), (snips.high, extremes.max(), 1)):
        residuals = errors["a"] - extreme
        stderr = compute_stderr(gamma ** (sign * np.sign(residuals)) / propensities, residuals)
        expected_bounds.append(extreme + (bound - snips.estimate) * stderr / central_stderr)
    assert sensitivity.lowest == approx(min(max(expected_bounds[0], 0), snips.low))
    assert sensitivity.highest == approx(max(expected_bounds[1], snips.high))

    (flip,) = evaluation.flips
    differences = errors[flip.better] - errors[flip.worse]
    assert enumerate_extreme_snips(differences, propensities, flip.gamma * 0.999).max() < 0
    assert enumerate_extreme_snips(differences, propensities, flip.gamma * 1.001).max() > 0

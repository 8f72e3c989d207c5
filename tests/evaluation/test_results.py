"""The reports and figures of an evaluation, from Python and from the command."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mnarbench import evaluate
from tests.support.evaluation import (
    CONSTANT_SCORES,
    LOG,
    OBSERVED,
    SCORES,
    SHAPE,
    RandomPopulation,
    make_table,
    render_single_line,
)

MODELS = {
    "constant": make_table(CONSTANT_SCORES),
    "good": make_table(SCORES),
    "similar": make_table(SCORES + np.random.default_rng(1).normal(0, 0.01, SHAPE)),
}
COMMAND = ("evaluate", "log.npy", "--predictions", "a/=f.npy")
SECOND_MODEL = ("--predictions", "b/=f.npy")


@pytest.fixture(scope="module")
def evaluation():
    return evaluate(LOG, MODELS)


@pytest.fixture
def input_files():
    """The files of `COMMAND` and `SECOND_MODEL`, whose names look like spreadsheet formulas."""
    population = RandomPopulation()
    np.save("log.npy", population.draw_log())
    np.save("p.npy", population.propensities)
    for name, model in population.models.items():
        Path(name).mkdir()
        np.save(f"{name}/=f.npy", model)


def test_the_report_starts_with_the_answer_and_its_verdicts(evaluation):
    answer_names = [(record.model, record.estimator) for record in evaluation.answer]
    assert answer_names == [(name, "SNDR") for name in MODELS]
    (decided_verdict,) = (verdict for verdict in evaluation.verdicts if verdict.decided)
    assert decided_verdict.worse == "constant"
    assert decided_verdict.gamma > 1.5
    report = render_single_line(evaluation)
    assert "cannot tell" in report
    assert report.index("is better than constant") < report.index("Naive")


def test_tables_show_an_additional_estimator_only_on_request(evaluation):
    assert "MRDR" not in evaluation.report()
    assert "MRDR" in evaluation.report("csv")
    assert "MRDR" in evaluate(LOG, MODELS, estimators="mrdr").report()


@pytest.mark.parametrize(
    ("model_count", "estimators", "expected_headers"),
    [
        (3, [], ["| Estimator | m0 | m1 | m2 |"]),
        (4, ["NCIS"], ["| Estimator | m0 | m1 | m2 |", "| Estimator | m3 |"]),
        (4, [], ["| Model | Naive | IPS | SNIPS |"]),
        (
            6,
            ["NCIS", "Clipped-IPS"],
            ["| Model | Naive | IPS | SNIPS | NCIS |", "| Model | Clipped-IPS |"],
        ),
    ],
)
def test_wide_tables_are_transposed_or_continued(model_count, estimators, expected_headers):
    models = {f"m{index}": SCORES[OBSERVED] + index for index in range(model_count)}
    report = evaluate(LOG, models, estimators=estimators).report("markdown")
    lines = [" ".join(line.split()) for line in report.splitlines()]
    assert set(expected_headers) <= set(lines)
    assert report.count("by estimator, continued.") == len(expected_headers) - 1


def test_an_evaluation_is_saved_as_json_and_by_pickle(evaluation):
    first_answer = json.loads(evaluation.report("json"))["answer"][0]
    assert first_answer.keys() >= {"model", "loss", "low", "high"}
    assert pickle.loads(pickle.dumps(evaluation)).answer == evaluation.answer


def test_figures_show_the_models_and_the_weights(evaluation):
    assert {path.name for path in evaluation.figures("out")} >= {"models-mse.png", "weights.pdf"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "naive-bayes with --random-sample"),
        (("--propensities", "naive-bayes"), "give --random-sample"),
        (("--propensities", "logit"), "Did you mean 'logistic'"),
    ],
)
def test_the_command_names_the_option_for_missing_propensities(
    run_cli, input_files, arguments, message
):
    assert message in run_cli(*COMMAND, *SECOND_MODEL, *arguments, code=2)


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "html", "csv", "json"])
def test_the_command_names_models_with_one_stem_by_their_paths(run_cli, input_files, format):
    report = run_cli(*COMMAND, *SECOND_MODEL, "--propensities", "p.npy", "--format", format)
    for text in ("a/=f.npy", "b/=f.npy", "SNIPS"):
        assert text in report


def test_the_command_writes_csv_and_figures(run_cli, input_files):
    report = run_cli(*COMMAND, "--propensities", "p.npy", "--format", "csv", "--figures", "out")
    assert "\n'=f,mse,Naive," in report
    assert pd.read_csv("out/weights.csv").cells.sum() == np.count_nonzero(np.load("log.npy"))

"""The arguments of `evaluate`: their signature, documentation and validation."""

import inspect
import pickle
import pydoc
import re
from pathlib import Path

import numpy as np
import pytest

from mnarbench import InputError, evaluate
from mnarbench._utils.files import register_input
from mnarbench.cli import cli
from mnarbench.io.options import ReadOptionKeywords
from tests.support.evaluation import LOG, OBSERVED, SCORES, get_estimate, make_table

PARAMETERS = inspect.signature(evaluate).parameters


def test_the_signature_has_every_option_of_the_command():
    option_names = {option.name for option in cli.commands["evaluate"].params}
    output_names = {"format", "figures", "title"}
    keyword_names = PARAMETERS.keys() - {"read_options"} | ReadOptionKeywords.__optional_keys__
    assert keyword_names == option_names - output_names
    assert list(PARAMETERS)[:3] == ["log", "predictions", "propensities"]
    assert PARAMETERS["gamma"].default == 2


def test_help_documents_every_argument():
    help_text = pydoc.render_doc(evaluate, renderer=pydoc.plaintext)
    signature, argument_docs = help_text.split("Args:")
    assert "Estimate how good models are" in signature
    assert "Returns:" in argument_docs
    for name in PARAMETERS:
        assert f"{name}: " in signature
        assert re.search(rf"^ +[\w*, ]*\b{name}\b[\w, ]*: ", argument_docs, re.MULTILINE), name


def test_evaluate_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(evaluate)) is evaluate


def test_an_unknown_keyword_is_named():
    with pytest.raises(TypeError, match="keyword argument 'gama'"):
        evaluate(LOG, SCORES[OBSERVED], gama=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fill": "meen"}, "Did you mean 'mean'"),
        ({"fill": float("nan")}, "`fill` must be a finite number"),
        ({"gamma": 0.5}, "`gamma` must be from 1 to 1,000,000, not 0.5"),
        ({"cap": 0}, "`cap` must be a number of at least 1, not 0"),
        ({"floor": 2}, "`floor` must be above 0 and at most 1, not 2"),
        ({"share": 0}, "`share` must be above 0 and at most 1, not 0"),
        ({"unit": "users"}, "Did you mean 'user'"),
    ],
)
def test_an_invalid_option_is_rejected_before_any_file_is_read(options, message):
    with pytest.raises(InputError, match=message):
        evaluate("absent.csv", **options)


@pytest.mark.parametrize("options", [{"estimators": "DR-oracle"}, {"imputation": "oracle"}])
def test_an_oracle_is_rejected(options):
    with pytest.raises(InputError, match="oracle' is an oracle"):
        evaluate(LOG, make_table(SCORES), **options)


def test_a_function_with_the_name_of_a_built_in_gets_its_file_name_too():
    Path("mine.py").write_text("def ips(sample):\n    return 7.0\n")
    evaluation = evaluate(LOG, np.full(len(LOG), 3), estimators="mine.py:ips")
    assert get_estimate(evaluation, "ips (mine.py)") == 7 != get_estimate(evaluation, "IPS")


def test_an_input_that_an_estimator_registers_is_protected_from_figures():
    path = Path("weights.csv")
    path.write_text("7")

    def read_constant(sample):
        register_input(path)
        return float(path.read_text())

    evaluation = evaluate(LOG, SCORES[OBSERVED], estimators=read_constant)
    with pytest.raises(InputError, match="is an input"):
        evaluation.figures(".")
    assert path.read_text() == "7"

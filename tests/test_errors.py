"""An error names options on the command line, and arguments in Python."""

import pickle
from pathlib import Path

import pytest

import mnarbench
from mnarbench.errors import InputError, Parameter


@pytest.mark.parametrize(
    ("parameter", "option", "argument"),
    [
        (Parameter("user_column"), "--user-column", "`user_column`"),
        (Parameter("fixed"), "--fix", "`fixed`"),
        (Parameter("search", False), "--no-search", "`search=False`"),
        (Parameter("resume", True), "--resume", "`resume=True`"),
        (Parameter("repeats", "last"), "--repeats last", '`repeats="last"`'),
        (Parameter("share", 0.2), "--share 0.2", "`share=0.2`"),
        (Parameter("overrides", "x", "a.kind"), "--set a.kind=x", '`overrides={"a.kind": "x"}`'),
        (Parameter("overrides", True, "a"), "--set a=true", '`overrides={"a": True}`'),
        (Parameter("vary", [0, 0.5], "a.b"), "--vary a.b=0,0.5", '`vary={"a.b": [0, 0.5]}`'),
    ],
)
def test_a_parameter_is_an_option_or_an_argument(parameter, option, argument):
    error = InputError(t"Give {parameter}.")
    assert error.format_for_command_line() == f"Give {option}."
    assert str(error) == f"Give {argument}."


def test_text_that_looks_like_an_option_is_left_alone():
    user_text = "a --b, --c.csv and --floor"
    error = InputError(t"{user_text} needs {Parameter('floor')} of {0.25:.1f}")
    assert str(error) == f"{user_text} needs `floor` of 0.2"


def test_wrapping_and_pickling_keep_the_parameters():
    inner = InputError(t"set {Parameter('floor')}")
    error = pickle.loads(pickle.dumps(InputError(t"{'MF'!r}: {inner}")))
    assert error.parameters == ["floor"]
    assert error.format_for_command_line() == "'MF': set --floor"


def test_each_interface_names_its_own_remedy(run_cli):
    Path("log.csv").write_text("who,item,rating\na,b,1\n")
    assert "with --user-column." in run_cli("evaluate", "log.csv", code=2)
    with pytest.raises(mnarbench.InputError, match="with `user_column`"):
        mnarbench.evaluate("log.csv")


@pytest.mark.parametrize(
    ("function_name", "arguments"),
    [
        ("estimate", {"overrides": ["users=3"]}),
        ("estimate", {"trials": 0}),
        ("evaluate", {"log": "log.csv", "cap": "5"}),
        ("evaluate", {"log": "log.csv", "gamma": None}),
        ("evaluate", {"log": "log.csv", "users": 0}),
        ("train", {"overrides": {"users": 40, "items": 30}, "vary": {"factors": []}}),
    ],
)
def test_an_invalid_argument_is_named(function_name, arguments):
    with pytest.raises(InputError) as error_info:
        getattr(mnarbench, function_name)(**arguments)
    assert error_info.value.parameters == [list(arguments)[-1]]

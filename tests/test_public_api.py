"""Every name of the Python API that the documentation shows exists, with the parameters shown."""

import inspect
import re

import numpy as np
import pytest

import mnarbench
from tests.support.docs import REPOSITORY_ROOT, read_page

# For each callable: its leading positional parameters, and further keyword parameters.
SIGNATURES = {
    "estimate": (["study"], ["overrides", "trials", "estimators", "scenarios", "results"]),
    "sweep": (
        ["study"],
        ["vary", "overrides", "scenarios", "estimators", "trials", "scheduler", "results"],
    ),
    "simulate": (["study"], ["overrides"]),
    "load": (["results"], []),
    "evaluate": (["log", "predictions", "propensities"], []),
    "train": (["log", "models", "propensities"], ["fixed"]),
    "load_training": (["results"], []),
    "learner": ([], ["shrinkage"]),
    "oracle": (["function"], []),
    "with_counts": (["function"], []),
    "Results.trials": (["scenario", "estimator"], ["loss", "settings"]),
    "Results.estimates": ([], []),
    "Results.summary": ([], []),
    "Results.differences": (["baseline"], []),
    "Results.bounds": (["eta"], []),
    "Results.theory": ([], []),
    "Results.selection": (["eta"], []),
    "Results.published": ([], []),
    "Results.report": (["format"], ["sections", "measure"]),
    "Results.report_trials": (["format"], []),
    "Results.figures": (["folder"], ["measure"]),
    "Simulation.mask": (["scenario"], ["trial"]),
    "Simulation.predictions": (["scenario"], []),
    "Evaluation.report": (["format"], []),
    "Evaluation.figures": (["folder"], []),
    "Training.model": (["name", "repeat"], []),
    "Training.report": (["format"], []),
    "Training.figures": (["folder"], []),
}
ATTRIBUTES = {
    "results": ["failures"],
    "simulation": ["ratings", "propensities"],
    "evaluation": [
        *("answer", "verdicts", "estimates", "differences", "sensitivity", "flips"),
        *("calibration", "diagnostics", "notes", "weights"),
    ],
    "training": ["models", "scores", "differences"],
    "model": ["predict", "matrix", "users", "items", "save"],
}


@pytest.fixture(scope="module")
def api_objects():
    overrides = {"users": 60, "items": 40}
    simulation = mnarbench.simulate("learning", overrides=overrides)
    user, item = np.nonzero(simulation.mask("Skew"))
    log = {"user": user, "item": item, "rating": simulation.ratings[user, item]}
    training = mnarbench.train(log, "MF", simulation.propensities, search=False)
    predictions = simulation.predictions("Skew")
    return {
        "results": mnarbench.estimate(overrides=overrides, scenarios="Skew", trials=2),
        "simulation": simulation,
        "evaluation": mnarbench.evaluate(log, predictions, simulation.propensities),
        "training": training,
        "model": training.model("MF"),
    }


@pytest.mark.parametrize("name", SIGNATURES)
def test_callable_accepts_the_documented_arguments(name):
    positional_names, keyword_names = SIGNATURES[name]
    function = mnarbench
    for attribute in name.split("."):
        function = getattr(function, attribute)
    if "." in name:
        positional_names = ["self", *positional_names]

    signature = inspect.signature(function)
    assert list(signature.parameters)[: len(positional_names)] == positional_names
    signature.bind(*positional_names, **dict.fromkeys(keyword_names))


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_returned_object_has_the_documented_attributes(api_objects, name):
    for attribute in ATTRIBUTES[name]:
        assert hasattr(api_objects[name], attribute), attribute


def test_names_in_the_user_documentation_are_exported():
    pages = [REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")]
    pages.remove(REPOSITORY_ROOT / "docs/architecture.md")  # It describes the internal modules.
    text = "\n".join(map(read_page, pages))
    documented_names = set(re.findall(r"\bmnarbench\.(\w+)", text))

    assert "estimate" in documented_names
    assert documented_names <= set(mnarbench.__all__)
    for name in mnarbench.__all__:
        assert hasattr(mnarbench, name), name

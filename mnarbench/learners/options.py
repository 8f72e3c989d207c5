"""The *options* of a built-in learner: its loss, and a user's functions that replace its parts.

Unlike a setting, an option is not a number and is never searched.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mnarbench.errors import InputError, resolve_name
from mnarbench.learners.base import Learner
from mnarbench.learners.joint_learning import ImputationObjective
from mnarbench.learners.losses import LOSSES
from mnarbench.learners.presets import LEARNERS, Preset
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import PluginRegistry, is_function_spec

type LearnerOptions = dict[str, str | Plugin]

# For each option that takes a user's function, the arguments with which it is called.
FUNCTION_ARGUMENTS = {"imputation_weights": ("log",), "imputation": ("log", "target", "weight")}
OPTION_NAMES = "loss", *FUNCTION_ARGUMENTS


class UnsupportedOptionError(InputError):
    """A built-in learner does not support a value of an option."""


def list_option_names(learner_name: str) -> list[str]:
    """List the options of the built-in learner `learner_name`."""
    learner = LEARNERS[learner_name]
    if isinstance(learner, Preset) and isinstance(learner.objective, ImputationObjective):
        return list(OPTION_NAMES)
    return ["loss"]


def parse_options(learner_name: str, values: Mapping[str, Any]) -> LearnerOptions:
    """Validate options, and load the functions that they name.

    Args:
        learner_name: A key of `LEARNERS`.
        values: What the user gave for some of the `OPTION_NAMES`.
    """
    options: LearnerOptions = {}
    for name, value in values.items():
        if name == "loss":
            options[name] = _parse_loss(learner_name, value)
        elif name in list_option_names(learner_name):
            options[name] = _load_function(name, value)
        else:
            raise UnsupportedOptionError(
                f"{name} needs a learner with an imputation model, such as MF-DR-JL, "
                f"not {learner_name}"
            )
    return options


def create_learner(learner_name: str, options: LearnerOptions) -> Learner:
    """Create the built-in learner `learner_name` with `options` from `parse_options`."""
    learner = LEARNERS[learner_name]
    if not options or not isinstance(learner, Preset):
        return learner
    fields: dict[str, Any] = dict(options)
    fields["loss_class"] = LOSSES[fields.pop("loss", "squared")]
    return replace(learner, objective=replace(learner.objective, **fields))


def _parse_loss(learner_name: str, value: object) -> str:
    loss_name = resolve_name(value, LOSSES, "loss")
    learner = LEARNERS[learner_name]
    if not isinstance(learner, Preset):
        raise UnsupportedOptionError(
            f"{learner_name} does not support loss={loss_name}, because it maximizes a likelihood"
        )
    if loss_name == "log" and not learner.objective.supports_log_loss:
        raise UnsupportedOptionError(f"{learner_name} does not support loss=log, only loss=squared")
    return loss_name


def _load_function(option_name: str, spec: Any) -> Plugin:
    if not is_function_spec(spec):
        raise InputError(f"{option_name} must be a function, as in FILE.py:NAME, not {spec!r}")
    plugin = PluginRegistry().load_plugin(spec)
    arguments = FUNCTION_ARGUMENTS[option_name]
    try:
        inspect.signature(plugin.bind_parameters()).bind(*arguments)
    except (TypeError, ValueError) as error:
        raise plugin.create_error(
            f"{option_name} must work as {plugin.name}({', '.join(arguments)}), but: {error}"
        ) from None
    return plugin

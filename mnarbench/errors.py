"""The error that bad input raises, and helpers for its messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
lazy from difflib import get_close_matches

type Message = str | Template

# The options whose name is not simply their Python keyword with hyphens.
_OPTION_NAMES = {
    "overrides": "set",
    "fixed": "fix",
    "models": "model",
    "scenarios": "scenario",
    "estimators": "estimator",
    "sections": "section",
}
_is_command_line = ContextVar("is_command_line", default=False)


@dataclass(frozen=True)
class Parameter:
    """A parameter that a message names: an option on the command line, an argument in Python.

    Attributes:
        name: The Python keyword, such as "rating_column".
        value: A value to show with it. False stands for the option's --no- form.
        key: For a parameter that takes a dictionary, the key of `value`.
    """

    name: str
    value: object = None
    key: str | None = None

    def format_option(self) -> str:
        """As typed on the command line: --repeats last, or --set users=100."""
        option = _OPTION_NAMES.get(self.name, self.name.replace("_", "-"))
        if self.key is not None:
            return f"--{option} {self.key}={_format_option_value(self.value)}"
        if self.value is False:
            return f"--no-{option}"
        if self.value is None or self.value is True:
            return f"--{option}"
        return f"--{option} {_format_option_value(self.value)}"

    def format_argument(self) -> str:
        """As written in Python: `repeats="last"`, or `overrides={"users": 100}`."""
        if self.value is None:
            return f"`{self.name}`"
        text = f'"{self.value}"' if isinstance(self.value, str) else repr(self.value)
        if self.key is not None:
            text = f'{{"{self.key}": {text}}}'
        return f"`{self.name}={text}`"


class InputError(ValueError):
    """Input that cannot be used. `parameters` lists the arguments that the message names.

    Args:
        message: Text, or a template string. Each `Parameter` that a template interpolates is kept,
            also from within another template or `InputError`.

    Attributes:
        parts: The message as a sequence of texts and parameters.
    """

    def __init__(self, message: Message) -> None:
        self.parts = list(_flatten_message(message))
        super().__init__(self._join_parts(Parameter.format_argument))

    def __str__(self) -> str:
        if _is_command_line.get():
            return self.format_for_command_line()
        return super().__str__()

    @property
    def parameters(self) -> list[str]:
        """The Python keywords of the parameters that the message names."""
        return [part.name for part in self.parts if isinstance(part, Parameter)]

    def format_for_command_line(self) -> str:
        """The message with each parameter as an option."""
        return self._join_parts(Parameter.format_option)

    def replace_parameters(self, transform: Callable[[Parameter], Parameter]) -> InputError:
        """The same error, with `transform` applied to each parameter."""
        elements = [
            Interpolation(transform(part)) if isinstance(part, Parameter) else part
            for part in self.parts
        ]
        return InputError(Template(*elements))

    def _join_parts(self, format_parameter: Callable[[Parameter], str]) -> str:
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else part for part in self.parts
        )


@contextmanager
def on_command_line() -> Iterator[None]:
    """Within this context, `str` of an `InputError` names options and not Python arguments."""
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def resolve_name(name: object, choices: Iterable[str], noun: str) -> str:
    """The one of `choices` that equals `name` in any letter case.

    Raises:
        InputError: If there is none. It calls `name` an unknown `noun`, and suggests the nearest.
    """
    spellings = {choice.casefold(): choice for choice in choices}
    folded_name = str(name).casefold()
    if folded_name in spellings:
        return spellings[folded_name]
    hint = ""
    if nearest := get_close_matches(folded_name, spellings, n=1, cutoff=0.5):
        hint = f" Did you mean '{spellings[nearest[0]]}'?"
    choice_list = ", ".join(spellings.values()) or "none"
    raise InputError(f"unknown {noun} '{name}'.{hint} Choices: {choice_list}.")


def format_count(count: int, noun: str) -> str:
    """`count` with its `noun`, as in "1 row" or "1,200 rows"."""
    plural_suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural_suffix}"


def format_remainder(count: int, noun: str = "") -> str:
    """The clause ", nor for 3 more" with `noun` for the rest of `count` cases, if there is any."""
    return f", nor for {count - 1:,} more {noun}".rstrip() if count > 1 else ""


def _format_option_value(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_format_option_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _flatten_message(message: Message) -> Iterator[str | Parameter]:
    if isinstance(message, str):
        yield message
        return
    for element in message:
        if isinstance(element, str):
            yield element
        elif isinstance(element.value, Parameter):
            yield element.value
        elif isinstance(element.value, InputError):
            yield from element.value.parts
        elif isinstance(element.value, Template):
            yield from _flatten_message(element.value)
        else:
            yield format(convert(element.value, element.conversion), element.format_spec)

"""Immutable, validated configuration records, and parsing them from tables and KEY=VALUE text."""

import math
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta

from mnarbench.errors import InputError, Parameter, resolve_name

Real = Annotated[float, Meta(ge=-1e30, le=1e30)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, Meta(ge=0, le=1e30)]
Threshold = Annotated[float, Meta(gt=0)]  # inf is allowed, and disables the threshold.
Fraction = Annotated[float, Meta(ge=0, le=1)]
Probability = Annotated[float, Meta(gt=0, le=1)]
PositiveInt = Annotated[int, Meta(ge=1)]


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """The base class of immutable records of settings."""


class TaggedConfig(Config, frozen=True, tag_field="kind"):
    """The base class of records whose subclass is selected by the key `kind` of a table."""

    @classmethod
    def get_kind(cls) -> str:
        """Return the value of `kind` that selects this class."""
        return str(cls.__struct_config__.tag)


def index_by_kind[C: TaggedConfig](*classes: type[C]) -> Mapping[str, type[C]]:
    """Map the kind of each of `classes` to the class, preserving their order."""
    return {config_class.get_kind(): config_class for config_class in classes}


@cache
def get_config_keys(config_class: type[Config]) -> tuple[str, ...]:
    """Return the keys that a table for `config_class` may have."""
    return tuple(field.encode_name for field in msgspec.structs.fields(config_class))


def read_toml(path: Path, noun: str) -> dict[str, Any]:
    """Parse the TOML file at `path`, which errors call a `noun` such as "study"."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the {noun} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def parse_config[C: Config](
    config_class: type[C], table: object, table_name: str, top_level_name: str = "a study"
) -> C:
    """Validate a table of settings and convert it to a record.

    Args:
        config_class: The class of the record.
        table: A mapping from keys, in any letter case, to values.
        table_name: The dotted key of `table`, for error messages. Empty for the top level.
        top_level_name: What error messages call the top level.

    Raises:
        InputError: If a key is unknown or missing, or a value is invalid.
    """
    prefix = f"{table_name}." if table_name else ""
    dotted_keys = [prefix + key for key in get_config_keys(config_class)]
    settings = {}
    for key, value in require_table(table, table_name).items():
        dotted_key = resolve_name(prefix + key, dotted_keys, "key")
        settings[dotted_key.removeprefix(prefix)] = value
    try:
        return msgspec.convert(settings, config_class, strict=False)
    except msgspec.ValidationError as error:
        invalid_key, reason = _parse_validation_error(error)
        if invalid_key:
            subject = f"{prefix}{invalid_key} = {settings[invalid_key]!r}"
            if reason.startswith("invalid enum value"):
                reason = f"must be {_describe_choices(config_class, invalid_key)}"
        else:
            subject = table_name or top_level_name
        raise InputError(f"{subject}: {reason}") from None


def _parse_validation_error(error: msgspec.ValidationError) -> tuple[str, str]:
    """Extract the top-level key that `error` refers to (empty if none) and the reason."""
    if isinstance(error.__cause__, InputError):
        # Raised by `__post_init__`. In a table, its parameters are keys and not options.
        return "", format_error_with_keys(error.__cause__)
    reason, _, json_path = str(error).partition(" - at `$.")
    reason = reason.replace("`", "")
    reason = reason.replace("Object missing required field", "needs the key")
    reason = re.sub(r"float [<>]= -?1e\+30", "a finite number", reason)
    key = re.split(r"\W", json_path)[0]
    return key, reason[0].lower() + reason[1:]


def _describe_choices(config_class: type[Config], key: str) -> str:
    """List the values of `key`, whose type is a `Literal`, or its union with None or a number."""
    types_by_key = {field.encode_name: field.type for field in msgspec.structs.fields(config_class)}
    key_type = types_by_key[key]
    member_types = [key_type] if get_origin(key_type) is Literal else get_args(key_type)
    choices: list[str] = []
    for member_type in member_types:
        if get_origin(member_type) is Literal:
            choices += map(repr, get_args(member_type))
        elif member_type is not NoneType:
            choices.append("a number")
    return " or ".join(choices)


def format_error_with_keys(error: InputError) -> str:
    """The message of `error`, with each parameter as a key of a TOML table."""
    return "".join(map(_format_as_key, error.parts))


def _format_as_key(part: str | Parameter) -> str:
    if isinstance(part, str):
        return part
    if part.value is None:
        return part.name
    key = part.name if part.key is None else f"{part.name}.{part.key}"
    value_text = str(part.value).lower() if isinstance(part.value, bool) else repr(part.value)
    return f"{key} = {value_text}"


def parse_tagged_config[C: TaggedConfig](
    classes_by_kind: Mapping[str, type[C]],
    table: object,
    table_name: str,
    default_kind: str | None = None,
) -> C:
    """Like `parse_config`, for the class that the key `kind` of the table selects.

    Args:
        classes_by_kind: The classes to select from.
        table: A mapping from keys to values.
        table_name: The dotted key of `table`, for error messages.
        default_kind: The kind of a table that has no key `kind`. If None, the key is required.
    """
    settings = dict(require_table(table, table_name))
    requested_kind = settings.pop("kind", default_kind)
    if requested_kind is None:
        raise InputError(f"{table_name} needs a kind: one of {', '.join(classes_by_kind)}")
    kind = resolve_name(requested_kind, classes_by_kind, f"kind of {table_name}")
    config_class = classes_by_kind[kind]

    keys = get_config_keys(config_class)
    for key in [key for key in settings if key not in keys]:
        for other_kind, other_class in classes_by_kind.items():
            if key in get_config_keys(other_class):
                raise InputError(
                    f"{table_name}.{key} belongs to the kind {other_kind}, not to {kind}"
                )
        # `parse_config` would reject the key too, but would not list `kind` as a choice.
        dotted_keys = [f"{table_name}.{choice}" for choice in ("kind", *keys)]
        resolve_name(f"{table_name}.{key}", dotted_keys, "key")
    return parse_config(config_class, settings, table_name)


def require_table(value: object, table_name: str) -> Mapping[str, Any]:
    """Return `value` if it is a mapping. Otherwise raise an `InputError` naming `table_name`."""
    if not isinstance(value, Mapping):
        raise InputError(f"{table_name} must be a table of keys, not {value!r}")
    return value


def to_json_compatible(value: Any) -> Any:
    """Convert `value` recursively to JSON types, in a form that `parse_config` reads back.

    Records become dictionaries, arrays become lists, and non-finite floats become strings.
    """
    if isinstance(value, msgspec.Struct):
        return to_json_compatible(msgspec.to_builtins(value))
    if isinstance(value, Mapping):
        return {key: to_json_compatible(entry) for key, entry in value.items()}
    if hasattr(value, "tolist"):
        return to_json_compatible(value.tolist())
    if isinstance(value, list | tuple | range):
        return [to_json_compatible(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def parse_value(text: str) -> Any:
    """Parse `text` as a TOML value. Anything else is a string, so that a word needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    try:
        return float(text)  # TOML rejects numbers such as ".5" and "1.".
    except ValueError:
        return text.strip()


def parse_assignment(text: str) -> tuple[str, Any]:
    """Parse `text` of the form KEY=VALUE into the key and the value."""
    key, value_text = _split_assignment(text, "KEY=VALUE")
    return key, parse_value(value_text)


def parse_variation(text: str) -> tuple[str, list[Any]]:
    """Parse `text` of the form KEY=V1,V2,... into the key and the list of values."""
    key, values_text = _split_assignment(text, "KEY=V1,V2,...")
    values = parse_value(f"[{values_text}]")
    if not isinstance(values, list):  # Not a TOML array, for example because of unquoted words.
        values = [parse_value(value_text) for value_text in values_text.split(",")]
    return key, values


def _split_assignment(text: str, expected_form: str) -> tuple[str, str]:
    key, _, value_text = text.partition("=")
    if not key.strip() or not value_text.strip():
        raise InputError(f"'{text}' is not of the form {expected_form}")
    return key.strip(), value_text

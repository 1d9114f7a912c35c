"""Reads a TOML file into a schema, and says in the file's own terms what is wrong with it."""

import json
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from hubkernels.errors import ProjectError
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.version import Version
from hubkernels.text import suggest

MAX_BYTES = 1 << 20
_MAX_PROBLEMS = 5
_EXPECTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "string_type": "text in quotes",
    "list_type": "a list in square brackets",
    "dict_type": "a table",
    "model_type": "a table",
}


def from_text(parse: Callable[[str], Any], example: str) -> PlainValidator:
    def validate(value: Any) -> Any:
        if not isinstance(value, str):  # As a number, 2.10 would be 2.1.
            raise ValueError(f'must be text in quotes, such as "{example}"')
        return parse(value)

    return PlainValidator(validate)


VersionText = Annotated[Version, from_text(Version.parse, "2.10"), PlainSerializer(str)]
ArchitectureText = Annotated[Architecture, from_text(Architecture.parse, "9.0"), PlainSerializer(str)]


class Table(BaseModel):
    """A TOML table with hyphenated keys. It takes no unknown key and converts no value."""

    model_config = ConfigDict(
        strict=True, frozen=True, defer_build=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                context = {"key": key, "advice": suggest(key, known, "The keys here are")}
                raise PydanticCustomError("unknown_key", "unknown key", context)
        return values


T = TypeVar("T", bound=Table)


def read_toml(path: Path) -> dict[str, Any]:
    """Raises OSError too."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ProjectError(f"{path} is larger than 1 MiB.", "Check that it is the right file.")
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ProjectError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        # Word processors leave curly quotes and no-break spaces, which look like the right characters.
        found = error.doc[error.pos : error.pos + 1]
        hint = "" if found.isascii() else f" It has a {unicodedata.name(found, 'special character')} there."
        raise ProjectError(f"{path} is not valid TOML: {error}.{hint}", "Correct that line.") from None


def validate(schema: type[T], values: Any, path: Path, within: tuple[str, ...] = ()) -> T:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = [_explain(problem, within) for problem in error.errors()[:_MAX_PROBLEMS]]
        raise ProjectError("\n".join(f"{path}: {problem}" for problem in problems)) from None


def _explain(problem: ErrorDetails, within: tuple[str, ...]) -> str:
    kind, value, context = problem["type"], problem["input"], problem.get("ctx", {})
    parts = [part for part in (*within, *problem["loc"]) if isinstance(part, str) and part != "[key]"]
    key = ".".join(parts)
    if kind == "unknown_key":
        return f"{'.'.join([*parts, context['key']])} is not a known key. {context['advice']}"
    if kind == "missing":
        place = f" under [{'.'.join(parts[:-1])}]" if len(parts) > 1 else ""
        return f"{key} is missing. Add it{place}."
    if kind == "literal_error" and context["expected"][0].isdigit():
        return f"{key} cannot be {_as_toml(value)}. Write {context['expected']}, without quotes."
    if kind == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{key} cannot be {_as_toml(value)}. {suggest(str(value), choices)}"
    if kind in _EXPECTED:
        meant = _meant(kind, value)
        advice = f" Write {_as_toml(meant)}." if meant is not None else ""
        return f"{key} must be {_EXPECTED[kind]}, not {_as_toml(value)}.{advice}"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{key}: {message}" if key else message


def _meant(kind: str, value: Any) -> Any:
    """The value that the author probably had in mind, or None."""
    if kind == "int_type":
        major = str(value).strip().removeprefix("v").partition(".")[0]
        return int(major) if major.isdecimal() and len(major) < 10 else None
    if kind == "list_type" and isinstance(value, str):
        return [value]
    return str(value) if kind == "string_type" and isinstance(value, int | float) else None


def _as_toml(value: Any) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."

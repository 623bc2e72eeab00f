"""A component's typed fields are its parameters. This module finds and validates them."""

import inspect
import unicodedata
from collections.abc import Mapping
from enum import Enum, auto
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic_core import to_json

from oodbench.errors import InputError, ParameterError

STRICT = ConfigDict(
    strict=True,
    extra="forbid",
    allow_inf_nan=False,
    protected_namespaces=(),
)


class Marker(Enum):
    """Kinds of parameter that the harness resolves before a component gets them."""

    IMPORT_PATH = auto()
    SCORERS = auto()


def schema_of(cls: type) -> type[BaseModel]:
    """A model of the class's public annotated fields, inherited ones included."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        found = hints_of(base)
        # A ClassVar such as `name` stays one even where a subclass annotates it again.
        hints |= {n: t for n, t in found.items() if get_origin(hints.get(n)) is not ClassVar}
    as_written = Annotated[list[Any], Marker.SCORERS]
    hints |= {name: as_written for name, hint in hints.items() if Marker.SCORERS in get_args(hint)}
    fields: dict[str, Any] = {
        name: (hint, getattr(cls, name, ...))
        for name, hint in hints.items()
        if get_origin(hint) is not ClassVar and _is_plain_data(hint)
    }
    return create_model(cls.__name__, __config__=STRICT, **fields)


def hints_of(cls: type) -> dict[str, Any]:
    """Its own public annotations. Private ones often name types imported for type checkers."""
    public = {n: t for n, t in inspect.get_annotations(cls).items() if not n.startswith("_")}
    holder = type(cls.__name__, (), {"__annotations__": public, "__module__": cls.__module__})
    return get_type_hints(holder, include_extras=True)


def _is_plain_data(hint: Any) -> bool:
    """A suite cannot give a tensor, so `bank: Tensor` declares fitted state, not a parameter."""
    try:
        TypeAdapter(hint).json_schema()
    except PydanticUserError:
        return False
    return True


def marked(schema: type[BaseModel], marker: Marker) -> list[str]:
    return [name for name, field in schema.model_fields.items() if marker in field.metadata]


def defaults_of(schema: type[BaseModel]) -> dict[str, Any]:
    optional = {n: field for n, field in schema.model_fields.items() if not field.is_required()}
    return {name: field.get_default(call_default_factory=True) for name, field in optional.items()}


def validate(schema: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
    """Every field's value, with defaults filled in. Raises for the first bad one."""
    for key in values:
        if key not in schema.model_fields:
            raise ParameterError(key, InputError.unknown("key", key, schema.model_fields))
    values = defaults_of(schema) | dict(values)
    # Scorers may be objects, which JSON cannot carry, so only their number is validated here.
    lists = [key for key in marked(schema, Marker.SCORERS) if isinstance(values.get(key), list)]
    scorers = {key: values[key] for key in lists}
    values |= {key: ["scorer"] * len(members) for key, members in scorers.items()}
    for key, value in values.items():
        try:
            to_json(value, fallback=_from_numpy)
        except (ValueError, AttributeError):
            raise ParameterError(key, f"should be plain data, got {value!r:.80}") from None
    try:
        # As JSON, a list may stand for a tuple and text for a path, but "5" is still no number.
        return dict(schema.model_validate_json(to_json(values, fallback=_from_numpy))) | scorers
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if fault["type"] == "missing" and len(fault["loc"]) == 1:
            raise ParameterError(key, "is required") from None
        problem = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        problem = problem[:1].lower() + problem[1:]
        match fault["loc"]:
            case (_, int(entry), str(inner), *_) if inner.isidentifier():
                problem = f"entry {entry + 1}: {inner}: {problem}"
        problem += f", got {fault['input']!r:.80}"
        if fault["type"] in ("int_type", "float_type") and isinstance(fault["input"], list):
            problem += f"; for a row for each value, write `grid: {{{key}: [...]}}`"
        raise ParameterError(key, problem) from None


def _from_numpy(value: Any) -> Any:
    """In Python, a parameter often comes from np.arange or the like."""
    return value.tolist()


def is_label(text: object) -> bool:
    """One line of text, with no control character that could steer a terminal."""
    if not isinstance(text, str) or not text.strip():
        return False
    return {"Cc", "Cs", "Zl", "Zp"}.isdisjoint(map(unicodedata.category, text))


def distinct(values: list[Any]) -> list[Any]:
    """A field validator for lists that must not repeat themselves."""
    if len(set(values)) < len(values):
        raise ValueError("should not repeat a value")
    return values

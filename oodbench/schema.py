"""A JSON Schema for suite files, with the parameters of every component that is loaded."""

from typing import Any

from oodbench.components import KINDS
from oodbench.parameters import Marker, marked, schema_of
from oodbench.registry import Registered, Registry
from oodbench.suite import Header
from oodbench.suite_file import COMPONENTS

Schema = dict[str, Any]
LISTED = {"type": "object", "additionalProperties": {"type": "array", "minItems": 1}}
AS = {"as": {"type": "string", "description": "The name of its row"}}
GRID = {"grid": LISTED | {"description": "Values of parameters, with a row for each setting"}}
TUNE = {
    "tune": LISTED | {"description": "Values of parameters, picked from on validation data"},
    "tune_on": {"enum": ["pool", "classes"]},
}
EXTRAS = {"scorers": AS | GRID | TUNE, "shifts": AS}


def suite_schema(registry: Registry) -> Schema:
    definitions: Schema = {}
    for kind in KINDS:
        found = registry.of_kind(kind)
        # Any other name is allowed too, since a suite may load its own plugins.
        name = {"anyOf": [{"enum": [each.cls.name for each in found]}, {"type": "string"}]}
        cases = [_case(each, definitions) for each in found]
        definitions[kind] = {"anyOf": [name, {"type": "object", "properties": {"name": name}}]}
        definitions[kind]["allOf"] = cases
    header = Header.model_json_schema()
    properties, definitions = header["properties"], definitions | header["$defs"]
    properties |= {key: _reference(f"{key}s") for key in COMPONENTS}
    properties |= {key: {"type": "array", "items": _reference(key)} for key in EXTRAS}
    properties["add"] = properties["scorers"] | {"description": "Scorers beside the inherited ones"}
    properties["plugins"] = {"type": "array", "items": {"type": "string"}}
    properties["extends"] = {"type": "string", "description": "A suite file, or a shipped suite"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "oodbench suite",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "$defs": definitions,
    }


def _case(found: Registered, definitions: Schema) -> Schema:
    """What a mapping with this name may hold. Nothing is required, as it may be inherited."""
    prefix, model = f"{found.kind}{len(definitions)}.", schema_of(found.cls)
    own = model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
    definitions |= {prefix + name: each for name, each in own.get("$defs", {}).items()}
    properties = own["properties"]
    properties |= {
        name: {"type": "array", "items": _reference("scorers")}
        for name in marked(model, Marker.SCORERS)
    }
    name = {"name": {"const": found.cls.name, "description": found.summary()["summary"]}}
    return {
        "if": {"type": "object", "properties": name, "required": ["name"]},
        "then": {
            "properties": properties | name | EXTRAS.get(found.kind, GRID),
            "additionalProperties": False,
        },
    }


def _reference(kind: str) -> Schema:
    return {"$ref": f"#/$defs/{kind}"}

"""Requests for JSON of a stated shape, and reading their replies."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from ragtide.errors import Unreadable
from ragtide.language.reasoning import without_reasoning
from ragtide.records import Request, Row, valid_text

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
TEXTS: Schema = {"type": "array", "items": TEXT}
# A reference that comes as a number stays as written: 1.10 is not 1.1.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


@cache
def prompt(name: str) -> dict[str, Any]:
    """Return the contents of `prompts/NAME.toml`."""
    return tomllib.loads((files("ragtide.questions") / "prompts" / f"{name}.toml").read_text("utf-8"))


def record(fields: Mapping[str, Schema]) -> Schema:
    """Return the schema of an object that has just these fields."""
    return {
        "type": "object",
        "properties": dict(fields),
        "required": list(fields),
        "additionalProperties": False,
    }


def json_request(name: str, parts: Iterable[str], schema: Schema) -> Request:
    """Build a request from a prompt's `system` text and the parts of the user's message.

    The message ends with the reply's shape, which is all that guides a server that takes no schema.
    """
    text = "\n\n".join([*parts, f"Reply as {_shape(schema)}."])
    return Request(
        [{"role": "system", "content": prompt(name)["system"]}, {"role": "user", "content": text}], schema
    )


def read_json(reply: str, schema: Schema) -> Row:
    """Return the reply's one object, which may follow reasoning or stand in a code fence."""
    text = without_reasoning(reply)
    with suppress(ValueError, RecursionError):
        return dict(_fitted(_DECODER.decode(text[text.find("{") : text.rfind("}") + 1]), schema))
    raise Unreadable("the reply is not valid JSON of the shape that was asked for.")


def _fitted(value: Any, schema: Schema) -> Any:
    match schema["type"], value:
        case "object", dict() if schema["properties"].keys() <= value.keys():
            return {name: _fitted(value[name], part) for name, part in schema["properties"].items()}
        case "array", list():
            return [_fitted(entry, schema["items"]) for entry in value]
        case "array", str():
            return [_fitted(value, schema["items"])]
        case "boolean", bool():
            return value
        case "string", str():
            return valid_text(value).strip()
        case "string", None:
            return ""
    raise ValueError("the value does not fit the schema")


def _shape(schema: Schema) -> str:
    if schema["type"] == "object":
        fields = (f'"{name}": {_shape(part)}' for name, part in schema["properties"].items())
        return "{" + ", ".join(fields) + "}"
    return {"string": '"..."', "boolean": "true or false", "array": '["..."]'}[schema["type"]]

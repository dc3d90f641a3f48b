"""Reduces JSON schemas and type hints to one form: a line for each field and type, such as `.cycle.end: string`."""

from collections.abc import Mapping
from datetime import datetime
from types import NoneType
from typing import Literal, NotRequired, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

SCALARS = {str: "string", datetime: "string", int: "integer", bool: "boolean", NoneType: "null"}


def schema_lines(schema, document, path=""):
    def lines(inner, step=""):
        return schema_lines(inner, document, path + step)

    if "$ref" in schema:
        return lines(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if parts := schema.get("oneOf") or schema.get("allOf"):
        return set().union(*map(lines, parts))
    if isinstance(schema["type"], list):
        return set().union(*(lines({**schema, "type": name}) for name in schema["type"]))
    if schema["type"] == "array":
        return lines(schema["items"], "[]")
    if schema["type"] != "object":
        return {f"{path}: {schema['type']}"}
    if "properties" in schema:
        return set().union(*(lines(field, f".{name}") for name, field in schema["properties"].items()))
    values = schema.get("additionalProperties")
    return {f"{path}: map", *(lines(values, ".*") if values else ())}


def hint_lines(hint, path="", item=None):
    origin, args = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, TypeVar):
        return hint_lines(item, path)
    if is_typeddict(origin):
        fields = get_type_hints(origin, include_extras=True).items()
        return set().union(*(hint_lines(field, f"{path}.{name}", *args) for name, field in fields))
    if origin is NotRequired:
        # The document calls a field nullable also when it is only ever left out.
        return {f"{path}: null", *hint_lines(args[0], path)}
    if origin is list:
        return hint_lines(args[0], f"{path}[]", item)
    if origin in (dict, Mapping):
        return {f"{path}: map", *hint_lines(args[1], f"{path}.*")}
    if origin is Literal:
        return {f"{path}: {SCALARS[type(value)]}" for value in args}
    if args:
        return set().union(*(hint_lines(part, path) for part in args))
    return {f"{path}: {SCALARS[hint]}"}

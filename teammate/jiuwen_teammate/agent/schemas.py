"""Tools' JSON schemas: shortened for the prompt, and used to repair arguments whose meaning is plain."""

import json
import re
from contextlib import suppress
from typing import Any

from jiuwen_teammate.models.messages import Json

_SYNONYMS = {
    "path": ("filepath", "file", "filename"),
    "content": ("contents", "text"),
    "old": ("oldstring", "oldstr", "oldtext"),
    "new": ("newstring", "newstr", "newtext"),
    "depends_on": ("dependencies", "depends", "deps"),
    "member": ("assignee",),
    "outputs": ("output", "outputfiles"),
    "summary": ("result",),
}


def shorten(schema: Json) -> Json:
    """Inline the definitions, and drop what a model need not read: titles, defaults and the option of null."""
    definitions, recursive = schema.get("$defs", {}), False

    def short(node: Json, inside: tuple[str, ...]) -> Json:
        nonlocal recursive
        node = {key: value for key, value in node.items() if key not in ("title", "$defs")}
        if name := node.pop("$ref", "").rpartition("/")[2]:
            recursive = recursive or name in inside
            defined = {} if recursive else short(definitions[name], (*inside, name))
            return {key: value for key, value in defined.items() if key != "description"} | short(node, inside)
        if ("default" in node and not node["default"] and node["default"] != 0) or node.get("default") is False:
            del node["default"]
            if len(others := [option for option in node.get("anyOf", ()) if option != {"type": "null"}]) == 1:
                del node["anyOf"]
                return short(others[0] | node, inside)
        if node.get("additionalProperties") is False:
            del node["additionalProperties"]
        for key, value in node.items():
            if key == "properties":
                node[key] = {name: short(child, inside) for name, child in value.items()}
            elif key in ("items", "additionalProperties") and isinstance(value, dict):
                node[key] = short(value, inside)
            elif key in ("anyOf", "oneOf", "prefixItems"):
                node[key] = [short(child, inside) for child in value]
        node.pop("discriminator", None)
        return node

    shortened = short(schema, ())
    return schema if recursive else shortened


def coerce_arguments(value: Any, schema: Json) -> Any:
    """Repair a model's slips, such as a list sent as text or a synonym for a parameter's name."""
    kind = schema.get("type")
    if isinstance(value, str) and kind in ("array", "object") and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, strict=False)
    if kind == "array":
        items = value if isinstance(value, list) else [] if value in ("", None) else [value]
        return [coerce_arguments(item, schema.get("items", {})) for item in items]
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if isinstance(value, str) and "enum" in schema and value not in schema["enum"]:
        return next((o for o in schema["enum"] if str(o).casefold() == value.strip(" []").casefold()), value)
    if isinstance(value, dict) and (fields := schema.get("properties")):
        if len(value) == 1 and (key := next(iter(value))) in ("arguments", "parameters", "input") and key not in fields:
            return coerce_arguments(value[key], schema)
        named = {key if key in fields else _matching_field(key, fields, value): item for key, item in value.items()}
        required = schema.get("required", ())
        return {k: coerce_arguments(v, fields.get(k, {})) for k, v in named.items() if v is not None or k in required}
    return value


def _matching_field(key: str, fields: Json, given: Json) -> str:
    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    matches = (name for name in fields if name not in given and bare(key) in (bare(name), *_SYNONYMS.get(name, ())))
    return next(matches, key)

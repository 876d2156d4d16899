"""Mends a tool's schema into what model APIs take. The server still checks the arguments against its own."""

import re
from typing import Any

Schema = dict[str, Any]

_COMBINED = ("allOf", "anyOf", "oneOf")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_VALUES = ("const", "default", "enum", "examples")  # these hold data, which may look like a schema


def mend(schema: Any) -> Schema:
    """A plain object in JSON Schema 2020-12. Raises RecursionError for one that is nested beyond reason."""
    modern = _modern(schema) if isinstance(schema, dict) else {}
    properties, required = _fields(modern, modern, ())
    rest = {key: value for key, value in modern.items() if key not in (*_COMBINED, "$ref", "required")}
    return rest | {"type": "object", "properties": properties} | ({"required": required} if required else {})


def with_plain_names(schema: Schema) -> tuple[Schema, dict[str, str]]:
    """APIs refuse an argument called `$top` or `filter[id]`. Also returns the server's name for each."""
    originals: dict[str, str] = {}
    for name in schema["properties"]:
        plain = re.sub(r"[^a-zA-Z0-9_.-]", "_", name)[:64] or "_"
        if plain != name and (plain in originals or plain in schema["properties"]):
            plain = f"{plain[:56]}_{len(originals)}"
        originals[plain] = name
    renamed = schema | {"properties": {plain: schema["properties"][name] for plain, name in originals.items()}}
    if required := schema.get("required"):
        renamed["required"] = [plain for plain, name in originals.items() if name in required]
    return renamed, originals


def fault_in(schema: Schema) -> str | None:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))  # its patterns are not Python's
    except SchemaError as error:
        return f"its schema is not valid at {error.json_path}: {error.message[:200]}"
    except RecursionError:
        return "its schema is nested too deeply"
    return None


def _modern(node: Any) -> Any:
    """Older drafts' spellings, in that of 2020-12."""
    if isinstance(node, list):
        return [_modern(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema: Schema = {}
    for key, value in node.items():
        if key in _VALUES:
            schema[key] = value
        elif key in _MAPS and isinstance(value, dict):
            schema[key] = {name: _modern(inner) for name, inner in value.items()}
        elif value is not None and key != "$schema" and not (key == "required" and isinstance(value, bool)):
            schema[key] = _modern(value)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = schema.pop("additionalItems", True)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def _fields(node: Any, top: Schema, followed: tuple[str, ...]) -> tuple[Schema, list[str]]:
    """The properties of a schema and of all that it combines, and those that every alternative requires."""
    if not isinstance(node, dict):
        return {}, []
    own = node["properties"] if isinstance(node.get("properties"), dict) else {}
    properties = {name: inner if isinstance(inner, dict) else {} for name, inner in own.items()}
    required = [name for name in _listed(node, "required") if isinstance(name, str)]
    groups = [[part] for part in _listed(node, "allOf")] + [_listed(node, "anyOf"), _listed(node, "oneOf")]
    if isinstance(reference := node.get("$ref"), str) and reference not in followed and len(followed) < 3:
        followed = (*followed, reference)
        groups.append([_follow(reference, top)])
    for alternatives in filter(None, groups):
        found = [_fields(part, top, followed) for part in alternatives]
        for name, inner in (item for fields, _ in found for item in fields.items()):
            if properties.setdefault(name, inner) != inner and name not in own:
                earlier = properties[name]
                properties[name] = {"anyOf": [*(earlier["anyOf"] if list(earlier) == ["anyOf"] else [earlier]), inner]}
        required += [name for name in found[0][1] if all(name in names for _, names in found)]
    return properties, list(dict.fromkeys(required))


def _listed(schema: Schema, key: str) -> list[Any]:
    return schema[key] if isinstance(schema.get(key), list) else []


def _follow(reference: str, top: Schema) -> Any:
    node: Any = top
    for name in reference.removeprefix("#/").split("/"):
        node = node.get(name) if isinstance(node, dict) else None
    return node

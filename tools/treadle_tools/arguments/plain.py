"""The schema of arguments with simple types, as `validation.schema` would give it.

Every tool is described in the first request, and most are never called. This spares start-up their validators.
"""

from collections.abc import Collection, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

NUMBER_TOO = object()  # in `Annotated[str, NUMBER_TOO]`: a number is taken as its text

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def plain_schema(hints: Mapping[str, Any], optional: Collection[str]) -> dict[str, Any] | None:
    """None if any type is not a simple one."""
    properties = {name: _property(hint, name in optional) for name, hint in hints.items()}
    if not all(properties.values()):
        return None
    required = [name for name in hints if name not in optional]
    return {"properties": properties, **({"required": required} if required else {}), "type": "object"}


def _property(hint: Any, is_optional: bool) -> dict[str, Any] | None:
    hint, *extras = get_args(hint) if get_origin(hint) is Annotated else [hint]
    if is_optional and get_origin(hint) in (Union, UnionType) and get_args(hint)[1:] == (NoneType,):
        hint = get_args(hint)[0]
    words = [extra for extra in extras if extra is not NUMBER_TOO]
    if not (schema := _of_type(hint)) or not all(isinstance(word, str) for word in words):
        return None
    return {"description": words[-1], **schema} if words else schema


def _of_type(hint: Any) -> dict[str, Any] | None:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Literal and len(inner) > 1 and all(type(choice) is str for choice in inner):
        return {"enum": list(inner), "type": "string"}
    if origin is list and inner and (items := _of_type(inner[0])):
        return {"items": items, "type": "array"}
    return next(({"type": name} for kind, name in _TYPES.items() if hint is kind), None)

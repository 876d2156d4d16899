"""Pydantic's validator for a tool's arguments, and the schema that it gives."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, NotRequired, cast, get_args, get_origin

from pydantic import Field, TypeAdapter, with_config
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema
from typing_extensions import TypedDict

from treadle_tools.arguments.plain import NUMBER_TOO
from treadle_tools.output import Arguments


def adapter(tool: str, hints: Mapping[str, Any], optional: Collection[str]) -> TypeAdapter[Arguments]:
    fields: dict[str, Any] = {}
    for name, hint in hints.items():
        fields[name] = NotRequired[_described(hint)] if name in optional else _described(hint)
    return TypeAdapter(with_config(extra="forbid")(cast(Any, TypedDict)(tool, fields)))


def schema(adapter: TypeAdapter[Arguments]) -> dict[str, Any]:
    whole = adapter.json_schema(schema_generator=_ShortSchema)
    return {key: value for key, value in whole.items() if key not in ("title", "additionalProperties")}


def _described(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return hint
    base, *extras = get_args(hint)
    return Annotated[base, *map(_for_pydantic, extras)]


def _for_pydantic(extra: Any) -> Any:
    if extra is NUMBER_TOO:
        return Field(coerce_numbers_to_str=True)
    return Field(description=extra) if isinstance(extra, str) else extra


class _ShortSchema(GenerateJsonSchema):
    """Leaves out what costs tokens on every request and tells the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def typed_dict_field_schema(self, schema: core_schema.TypedDictField) -> JsonSchemaValue:
        inner = schema["schema"]
        if inner["type"] == "nullable" and not schema.get("required", True):
            return self.generate_inner(inner["schema"])
        return self.generate_inner(inner)

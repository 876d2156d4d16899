"""Turns a typed function into a tool: its signature gives the schema and the validation."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, NotRequired, cast, get_args, get_origin, get_type_hints, overload

from pydantic import Field, TypeAdapter, ValidationError, with_config
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_json
from typing_extensions import TypedDict

from treadle_tools.context import Context
from treadle_tools.grants import Grant, Grants, Proposal, Risk
from treadle_tools.output import Arguments, Output, ToolError, ToolKind

ToolFunction = Callable[[Arguments, Context], Awaitable[Output]]
ToolAccess = Literal["read", "write", "irreversible"]
ReadsOnly = Callable[[Arguments], bool]


@dataclass(frozen=True)
class Tool:
    """Something that the model can call."""

    name: str
    description: str
    schema: dict[str, Any]
    run: ToolFunction
    kind: ToolKind = "other"
    reads_only: ReadsOnly | None = None  # says whether a call only reads; None if none does
    # For a tool whose every call needs approval: whether these grants allow any call.
    allowed_by: Callable[[Grants], bool] | None = None

    @property
    def declaration(self) -> dict[str, Any]:
        """The tool as a session stores it, and as a provider is given it."""
        return {"name": self.name, "description": self.description, "input_schema": self.schema}


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, access: ToolAccess | None = None, kind: ToolKind = "other", reads_only: ReadsOnly | None = None
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    access: ToolAccess | None = None,
    kind: ToolKind = "other",
    reads_only: ReadsOnly | None = None,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Declare a tool. The docstring describes it, and `Annotated[int, "words"]` describes an argument.

    `access` tells the gate what a call does. With none, handing the tool over is the grant. A function that takes a
    `Context` asks the gate and tracks its changes itself. `kind` tells a front end how to show a call, and
    `reads_only` is for a tool whose arguments decide whether it writes.
    """

    def declare(function: Callable[..., Any]) -> Tool:
        name = function.__name__
        signature = _of_method(function.__func__) if inspect.ismethod(function) else _Signature(function)
        call = partial(signature.call, function)
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
            raise TypeError(f"tool {name}: the API takes names of up to 64 ASCII letters, digits and underscores")
        if signature.context and access not in (None, "read"):
            raise TypeError(f"tool {name}: a function that takes a Context asks the gate itself, so it has no access")
        description = " ".join((inspect.getdoc(function) or name).split())
        if access == "read":
            return Tool(name, description, signature.schema, call, kind, lambda _: True)
        run = call if signature.context else with_approval(name, access, call)
        return Tool(name, description, signature.schema, run, kind, reads_only)

    return declare(function) if function else declare


def with_approval(name: str, risk: Risk | None, run: ToolFunction, *, harmless: bool = False) -> ToolFunction:
    """Put the gate and a checkpoint around code that knows of neither, nor of private copies.

    `harmless` says that it changes nothing, so that it may run for work that could be thrown away.
    """

    async def run_guarded(arguments: Arguments, context: Context) -> Output:
        detail = json.dumps(arguments, indent=2, ensure_ascii=False)
        grant = Grant("tool", name)
        if not harmless and (needed := context.workspace.grants.needed_for(grant)) != grant:
            title = f"Call {name} (it acts outside the private copy)"
            await context.ask(Proposal(name, "irreversible", title, needed, detail, "json"))
        elif risk:
            await context.ask(Proposal(name, risk, f"Call {name}", grant, detail, "json"))
        await context.workspace.find_secrets(thorough=True)
        async with context.workspace.checkpoints.track(opaque=True) as effect:
            output = await run(arguments, context)
        return replace(output, summary=output.summary or effect.summary())

    return run_guarded


def explain(error: ValidationError) -> str:
    """A validation failure as one line, naming each field."""
    problems = error.errors(include_url=False)
    return "; ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in problems[:10])


class _Signature:
    """A function's parameters, as a schema and a validator."""

    def __init__(self, function: Callable[..., Any], skipped: int = 0) -> None:
        self.context: str | None = None
        self.optional: set[str] = set()
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in [*inspect.signature(function).parameters.items()][skipped:]:
            if name not in hints:
                raise TypeError(f"tool {function.__name__}: the parameter {name} needs a type annotation")
            if hints[name] is Context:
                self.context = name
            elif parameter.default is parameter.empty:
                fields[name] = _described(hints[name])
            else:
                fields[name] = NotRequired[_described(hints[name])]
                self.optional.add(name)
        self.names = list(fields)
        shape = cast(Any, TypedDict)(function.__name__, fields)
        self.adapter: TypeAdapter[Arguments] = TypeAdapter(with_config(extra="forbid")(shape))
        schema = self.adapter.json_schema(schema_generator=_ShortSchema)
        self.schema = {key: value for key, value in schema.items() if key not in ("title", "additionalProperties")}

    async def call(self, function: Callable[..., Any], arguments: Arguments, context: Context) -> Output:
        # Small models send null for the arguments that they mean to leave out.
        given = {name: value for name, value in arguments.items() if value is not None or name not in self.optional}
        try:
            values = self.adapter.validate_python(given)
        except ValidationError as error:
            raise ToolError(f"Bad arguments ({explain(error)}). This tool takes: {', '.join(self.names)}.") from None
        if self.context:
            values[self.context] = context
        if inspect.iscoroutinefunction(function):
            value = await function(**values)
        else:
            value = await asyncio.to_thread(function, **values)
        if isinstance(value, Output):
            return value
        return Output(value if isinstance(value, str) else to_json(value, fallback=str).decode())


@lru_cache(maxsize=64)
def _of_method(function: Callable[..., Any]) -> _Signature:
    """The features' tools are methods, which each trial and each attempt declares again."""
    return _Signature(function, skipped=1)


def _described(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return hint
    base, *extras = get_args(hint)
    return Annotated[base, *(Field(description=extra) if isinstance(extra, str) else extra for extra in extras)]


class _ShortSchema(GenerateJsonSchema):
    """Leaves out what costs tokens on every request and tells the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def typed_dict_field_schema(self, schema: core_schema.TypedDictField) -> JsonSchemaValue:
        inner = schema["schema"]
        if inner["type"] == "nullable" and not schema.get("required", True):
            return self.generate_inner(inner["schema"])
        return self.generate_inner(inner)

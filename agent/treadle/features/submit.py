"""A typed answer: the `submit` tool takes the fields of a JSON Schema or a pydantic model, and ends the turn."""

import io
import json
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter, ValidationError

from treadle.config.reading import read_bytes
from treadle.core.hooks import AgentState, Continue, Ending, Hook, TurnState
from treadle.errors import UsageError
from treadle_tools.context import Context
from treadle_tools.frozen import frozen
from treadle_tools.isolated import parse_isolated
from treadle_tools.output import Arguments, Output, ToolError
from treadle_tools.tasks import OutOfTime, interruptible
from treadle_tools.tool import Tool, explain

HOW = "When you have the answer, hand it in by calling `submit`. An answer in prose doesn't count."
NAME = "submit"
PATTERN_SECONDS = 10
_MAX_MISFITS = 10


@frozen
class AnswerSchema:
    """The shape that an answer must have."""

    schema: dict[str, Any]
    parse: Callable[[Any], Awaitable[Any]]  # returns the value, or raises ToolError to say how it misfits

    @classmethod
    def of_type(cls, kind: Any) -> "AnswerSchema":
        adapter = TypeAdapter(kind)

        async def parse(value: Any) -> Any:
            try:
                return adapter.validate_json(json.dumps(value))  # as JSON, so that strict models take dates and enums
            except ValidationError as error:
                raise ToolError(explain(error)) from None

        return cls(adapter.json_schema(), parse)

    @classmethod
    def from_file(cls, path: Path) -> "AnswerSchema":
        from jsonschema import SchemaError, validators
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        try:
            schema = json.loads(read_bytes(path))
            json.dumps(schema, allow_nan=False)
            if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
                raise SchemaError("it must be a JSON object, whose $schema is text")
            validators.validator_for(schema).check_schema(schema)
            resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
            for holder in _references(schema):
                resolver.lookup(holder["$ref"])
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid JSON: {error}") from None
        except SchemaError as error:
            raise UsageError(f"{path} is not a JSON Schema that Treadle can use: {error.message}") from None
        except Unresolvable as error:
            raise UsageError(f"{path} refers to {error.ref}, which is not in the file") from None

        async def parse(value: Any) -> Any:
            if found := await _misfits(schema, value):
                raise ToolError("; ".join(found))
            return value

        return cls(schema, parse)


class Submit(Hook):
    """Accepts an answer only through the `submit` tool. With no schema, it does nothing."""

    def __init__(self, answer: AnswerSchema | None) -> None:
        self._answer = answer
        schema = answer.schema if answer else {"type": "object"}
        # The API wants a plain object at the top of a tool's schema.
        self._wrapped = schema.get("type") != "object" or any(key in schema for key in ("oneOf", "anyOf", "allOf"))
        shown = _wrap(schema) if self._wrapped else schema
        self.tools = [Tool(NAME, "Hand in the final answer. This ends your turn.", shown, self._submit)]

    def offers(self, tool: Tool, wanted: bool) -> bool:
        return self._answer is not None

    async def for_attempt(self, turn: TurnState) -> Hook:
        own = Submit(self._answer)
        await own.before_turn(turn)
        return own

    async def before_turn(self, turn: TurnState) -> None:
        self._turn = turn
        self._submitted = False
        self._reminded = False
        self._explained = False

    async def after_compaction(self, agent: AgentState) -> None:
        self._explain(agent)

    async def before_step(self, turn: TurnState) -> None:
        if not self._explained:  # here, so that it follows the prompt
            self._explained = True
            self._explain(turn.agent)
        if self._submitted:  # and yet the turn goes on, so another hook has refused the answer
            self._submitted = False
            turn.agent.inbox.note("Then submit again.")

    async def before_stop(self, turn: TurnState, ending: Ending) -> Continue | Ending | None:
        if not self._answer or self._submitted or ending.status != "done":
            return None
        if self._reminded:
            return Ending("unverified", "no answer that fits the schema was submitted")
        self._reminded = True
        return Continue(HOW)

    def _explain(self, agent: AgentState) -> None:
        if self._answer:
            agent.inbox.note(HOW)

    async def _submit(self, arguments: Arguments, context: Context) -> Output:
        assert self._answer
        try:
            if self._wrapped and "answer" not in arguments:
                raise ToolError("`answer` is missing")
            value = await self._answer.parse(arguments["answer"] if self._wrapped else arguments)
        except ToolError as misfit:
            raise ToolError(f"That doesn't fit the schema ({misfit}). Mend it and submit again.") from None
        self._submitted = True
        self._turn.proposed = Ending("done", answer=value)
        return Output("Accepted.", summary="accepted")


async def _misfits(schema: dict[str, Any], value: Any) -> list[str]:
    """Python can't interrupt a regular expression, so a schema with any is checked in a process that can be ended."""
    pair = json.dumps([schema, value]).encode()
    if '"pattern' not in json.dumps(schema):
        return validate(io.BytesIO(pair))
    try:
        return await interruptible(lambda check: parse_isolated(validate, pair, check=check), PATTERN_SECONDS)
    except OutOfTime:
        return [f"a text in it found no match with the schema's pattern in {PATTERN_SECONDS} seconds"]


def validate(pair: BinaryIO) -> list[str]:
    """How the value in a `[schema, value]` misfits."""
    from jsonschema import validators
    from referencing import Registry

    schema, value = json.load(pair)
    kind = validators.validator_for(schema)
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)][:_MAX_MISFITS]


def _wrap(schema: dict[str, Any]) -> dict[str, Any]:
    inner = json.loads(json.dumps({key: value for key, value in schema.items() if key not in ("$schema", "$id")}))
    for holder in _references(inner):
        if holder["$ref"] == "#" or holder["$ref"].startswith("#/"):
            holder["$ref"] = f"#/properties/answer{holder['$ref'][1:]}"
    return {"type": "object", "properties": {"answer": inner}, "required": ["answer"]}


def _references(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)

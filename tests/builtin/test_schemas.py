"""A schema made without pydantic is, byte for byte, the one that pydantic makes."""

import json
from typing import Annotated, Any, Literal

import pytest
from pydantic import Field

from treadle_tools.arguments import validation
from treadle_tools.arguments.plain import NUMBER_TOO, plain_schema

SIMPLE = [str, int, float, bool, Literal["b", "a"], list[str], list[list[int]], list[Literal["b", "a"]]]
OTHERS = [
    Any,
    list,
    dict[str, int],
    int | str,
    Literal["a"],
    Literal[1, 2],
    list[int | None],
    Annotated[int, Field(gt=0)],
]


def pydantics(hints, optional):
    return json.dumps(validation.schema(validation.adapter("some", hints, optional)))


@pytest.mark.parametrize("kind", SIMPLE, ids=str)
def test_simple_types_are_described_as_pydantic_does(kind):
    hints = {
        "z": kind,
        "title": Annotated[kind, "Some words"],
        "id": Annotated[str, NUMBER_TOO],
        "maybe": kind | None,
        "described": Annotated[kind | None, "First", "Last"],
    }
    for optional in ({"maybe", "described"}, set(hints)):
        assert json.dumps(plain_schema(hints, optional)) == pydantics(hints, optional)


def test_so_is_a_tool_with_no_arguments():
    assert json.dumps(plain_schema({}, ())) == pydantics({}, ())


@pytest.mark.parametrize("kind", [*OTHERS, str | None], ids=str)
def test_other_types_are_left_to_pydantic(kind):
    assert plain_schema({"plain": str, "other": kind}, ()) is None

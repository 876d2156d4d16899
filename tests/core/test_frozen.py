"""`@frozen` gives a frozen dataclass, whichever way the class is first used."""

import copy
import dataclasses
from dataclasses import FrozenInstanceError, field

import pytest
from pydantic import TypeAdapter

from treadle_tools.frozen import frozen


@pytest.fixture
def point():
    @frozen
    class Point:
        x: int
        y: int = field(default=2, kw_only=True)
        tags: tuple[str, ...] = field(default_factory=tuple)

    return Point


def test_an_instance_compares_hashes_prints_and_cannot_change(point):
    first = point(1)
    assert vars(first) == {"x": 1, "y": 2, "tags": ()}
    assert len({first, point(1), copy.deepcopy(first), dataclasses.replace(first, y=3)}) == 2
    assert repr(first).endswith("Point(x=1, y=2, tags=())")
    with pytest.raises(FrozenInstanceError):
        first.x = 5


def test_the_class_can_be_read_before_it_has_an_instance(point):
    assert point.y == 2 and not hasattr(point, "tags")
    assert [one.name for one in dataclasses.fields(point)] == ["x", "y", "tags"]


def test_pydantic_can_make_the_first_instance(point):
    assert TypeAdapter(point).validate_python({"x": "1"}) == point(1)


def test_a_subclass_can_be_the_first_to_use_it(point):
    class Origin(point):
        def __init__(self):
            super().__init__(0, y=0)

    assert vars(Origin()) == {"x": 0, "y": 0, "tags": ()}

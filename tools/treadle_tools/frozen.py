"""`@frozen` is `@dataclass(frozen=True)`, put off until the class is first used.

Making a dataclass compiles its methods. That was most of the time that importing Treadle took, and a run never uses
many of them.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import Field, dataclass, field
from functools import cache
from types import FunctionType
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

_GENERATED = (
    *("__init__", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__", "__replace__"),
    *("__match_args__", "__dataclass_fields__", "__dataclass_params__"),
)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    body = dict(vars(cls))
    names = [name for name in _GENERATED if name not in body]
    names += [name for name, value in body.items() if isinstance(value, Field)]

    @cache
    def complete() -> type:
        # From a twin, so that another thread never finds the class half made.
        twin: type = type(cls.__name__, cls.__bases__, body | {"__qualname__": cls.__qualname__})
        made = vars(dataclass(frozen=True)(twin))
        for name in names:
            if name in made:
                setattr(cls, name, made[name])
            else:
                with suppress(AttributeError):
                    delattr(cls, name)
        return cls

    for name in names:
        setattr(cls, name, _Pending(name, complete))
    return cls


class _Pending:
    """Holds the place of a generated attribute, and completes the class when it is asked for."""

    def __init__(self, name: str, complete: Callable[[], type]) -> None:
        self._name = name
        self._complete = complete

    def __get__(self, instance: object, owner: type) -> Any:
        value = getattr(self._complete(), self._name)
        return value.__get__(instance, owner) if isinstance(value, FunctionType) else value

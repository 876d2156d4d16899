"""Reads a JSON file that Treadle wrote, as the type that it should be."""

import json
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def read_record(path: Path, shape: type[T]) -> T:
    """Raises ValueError if it is damaged."""
    from pydantic import TypeAdapter

    try:
        value = json.loads(path.read_bytes())  # pydantic's own parser refuses a file name that isn't UTF-8
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return TypeAdapter(shape).validate_python(value)

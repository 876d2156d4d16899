"""Regular expressions that can't backtrack, for patterns that come from the model or from a repository."""

from collections.abc import Callable

from pydantic_core import SchemaError, SchemaValidator, core_schema

Matcher = Callable[[str], bool]


def matcher(pattern: str) -> Matcher:
    """Whether a text holds a match, in time linear in the text. Raises ValueError for a bad pattern.

    pydantic carries Rust's regex engine, the one in ripgrep, so both read a pattern alike.
    """
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except SchemaError as error:
        raise ValueError(str(error).splitlines()[-1].rpartition("rror: ")[2]) from None

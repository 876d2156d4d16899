"""A tool's arguments, from its type hints. `validation` is pydantic's; `plain` describes simple ones without it."""

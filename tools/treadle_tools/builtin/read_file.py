"""The read_file tool."""

from typing import Annotated

from treadle_tools.context import Context
from treadle_tools.files.reading import MAX_LINES, Lines
from treadle_tools.output import Output
from treadle_tools.tool import tool


@tool(access="read", kind="read")
async def read_file(
    context: Context,
    path: str,
    offset: Annotated[int, "First line; negative counts from the end"] = 1,
    limit: int = MAX_LINES,
    line_numbers: bool = False,
) -> Output:
    """Read a text file, image, notebook or PDF. Give just the path unless the file is long."""
    place = await context.files.guard.resolve_for_read(path, "read_file", context.ask)
    # Models send 0 or -1 to mean "from the start" and "no limit".
    lines = Lines(offset or 1, min(limit, MAX_LINES) if limit > 0 else MAX_LINES, line_numbers)
    return await context.files.read(place, lines)

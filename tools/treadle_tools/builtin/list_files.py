"""The list_files tool."""

import os
from typing import Annotated

from treadle_tools.context import Context
from treadle_tools.files.search.browse import Browser
from treadle_tools.files.search.listing import listing
from treadle_tools.output import Output
from treadle_tools.tasks import Deadline, interruptible
from treadle_tools.tool import tool


@tool(access="read", kind="search")
async def list_files(
    context: Context,
    path: str = ".",
    glob: Annotated[str, "Like *.py or src/**/*.{js,ts}"] = "",
) -> Output:
    """List the files under a folder, at any depth."""
    place = await context.files.guard.resolve_for_read(path, "list_files", context.ask)

    def run(check: Deadline) -> Output:
        if os.path.isfile(place.path):
            return Output(f"{place.name} is a file. Use read_file to see what it holds.", summary="1 file")
        with place.explaining("list"):
            return listing(Browser(context.files.guard, place, check), glob)

    return await interruptible(run)

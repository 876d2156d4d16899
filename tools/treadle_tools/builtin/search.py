"""The search tool."""

from typing import Annotated

from treadle_tools.context import Context
from treadle_tools.files.search.browse import Browser
from treadle_tools.files.search.searching import Pattern, Search
from treadle_tools.output import Output, ToolError
from treadle_tools.tasks import Deadline, interruptible
from treadle_tools.text import replace_surrogates
from treadle_tools.tool import tool

MAX_PATTERN = 10_000


@tool(access="read", kind="search")
async def search(
    context: Context,
    pattern: Annotated[str, "Regex, as in ripgrep; (?i) ignores case"],
    path: str = ".",
    glob: Annotated[str, "Like *.py"] = "",
    ignored: Annotated[bool, "Include git-ignored files"] = False,
) -> Output:
    """Find lines in files. Returns path:line:text."""
    pattern = replace_surrogates(pattern)
    if "\n" in pattern or len(pattern) > MAX_PATTERN:
        raise ToolError("A pattern matches within one line. Search for one short line of that text.")
    files = context.files
    if files.guard.locate(path).restriction == "a secret file":
        raise ToolError("That is a secret file, which is never searched. If you need it, read_file asks the user.")
    place = await files.guard.resolve_for_read(path, "search", context.ask)

    def run(check: Deadline) -> Output:
        with place.explaining("search"):
            browser = Browser(files.guard, place, check, ignored)
            return Search(browser, Pattern(pattern, check), glob, files.secrets.redact).run()

    return await interruptible(run)

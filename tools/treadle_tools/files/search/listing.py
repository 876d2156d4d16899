"""Lists a folder within a bounded result. A tree too large for that is summed up folder by folder."""

from collections import Counter
from collections.abc import Iterator

from treadle_tools.disk.linear_regex import Matcher
from treadle_tools.files.search.browse import Browser
from treadle_tools.git.ignore import glob_matcher
from treadle_tools.output import MAX_RESULT, Facts, Output, ToolError
from treadle_tools.text import counted, escape_newlines, listed

MAX_ENTRIES = 300


def listing(browser: Browser, glob: str = "") -> Output:
    wanted = chooser(browser, glob)
    paths = [path for _, _, path in browser.entries() if not glob or (wanted(path) and not path.endswith("/"))]
    rows = paths if glob else _folded(paths)
    lines = list(_within_limits(browser, rows))
    if len(lines) < len(rows):
        lines.append(f"[And {len(rows) - len(lines):,} more. Narrow it with path or glob.]")
    elif rows is not paths:
        lines.append("[Give a folder as path to see inside it, or find files with glob.]")
    if not paths:
        lines.append(f"No files match {escape_newlines(glob)}." if glob else "No files.")
    if browser.ignored and not (glob and paths):
        lines.append(f"[Ignored by git and not listed: {some(browser, browser.ignored)}]")
    if browser.unreadable:
        lines.append(f"[Could not be read: {some(browser, browser.unreadable)}]")
    files = [path for path in paths if not path.endswith("/")]
    facts = Facts(content="\n".join(_within_limits(browser, files)), total=len(files))
    return Output("\n".join(lines), summary=counted(len(files), "file"), facts=facts)


def chooser(browser: Browser, glob: str) -> Matcher:
    """Whether a path fits the glob, which may be written from the folder given or from the workspace."""
    if not glob:
        return lambda _: True
    sign, pattern = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    try:
        return glob_matcher(sign + pattern.removeprefix(f"{browser.start.path}/").removeprefix(browser.shown("")))
    except ValueError as error:
        raise ToolError(f"Bad glob ({escape_newlines(str(error))[:200]}). Write it like *.py or src/**/*.ts.") from None


def some(browser: Browser, paths: list[str]) -> str:
    """Name the first few of these paths, shallowest first."""
    first = sorted(paths, key=lambda path: path.rstrip("/").count("/"))[:8]
    return listed((escape_newlines(browser.shown(path)) for path in first), len(paths))


def _folded(paths: list[str]) -> list[str]:
    """The deepest view that fits, with what lies below it counted."""
    if len(paths) <= MAX_ENTRIES:
        return paths
    rows: Counter[str] = Counter()
    depth = 1
    while len(deeper := _view(paths, depth)) <= MAX_ENTRIES:
        rows = deeper
        depth += 1
    rows = rows or deeper
    return [f"{path} ({counted(count, 'file')})" if path.endswith("/") else path for path, count in rows.items()]


def _view(paths: list[str], depth: int) -> Counter[str]:
    rows: Counter[str] = Counter()
    folder = "/"
    for path in paths:
        if not path.startswith(folder):  # paths come in order, so most lie in the same folder as the one before
            parts = path.split("/", depth)
            folder = path.removesuffix(parts[-1]) if len(parts) > depth else "/"
        rows[path if folder == "/" else folder] += path[-1] != "/"
        if depth > 1 and len(rows) > MAX_ENTRIES:
            break
    return rows


def _within_limits(browser: Browser, rows: list[str]) -> Iterator[str]:
    room = MAX_RESULT
    for row in rows[:MAX_ENTRIES]:
        line = escape_newlines(browser.shown(row))
        if (room := room - len(line.encode()) - 1) < 0:
            return
        yield line

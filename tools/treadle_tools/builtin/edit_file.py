"""The edit_file tool."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from treadle_tools.builtin.revise import revise
from treadle_tools.context import Context
from treadle_tools.disk.encoding import MAX_FILE
from treadle_tools.files import mismatch, notebook
from treadle_tools.files.document import Document
from treadle_tools.output import Output, ToolError
from treadle_tools.text import ascii_punctuation, escape_newlines, replace_surrogates
from treadle_tools.tool import tool

_CELL_END = "\0"


@tool(kind="edit")
async def edit_file(
    context: Context,
    path: str,
    old_string: Annotated[str, "Copied exactly from the file; must occur once unless replace_all"],
    new_string: str,
    replace_all: bool = False,
) -> Output:
    """Replace text in a file."""
    old, new = (replace_surrogates(text).replace("\r\n", "\n") for text in (old_string, new_string))
    if not old:
        raise ToolError("old_string is empty. Give the text to replace, or use write_file to write a whole file.")
    if old == new:
        raise ToolError("old_string and new_string are the same. Put the changed text in new_string.")

    def transform(before: bytes | None) -> bytes:
        if before is None:
            raise ToolError(
                f"{escape_newlines(path)} does not exist. Create it with write_file, or find it with list_files."
            )
        document = Document(before)
        if path.lower().endswith(notebook.SUFFIX) and (text := _in_cells(document.text, old, new, replace_all)):
            return document.encode(text)
        return document.encode(_replaced(document, old, new, replace_all))

    return await revise(context, "edit_file", path, transform, intent=f"Replace:\n{old}\n\nWith:\n{new}")


def _in_cells(text: str, old: str, new: str, replace_all: bool) -> str | None:
    """A notebook's text after an edit of its cells, as read_file shows them. None if the edit is of its JSON."""
    if not (book := notebook.Notebook.parse(text)) or _CELL_END in "".join([old, new, *book.sources]):
        return None
    endings = ["" if source.endswith("\n") else "\n" for source in book.sources]  # which the model was shown
    cells = Document(_CELL_END.join(map(str.__add__, book.sources, endings)).encode())
    if old not in cells.text and old in text:
        return None
    edited = cells.encode(_replaced(cells, old, new, replace_all)).decode().split(_CELL_END)
    return book.with_sources(list(map(str.removesuffix, edited, endings)))


def _replaced(document: Document, old: str, new: str, replace_all: bool) -> str:
    """An exact match wins. Failing that, look-alikes match: curly quotes, special spaces, bytes that aren't UTF-8."""
    text = document.text
    searched, wanted = (text, old) if old in text else (ascii_punctuation(text), ascii_punctuation(old))
    count = searched.count(wanted)
    if not count:
        raise ToolError(f"old_string is not in the file. {mismatch.explain(text, old)}")
    if not replace_all and searched.find(wanted, searched.find(wanted) + 1) >= 0:
        lines = [str(text.count("\n", 0, start) + 1) for start in islice(_starts(searched, wanted, step=1), 10)]
        where = ", ".join(dict.fromkeys(lines)) + (", …" if count > 10 else "")
        raise ToolError(
            f"old_string occurs {max(count, len(lines))} times (lines {where})."
            " Add the lines around it to pick one, or set replace_all to true."
        )
    if count * (len(new) - len(old)) > MAX_FILE:
        raise ToolError(f"That would add over {MAX_FILE >> 20} MB. Make old_string more specific.")
    # What the two strings share at either end stays as the file has it.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    middle = new[head : len(new) - tail]
    document.accept(middle)
    parts = []
    kept = 0
    for start in _starts(searched, wanted, step=len(wanted)):
        parts.append(text[kept : start + head])
        kept = start + len(old) - tail
    return middle.join([*parts, text[kept:]])


def _shared_start(one: str, other: str) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _starts(text: str, wanted: str, step: int) -> Iterator[int]:
    start = text.find(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + step)

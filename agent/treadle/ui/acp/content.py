"""The content of updates. An editor draws text as Markdown, so what was not written as Markdown is quoted."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from acp.schema import (
    ContentToolCallContent,
    FileEditToolCallContent,
    TerminalToolCallContent,
    TextContentBlock,
    ToolCallContentSession,
    ToolCallLocation,
)

from treadle.ui.acp.markdown import inert
from treadle.ui.text.escaping import strip_controls
from treadle_tools.output import Edit

CallContent = list[ContentToolCallContent | FileEditToolCallContent | TerminalToolCallContent | ToolCallContentSession]

_MARKUP = re.compile(r"[\\`*\[<~|]|&(?=#?\w+;)|(?<![^\W_])_|^[#>]", re.M)


def plain(text: str) -> str:
    """Markdown that shows just this text."""
    return _MARKUP.sub(r"\\\g<0>", strip_controls(text).strip()).replace("\n", "  \n")


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    body = text.strip("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def text_content(*markdown: str) -> CallContent:
    return [ContentToolCallContent(content=TextContentBlock(text=inert(text).strip("\n"))) for text in markdown if text]


def absolute(path: str, cwd: Path) -> str:
    return os.path.normpath(cwd / os.path.expanduser(path))


def diff_content(edits: Sequence[Edit], cwd: Path, shown: Callable[[str], str] = str) -> CallContent:
    """One diff for each hunk, so that its size follows the change and not the file."""
    content: CallContent = []
    for edit in edits:
        texts = [edit.old, edit.new]
        if all(text.count("\r\n") == text.count("\n") for text in texts):  # as an editor holds a CRLF file
            texts = [text.replace("\r\n", "\n") for text in texts]
        old, new = map(shown, texts)
        content.append(FileEditToolCallContent(path=absolute(edit.path, cwd), old_text=old or None, new_text=new))
    return content


def edit_locations(edits: Sequence[Edit], cwd: Path) -> list[ToolCallLocation]:
    return [ToolCallLocation(path=absolute(edit.path, cwd), line=edit.line) for edit in edits]

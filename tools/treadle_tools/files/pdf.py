"""The text of a PDF, some pages at a time."""

import re
from collections.abc import Callable
from typing import BinaryIO

from treadle_tools.isolated import parse_isolated
from treadle_tools.output import MAX_RESULT, Output, ToolError
from treadle_tools.text import clip, counted, strip_escapes

SIGNATURE = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,4}%PDF-")  # some servers put a BOM or a line end first

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_NO_TEXT = "[No text; it may be a scan. To see it, make an image of the page with run_shell, as pdftoppm does.]"
_MAX_PAGES = 50  # of one read, so that a book of scans is not gone through for nothing


def read_pages(file: BinaryIO, name: str, first: int, limit: int, check: Callable[[], None]) -> Output:
    """`first` is counted from 1, or if negative from the end. Only the pages that are shown get parsed."""
    text, summary = parse_isolated(extract, file, name, first, limit, check=check)
    return Output(text, summary=summary)


def extract(file: BinaryIO, name: str, first: int, limit: int) -> tuple[str, str]:
    """The pages' text, and a summary."""
    import pypdf  # in pure Python, since this is a stranger's file being parsed outside the sandbox

    parts: list[str] = []
    try:
        pages = pypdf.PdfReader(file).pages
        total = len(pages)
        first = max(total + first + 1, 1) if first < 0 else first
        if first > total:
            raise ToolError(f"{name} has only {counted(total, 'page')}. In a PDF, offset and limit count pages.")
        room = MAX_RESULT
        for number in range(first, min(first + min(limit, _MAX_PAGES), total + 1)):
            text = pages[number - 1].extract_text()
            part = f"[Page {number}]\n{strip_escapes(text).translate(_LIGATURES).strip() or _NO_TEXT}"
            if (room := room - len(part.encode(errors="replace"))) < 0 and parts:
                break
            parts.append(clip(part, MAX_RESULT))
    except (ToolError, MemoryError):
        raise
    except pypdf.errors.FileNotDecryptedError:
        raise ToolError(f"{name} needs a password. Ask the user for a copy without one.") from None
    except Exception as error:  # a damaged file makes it raise almost anything
        raise ToolError(f"{name} can't be read as a PDF ({error}). Examine it with run_shell.") from None
    last = first + len(parts) - 1
    if last < total:
        parts.append(f"[Pages {first} to {last} of {total}. Continue with offset={last + 1}.]")
    return "\n\n".join(parts), f"{last - first + 1} of {counted(total, 'page')}"

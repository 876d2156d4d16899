"""A download as text for the model, and that text in parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from treadle_tools.disk.encoding import is_binary
from treadle_tools.isolated import parse_isolated
from treadle_tools.output import Output, ToolError
from treadle_tools.text import counted, strip_escapes

if TYPE_CHECKING:
    from treadle_tools.web.download import Download

PART = 30_000  # characters

_MAX_MARKDOWN = 10_000_000
_HTML = ("text/html", "application/xhtml+xml")


def as_text(download: Download, check: Callable[[], None]) -> str:
    """HTML becomes Markdown, and other text stays as it is. Blocks."""
    from w3lib.encoding import html_to_unicode  # as a browser decodes: by the BOM, the header or <meta>

    text = html_to_unicode(download.content_type, download.body)[1].replace("\r\n", "\n")
    if is_binary(text[:8000].encode(errors="replace")):
        what = f"{counted(len(download.body), 'byte')} of {download.media_type or 'binary data'}"
        raise ToolError(f"{download.url} is {what}. Download it with run_shell.")
    if download.media_type in _HTML:
        text = parse_isolated(markdown, text.encode(errors="replace"), download.url, check=check)
    return strip_escapes(text)


def markdown(html: BinaryIO, url: str) -> str:
    from html_to_markdown import ConversionOptions, convert

    options = ConversionOptions(
        base_url=url, skip_images=True, extract_metadata=False, compact_tables=True, exclude_selectors=["footer"]
    )
    result = convert(html.read().decode(), options)
    if not (text := result.content or "").strip():
        return "[No text came out of this page. It may need JavaScript, which is not run.]"
    if result.warnings or len(text) > _MAX_MARKDOWN:
        return f"{text[:_MAX_MARKDOWN]}\n[Part of this page could not be converted, and is left out.]"
    return text


def part(text: str, offset: int, saved_as: str) -> Output:
    """The characters from `offset` on, up to a line's end where there is one near."""
    if offset and offset >= len(text):
        raise ToolError(f"The page has only {counted(len(text), 'character')}. Use a smaller offset, or none.")
    end = offset + PART
    if end >= len(text):
        return Output(text[offset:], summary=counted(len(text) - offset, "character"))
    end = text.rfind("\n", end - PART // 10, end) + 1 or end
    note = f"Characters {offset} to {end} of {len(text)}. Continue with offset={end}, or search {saved_as}"
    return Output(f"{text[offset:end]}\n[{note}]", summary=f"{end - offset:,} of {counted(len(text), 'character')}")

"""Turns an open file into a bounded result: some of its lines, cells or pages, or the image that it is."""

import base64
import io
import math
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from treadle_tools.disk.encoding import is_binary, utf8_stream
from treadle_tools.files import notebook, pdf
from treadle_tools.files.seen import Span
from treadle_tools.frozen import frozen
from treadle_tools.output import MAX_RESULT, Image, Output, ToolError
from treadle_tools.tasks import Deadline
from treadle_tools.text import counted

MAX_LINES = 2000  # of one read
MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, which every provider takes
MAX_IMAGE_SIDE = 8000
MAX_PLOTS = 8  # images of a notebook in one read

_BLOCK = 1 << 18
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBPVP8)", re.S
)
_IMAGE_ENDS = {"png": b"IEND", "jpeg": b"\xff\xd9"}


@frozen
class Lines:
    """The part of a text file to read."""

    offset: int = 1  # the first line, counted from 1, or if negative from the end
    limit: int = MAX_LINES
    numbered: bool = False


def read(file: BinaryIO, name: str, lines: Lines, check: Deadline, shown: Callable[[Span], None]) -> Output:
    """`shown` hears which bytes of the file's text the result holds."""
    size = os.fstat(file.fileno()).st_size
    file.seek(0)
    head = file.read(16)
    if _IMAGE.match(head):
        return _image(file, name, size)
    if pdf.SIGNATURE.match(head):
        return pdf.read_pages(file, name, lines.offset, lines.limit, check)
    if name.lower().endswith(notebook.SUFFIX) and size <= notebook.MAX_NOTEBOOK:
        book = notebook.Notebook.parse(utf8_stream(file).read().decode(errors="replace"))
        if book:
            return _cells(book, name, lines, check, shown)
    return _text(utf8_stream(file), name, size, lines, check, shown)


def is_image_or_pdf(data: bytes) -> bool:
    return bool(_IMAGE.match(data) or pdf.SIGNATURE.match(data))


def _cells(book: notebook.Notebook, name: str, lines: Lines, check: Deadline, shown: Callable[[Span], None]) -> Output:
    """A notebook is read by the lines of its text, and the images that stand among those lines come with them."""
    stream = io.BytesIO()
    plots: dict[int, notebook.Plot] = {}  # by their place in the stream
    for part in book.parts:
        if isinstance(part, notebook.Plot):
            plots[stream.tell()] = part
            part = f"[{part.label}]\n"
        stream.write(part.encode(errors="replace"))
    size = stream.tell()
    stream.seek(0)
    spans: list[Span] = []
    output = _text(stream, name, size, lines, check, spans.append)
    shown(spans[0])
    return _with_plots(output, [plot for place, plot in plots.items() if spans[0][0] <= place < spans[0][1]])


def _with_plots(output: Output, plots: list[notebook.Plot]) -> Output:
    images: list[Image] = []
    notes = []
    for plot in plots[:MAX_PLOTS]:
        try:
            data = base64.b64decode(plot.data)
            images += _image(io.BytesIO(data), plot.label, len(data)).images
        except (ToolError, ValueError):
            notes.append(f"\n[{plot.label} is damaged or too large, and is left out.]")
    if len(plots) > MAX_PLOTS:
        notes.append(f"\n[The images from {plots[MAX_PLOTS].label} on are left out. Read from there to see them.]")
    return replace(output, text=output.text + "".join(notes), images=tuple(images))


def _text(
    stream: BinaryIO, name: str, size: int, lines: Lines, check: Deadline, shown: Callable[[Span], None]
) -> Output:
    start = stream.tell()
    head = stream.read(8000)
    if is_binary(head):
        raise ToolError(f"{name} is a binary file of {counted(size, 'byte')}. Examine it with run_shell.")
    if not head:
        return Output("[The file is empty.]", summary="empty", facts={"content": ""})
    stream.seek(start)
    offset = lines.offset
    if offset < 0:
        offset = -_seek_from_end(stream, -offset, check)
        if lines.numbered:
            offset = _line_number(stream, check)
    elif (total := _seek_line(stream, offset, check)) is not None:
        raise ToolError(f"{name} has only {counted(total, 'line')}. Use a smaller offset, or none.")
    first = stream.tell() - start
    output, length = _excerpt(stream, size, replace(lines, offset=offset))
    shown((first, first + length))
    return output


def _excerpt(stream: BinaryIO, size: int, wanted: Lines) -> tuple[Output, float]:
    """The result, and how many bytes it shows: infinity, if it runs to the end."""
    offset = wanted.offset
    data = stream.read(MAX_RESULT + 1)
    lines = io.BytesIO(data).readlines()
    cut = len(data) > MAX_RESULT and len(lines) == 1
    shown = lines[: min(wanted.limit, len(lines) - (len(data) > MAX_RESULT and not cut))]
    length = sum(map(len, shown)) if cut or len(shown) < len(lines) else math.inf
    if wanted.numbered:
        shown = [b"%d\t%b" % numbered for numbered in enumerate(shown, offset)]
    text = b"".join(shown).decode(errors="replace").replace("\r\n", "\n")
    following = offset + len(shown)
    span = f"Lines {offset} to {following - 1}"
    if cut:
        note = f"Line {offset} is cut here; see the rest of it with run_shell."
        note += f" The next line is at offset={following}." if following else ""
    elif len(shown) < len(lines):
        note = f"{span} of a file of {counted(size, 'byte')}. Continue with offset={following}."
    elif offset != 1 or text.isspace():
        note = f"{span}, the end of the file."
    else:
        note = ""
    output = Output(text, summary=counted(len(shown), "line"), facts={"content": text})
    return replace(output, text=text.removesuffix("\n") + f"\n\n[{note}]") if note else output, length


def _line_number(stream: BinaryIO, check: Deadline) -> int:
    """Of the line that the stream is at, where it stays."""
    here = stream.tell()
    stream.seek(0)
    number = 1
    while block := stream.read(min(_BLOCK, here - stream.tell())):
        check()
        number += block.count(b"\n")
    return number


def _seek_line(stream: BinaryIO, line: int, check: Deadline) -> int | None:
    """Move to the start of a line. If there is none such, return how many there are."""
    passed = 0
    block = b"\n"
    while following := stream.read(_BLOCK):
        check()
        block = following
        count = following.count(b"\n")
        if passed + count >= line - 1 and (rest := block.split(b"\n", line - 1 - passed)[-1]):
            stream.seek(-len(rest), os.SEEK_CUR)
            return None
        passed += count
    return passed + (not block.endswith(b"\n"))


def _seek_from_end(stream: BinaryIO, lines: int, check: Deadline) -> int:
    """Move to the start of the last so many lines, and return how many there really are."""
    start = stream.tell()
    end, found = stream.seek(0, os.SEEK_END) - 1, 0  # the last byte starts no line, even if it is a line end
    while end > start:
        check()
        at = stream.seek(max(start, end - _BLOCK))
        block = stream.read(end - at)
        if found + (count := block.count(b"\n")) >= lines:
            stream.seek(at + len(block.rsplit(b"\n", lines - found)[0]) + 1)
            return lines
        end = at
        found += count
    stream.seek(start)
    return found + 1


def _image(file: BinaryIO, name: str, size: int) -> Output:
    """An image that the API would reject must not get into the history."""
    import PIL.Image

    advice = "Make a smaller copy with run_shell and read that."
    if size > MAX_IMAGE_BYTES:
        raise ToolError(f"{name} has {size:,} bytes, and an image may have {MAX_IMAGE_BYTES:,}. {advice}")
    file.seek(0)
    data = file.read(size)
    if not (signature := _IMAGE.match(data)):
        raise ToolError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    kind = str(signature.lastgroup)
    damaged = ToolError(f"{name} starts like a {kind.upper()} image but is damaged. Examine it with run_shell.")
    try:
        width, height = PIL.Image.open(io.BytesIO(data), formats=[kind.upper()]).size
    except PIL.Image.DecompressionBombError:
        raise ToolError(f"{name} has too many pixels. {advice}") from None
    except (OSError, ValueError):
        raise damaged from None
    if _IMAGE_ENDS.get(kind, b"") not in data:
        raise damaged
    if max(width, height) > MAX_IMAGE_SIDE:
        raise ToolError(f"{name} is {width}x{height} pixels, and a side may have {MAX_IMAGE_SIDE}. {advice}")
    image = Image(f"image/{kind}", base64.b64encode(data).decode())
    return Output(f"{name}: {kind.upper()}, {width}x{height}", images=(image,), summary=f"image, {width}x{height}")

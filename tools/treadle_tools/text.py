"""Text as the model sees it (no byte-order mark, LF line ends), and the way from a file's bytes to it."""

import codecs
import io
import re
from typing import BinaryIO

MAX_FILE = 32 << 20  # the largest file that is held whole, which writing and editing need
MAX_RESULT = 50_000  # bytes of one result
MAX_LINES = 2000  # of one read

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
MARKS = tuple(_MARKS)
_LOOK_ALIKES = {"'": "‘’‚‛", '"': "“”„‟", "-": "‐‑‒–—−", " ": "\u00a0\u2002\u2003\u2007\u2009\u202f"}
_SURROGATE = re.compile("[\ud800-\udfff]")


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The mark that the data starts with, and the encoding that it declares."""
    return next(((mark, name) for mark, name in _MARKS.items() if data.startswith(mark)), (b"", "utf-8"))


def as_utf8(data: bytes) -> bytes:
    """UTF-16 is converted, for showing. Any other data is left alone."""
    return data if byte_order_mark(data)[1] == "utf-8" else data.decode("utf-16", "replace").encode()


def utf8_stream(file: BinaryIO) -> BinaryIO:
    """The file from its first character on."""
    file.seek(0)
    mark, encoding = byte_order_mark(file.read(3))
    file.seek(len(mark) if encoding == "utf-8" else 0)
    return file if encoding == "utf-8" else io.BytesIO(as_utf8(file.read(MAX_FILE)))


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]  # git's own test


def replace_surrogates(text: str) -> str:
    """With U+FFFD for each lone surrogate, which an odd file name or byte leaves and nothing can encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def ascii_punctuation(text: str) -> str:
    """With plain quotes, dashes and spaces for typographic ones. Every character keeps its position."""
    for plain, fancy in _LOOK_ALIKES.items():
        for character in fancy:
            text = text.replace(character, plain)
    return replace_surrogates(text)


def escape_newlines(name: str) -> str:
    """A file name that can't pass for several lines of a result."""
    return replace_surrogates(name).replace("\n", "\\n").replace("\r", "\\r")

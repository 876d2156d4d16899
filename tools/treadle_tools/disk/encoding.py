"""From a file's bytes to text as the model sees it: UTF-8, with no byte-order mark."""

import codecs
import io
from typing import BinaryIO

MAX_FILE = 32 << 20  # the largest file that is held whole, which writing and editing need

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
MARKS = tuple(_MARKS)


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

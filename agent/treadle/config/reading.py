"""Reads the files that a person names in settings, with errors that say what to mend."""

from pathlib import Path

from treadle.errors import UsageError

MAX_BYTES = 16 << 20


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is too large: the limit is {MAX_BYTES >> 20} MB")
    return data


def decode(data: bytes, source: object) -> str:
    """Text as a person saved it, less its byte-order mark, CRLF and the space around it."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError as error:
        raise UsageError(f"{source} is not UTF-8 text (byte {error.start})") from None

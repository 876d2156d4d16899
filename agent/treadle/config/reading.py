"""Reads the files that a person names in settings, with errors that say what to mend."""

from pathlib import Path

from treadle.errors import UsageError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None


def decode(data: bytes, source: object) -> str:
    """Text as a person saved it, less its byte-order mark, CRLF and the space around it."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError as error:
        raise UsageError(f"{source} is not UTF-8 text (byte {error.start})") from None

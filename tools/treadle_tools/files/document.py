"""A file's bytes as text that can be changed and put back, with every untouched byte as it was."""

import io

from treadle_tools.disk.diff import changes
from treadle_tools.disk.encoding import byte_order_mark
from treadle_tools.output import ToolError
from treadle_tools.text import replace_surrogates


class Document:
    """`text` has LF line ends and no byte-order mark. A byte that isn't UTF-8 stands in it as a lone surrogate."""

    def __init__(self, data: bytes) -> None:
        self._mark, self._encoding = byte_order_mark(data)
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "surrogatepass"
        try:
            self._raw = data[len(self._mark) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise ToolError("This file is damaged UTF-16. Change it with run_shell.") from None
        self.text = self._raw.replace("\r\n", "\n")

    def accept(self, new_text: str) -> None:
        """Refuse text that can't be added without mixing two encodings in one file."""
        if not new_text.isascii() and self._encoding == "utf-8" and replace_surrogates(self.text) != self.text:
            raise ToolError(
                "This file is not UTF-8, so only ASCII text can be put in it safely. Use edit_file on ASCII text alone,"
                " or run_shell with a program that is told the file's encoding."
            )

    def encode(self, text: str) -> bytes:
        """Lines that stay keep their own line ends, and new ones take their neighbour's."""
        if crlf := len(self._raw) - len(self.text):
            text = text.replace("\n", "\r\n") if crlf == self.text.count("\n") else self._with_mixed_ends(text)
        return self.encode_exactly(text)

    def encode_exactly(self, text: str) -> bytes:
        return self._mark + (text.removeprefix("\ufeff") if self._mark else text).encode(self._encoding, self._errors)

    def _with_mixed_ends(self, text: str) -> str:
        raw = _lines(self._raw)
        old = _lines(self.text)
        new = _lines(text)
        last_ended = len(raw) - 1 - (not raw[-1].endswith("\n"))
        parts = []
        kept = 0
        for start, end, new_start, new_end in changes(old, new):
            parts += raw[kept:start]
            for number, line in enumerate(new[new_start:new_end], start):
                model = raw[max(0, min(number, end - 1, last_ended))]  # the line replaced, or else the one before
                parts.append(line.replace("\n", "\r\n") if model.endswith("\r\n") else line)
            kept = end
        return "".join(parts + raw[kept:])


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()

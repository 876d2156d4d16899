"""Reads the key codes that tell Shift-Enter from Enter: those of kitty's protocol, and of xterm's modifyOtherKeys.

A terminal that is asked for them uses them for other keys too, so each is turned back into its classic code.
"""

import re
from collections.abc import Callable

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress

XTERM_ON, XTERM_OFF = "\x1b[>4;1m", "\x1b[>4;0m"
KITTY_QUERY, KITTY_OFF = "\x1b[?u", "\x1b[<u"
KITTY_ON = "\x1b[>5u"  # distinct codes, with each key's shifted form and its place on a US keyboard

_SHIFT, _ALT, _CTRL, _LOCKS = 1, 2, 4, 64 | 128
_CODE = re.compile(r"(\x1b\[[?\d;:]{0,40}[u~A-HPQS])")
_UNFINISHED = re.compile(r"\x1b(\[[?\d;:]{0,40})?\Z")
_XTERM = re.compile(r"\[27;(\d+);(\d+)~")
_PRESS = re.compile(r"\x1b\[(?P<key>\d+)?(:(?P<shifted>\d*)(:(?P<base>\d+))?)?(;(?P<held>\d*)(:[12])?)?\D")
_NO_CHARACTER = 0xD800  # surrogates, and then the numbers that kitty gives to keys such as the keypad's
_KEYPAD_MOVES = ("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~")
_KEYPAD = dict(enumerate([*"0123456789./*-+\r=,", *(f"\x1b[{end}" for end in _KEYPAD_MOVES)], 57399))
_WITH_CTRL = {" ": "\0", "/": "\x1f", "-": "\x1f", "\x7f": "\b", "\t": "\t", "\x1b": "\x1b"}


class KeyParser(Vt100Parser):
    """prompt_toolkit's parser, behind that translation. `on_kitty` is called if the terminal answers `KITTY_QUERY`."""

    def __init__(self, on_key: Callable[[KeyPress], None], on_kitty: Callable[[], None]) -> None:
        super().__init__(on_key)
        self._on_kitty = on_kitty
        self._unfinished = ""

    def feed(self, data: str) -> None:
        data, self._unfinished = self._unfinished + data, ""
        if unfinished := _UNFINISHED.search(data):
            data, self._unfinished = data[: unfinished.start()], unfinished[0]
        for number, part in enumerate(_CODE.split(data)):
            if number % 2 == 0 or self._in_bracketed_paste:
                super().feed(part)
            elif part.startswith("\x1b[?") and part.endswith("u"):
                self._on_kitty()
            else:
                super().feed(_classic(part))

    def flush(self) -> None:
        unfinished, self._unfinished = self._unfinished, ""
        super().feed(unfinished)
        super().flush()


def _classic(code: str) -> str:
    """A code that has no classic form types nothing, where prompt_toolkit would type its characters."""
    code = _XTERM.sub(r"[\2;\1u", code)  # as kitty would send it
    if not (press := _PRESS.fullmatch(code)):
        return ""
    parts = {name: int(number) for name, number in press.groupdict().items() if number}
    key = parts.get("key", 1)
    held = (parts.get("held", 1) - 1) & ~_LOCKS
    if code[-1] != "u":
        classic = _function_key(key, held, code[-1])
        return classic if classic in ANSI_SEQUENCES else ""
    if held & _CTRL and key > 127:  # Ctrl-C on a keyboard that has no C
        key = parts.get("base", key)
    elif held & _SHIFT:
        key = parts.get("shifted", key)
    return _pressed(_KEYPAD.get(key, "") if key >= _NO_CHARACTER else chr(key), held)


def _function_key(number: int, held: int, end: str) -> str:
    if held:
        return f"\x1b[{number};{held + 1}{end}"
    return f"\x1b[{number}~" if end == "~" else f"\x1b{'O' if end in 'PQS' else '['}{end}"


def _pressed(key: str, held: int) -> str:
    if held & ~(_SHIFT | _ALT | _CTRL):
        return ""
    if key == "\r" and held & (_SHIFT | _CTRL):
        return "\n"
    if key == "\t" and held & _SHIFT:
        return "\x1b[Z"
    if held & _CTRL:
        key = chr(ord(key) & 0x1F) if "@" <= key <= "z" else _WITH_CTRL.get(key, "")
    return f"\x1b{key}" if key and held & _ALT else key

"""Runs the installed command in a pseudo-terminal, and shows what a person would see."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time

import pyte

from support.command import COMMAND

ESC, CTRL_C, CTRL_D, UP, DOWN, SHIFT_TAB = "\x1b", "\x03", "\x04", "\x1b[A", "\x1b[B", "\x1b[Z"

# Makes the terminal the program's own, as a shell would, so that resizing or closing it sends signals.
_TAKE_TERMINAL = "import os, sys; os.close(os.open(os.ttyname(0), os.O_RDWR)); os.execv(sys.argv[1], sys.argv[1:])"
_KEY_MODES = re.compile(rb"\x1b\[[<>][\d;]*[mu]")  # pyte would take them for text styles


class Scrolling(pyte.Screen):
    """Keeps the rows that scroll off the top."""

    def __init__(self, columns, rows):
        self.scrollback = []
        super().__init__(columns, rows)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class Terminal:
    def __init__(self, treadle, *arguments, size=(80, 24), env=(), screen=Scrolling, stdout=None):
        self.raw = bytearray()
        self.screen = screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.master, self._slave = os.openpty()
        self.resize(*size)
        self._modes = termios.tcgetattr(self._slave)
        self.process = subprocess.Popen(
            [sys.executable, "-IS", "-c", _TAKE_TERMINAL, COMMAND, *map(str, arguments)],
            cwd=treadle.workspace,
            env=treadle.env | {"TERM": "xterm-256color"} | dict(env),
            stdin=self._slave,
            stdout=stdout or self._slave,
            stderr=self._slave,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.exit_code()
        finally:
            self.process.kill()
            self.hang_up()
            os.close(self._slave)
        assert b"Traceback" not in self.raw, self.text

    @property
    def visible(self):
        return "\n".join(map(self.screen.row, range(self.screen.lines))).rstrip()

    @property
    def text(self):
        """The scrollback too."""
        return "\n".join([*self.screen.scrollback, self.visible])

    @property
    def restored(self):
        modes = {b"\x1b[?2004h": b"\x1b[?2004l", b"\x1b[>4;1m": b"\x1b[>4;0m", b"\x1b[>5u": b"\x1b[<u"}
        switched_off = all(self.raw.rfind(off) >= self.raw.rfind(on) for on, off in modes.items())
        return termios.tcgetattr(self._slave) == self._modes and switched_off and not self.screen.cursor.hidden

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.master, data[:512]) :]
            self.read(0)

    def paste(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")

    def ready(self):
        """Wait until the harness has loaded."""
        return self.wait_for("% context")

    def send(self, line, expect):
        """Send a line, and wait for words to appear once more than they have."""
        seen = self.text.count(expect)
        self.type(f"{line}\r")
        return self.until(lambda: self.text.count(expect) > seen, expect)

    def answer(self, key):
        self.until(lambda: "\n  n  " in self.visible, "the answers")
        self.type(key)
        return self.until(lambda: "\n  n  " not in self.visible, "the question to go")

    def wait_for(self, words):
        return self.until(lambda: words in self.text, words)

    def until(self, condition, what="a condition", seconds=20):
        deadline = time.monotonic() + seconds
        while not (self._between_frames() and condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what!r}:\n{self.text[-4000:]}"
            self.read(0.01)
        return self

    def idle(self, seconds):
        deadline = time.monotonic() + seconds
        return self.until(lambda: time.monotonic() > deadline)

    def read(self, seconds):
        if self.master is None:
            time.sleep(seconds)
        elif select.select([self.master], [], [], seconds)[0]:
            self.raw += (data := os.read(self.master, 65536))
            self._stream.feed(_KEY_MODES.sub(b"", data))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def exit_code(self):
        self.until(lambda: self.process.poll() is not None, "the program to end")
        while self.master is not None and select.select([self.master], [], [], 0)[0]:
            self.read(0)
        return self.process.returncode

    def _between_frames(self):
        return self.master is None or self.raw.rfind(b"\x1b[?2026l") >= self.raw.rfind(b"\x1b[?2026h")

"""Takes secret values out of text, for wherever a secret file could be copied or can't be hidden."""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.safe_path import read_start
from treadle_tools.grants import Grant, Grants
from treadle_tools.secrets.names import MODEL_KEYS

MARKER = "[secret hidden]"
Replacements = dict[str, str]

_MAX_BYTES = 1 << 18  # of one secret file
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null")
_SECRET_NAME = re.compile(r"(?i)secret|token|pass(word|wd|phrase|$)|[_-]pwd?$|credential|auth($|[_-])|key$|dsn$")
_PLAIN_NAME = re.compile(
    r"(?i)(^|[_.-])(name|user|username|host|hostname|hosts|domain|port|env|environment|mode|level|region|zone|bucket"
    r"|dir|path|file|folder|sock|version|model|project|app|module|type|provider|driver|image|tag|branch|email|locale"
    r"|lang|tz|timezone|timeout|ttl|db|database|schema|prefix|format|title|profile|origins?|tokens|backend)$"
)
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80})["']?[ \t]{0,40}[=:](?!//)[ \t]{0,40}"""
    r"""(?:"((?:[^"\\]|\\.){0,8000}+)"|'([^']{0,8000}+)'|([^\s{\[][^\r\n]*))"""
)
_PASSWORD = re.compile(r"://[^\s/:@]*+:([^\s/@]++)@|\bpassword +([^\s=:]\S*)|^(?:[^:\s]++:){4}(\S+)", re.MULTILINE)
_TOKEN = re.compile(r"[\w+/=-]{24,}", re.ASCII)
_ORDINARY = re.compile(r"[\d.,:]+[a-zA-Z]{0,3}|(~|\.{0,2})/[\w./-]*|\$\{?\w+\}?|[\w+]+://.*|[a-zA-Z]+( [a-zA-Z]+)+")


class Redactor:
    """Replaces secret values with a marker.

    It remembers every value that it has seen, so that moving or emptying a file reveals nothing.
    """

    def __init__(self, grants: Grants) -> None:
        self._grants = grants
        self._stamps: dict[Path, tuple[int, int, int]] = {}
        self._values: dict[Path, Replacements] = {}
        self._revealed: set[str] = set()
        self._ordered: tuple[object, list[tuple[str, str]]] = (None, [])  # with the state that it was worked out from
        self._lock = threading.Lock()

    def learn(self, files: Iterable[Path]) -> None:
        with self._lock:
            for path in files:
                self._learn(path)

    def redact(self, text: str) -> str:
        with self._lock:
            state = (list(self._grants), len(self._revealed))
            if state != self._ordered[0]:
                self._ordered = (state, self._replacements())
            ordered = self._ordered[1]
        for value, replacement in ordered:
            text = text.replace(value, replacement)
        return text

    def reveal(self, path: Path) -> None:
        with self._lock:
            self._learn(path)
            self._revealed.update(self._values.get(path, ()))

    def _replacements(self) -> list[tuple[str, str]]:
        hidden = dict(_in_environment(os.environ))
        shown = set(self._revealed)
        for path, values in self._values.items():
            hidden |= values
            if self._grants.cover(Grant("read", str(path))):
                shown.update(values)
        hidden = {value: replacement for value, replacement in hidden.items() if value not in shown}
        hidden |= {key: MARKER for name in MODEL_KEYS if len(key := os.environ.get(name, "")) >= 8}
        return sorted(hidden.items(), key=lambda pair: -len(pair[0]))  # one value may hold another

    def _learn(self, path: Path) -> None:
        with suppress(OSError):
            status = os.stat(path)
            stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
            if self._stamps.get(path) != stamp:
                real = Path(os.path.realpath(path))
                content = (read_start(real.parent, real.name, _MAX_BYTES) or b"").decode("utf-8-sig", "replace")
                self._values[path] = self._values.get(path, {}) | dict(_in_file(content))
                self._stamps[path] = stamp
                self._ordered = (None, [])


def _in_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in environment.items():
        if _SECRET_NAME.search(name) and not _PLAIN_NAME.search(name):
            yield from _in_setting(name, value, f"{name}={value}")
        if "://" in value:
            yield from _passwords(value)


def _in_file(content: str) -> Iterator[tuple[str, str]]:
    content = re.sub(r"(?m)^#[^=\n]*$", "", content)  # a comment, unless it is a setting that was turned off
    for setting in _SETTING.finditer(content):
        name, double_quoted, single_quoted, bare = setting.groups("")
        written = setting[0].partition(" #")[0].rstrip() if bare else setting[0]
        for line in (double_quoted or single_quoted or bare.partition(" #")[0]).splitlines():
            yield from _in_setting(name, line.strip(), written)
    yield from _passwords(content)
    if re.fullmatch(r"[^\s=:#]{7,}", content.strip()):  # a file that is one password and nothing else
        yield content.strip(), MARKER
    for line in content.splitlines():  # the body of a key, or a token with no name or inside an address
        for token in _TOKEN.findall(line):
            token = token.rstrip("=").rpartition("=")[2]
            if any(len(run) >= 16 and _looks_random(run) for run in re.findall(r"[^\W_]+", token)) or (
                len(token) >= 40 and token == line.strip().rstrip("=")
            ):
                yield token, MARKER


def _in_setting(name: str, value: str, written: str) -> Iterator[tuple[str, str]]:
    if _PLAIN_NAME.search(name) or value.strip("=").lower() in _SWITCHES:
        return
    if not _SECRET_NAME.search(name):
        if _distinctive(value, letters=16) and not _ORDINARY.fullmatch(value):
            yield value, MARKER
    elif not value.startswith(("/", "./", "~/")) or not os.path.lexists(os.path.expanduser(value)):
        yield _hiding(value, written)


def _passwords(text: str) -> Iterator[tuple[str, str]]:
    """In an address, a .netrc or a .pgpass."""
    return (_hiding(found[found.lastindex or 0], found[0]) for found in _PASSWORD.finditer(text))


def _hiding(value: str, written: str) -> tuple[str, str]:
    """A password such as "postgres" is an everyday word too, so it is hidden only where it stands as it was written."""
    if _distinctive(value, letters=12):
        return value, MARKER
    return written, MARKER.join(written.rsplit(value, 1))


def _distinctive(value: str, *, letters: int) -> bool:
    return len(value) >= (letters if value.isalpha() or value.isdigit() else 7)


def _looks_random(run: str) -> bool:
    return not run.isalpha() and not run.isdigit()

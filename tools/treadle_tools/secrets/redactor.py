"""Takes secret values out of text, for wherever a secret file could be copied or can't be hidden."""

import json
import os
import threading
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from treadle_tools.grants import Grant, Grants
from treadle_tools.secrets.names import MODEL_KEYS
from treadle_tools.secrets.public import Committed
from treadle_tools.secrets.values import Found, by_format, in_variable, looks_random

MARKER = "[secret hidden]"

_Forms = dict[str, tuple[str, str]]  # each way that a value may be written: the value, and what replaces that text


class Redactor:
    """Replaces secret values with a marker.

    It remembers every value that it has seen, so that moving or emptying a file reveals nothing.
    """

    def __init__(self, grants: Grants, committed: Committed) -> None:
        self.shared: set[str] = set()  # what the user gave the model, or the agent made itself
        self.variables: Mapping[str, str] = os.environ
        self._grants = grants
        self._committed = committed
        self._forms: dict[Path | None, _Forms] = {}  # by the file that they came from
        self._ordered: tuple[object, _Forms] = (None, {})  # with the state that it was worked out from
        self._lock = threading.Lock()

    def add(self, path: Path | None, secrets: Iterable[Found]) -> None:
        with self._lock:
            self._forms[path] = self._forms.get(path, {}) | _forms(secrets)
            self._ordered = (None, {})

    def hides(self, value: str) -> bool:
        return value in self._current()

    def redact(self, text: str) -> str:
        forms = self._current()
        present = {form: forms[form] for form in forms if form in text}
        if unknown := [found for found in by_format(text) if found.value not in present and self._is_new(found.value)]:
            self.add(None, unknown)
            present = _longest_first(present | _forms(unknown))
        public = self._committed.among({value for value, _ in present.values() if value})
        for form, (value, replacement) in present.items():
            if value not in public:
                text = text.replace(form, replacement)
        return text

    def _is_new(self, value: str) -> bool:
        return value not in self.shared and not any(value in forms for forms in list(self._forms.values()))

    def _current(self) -> _Forms:
        with self._lock:
            state = (list(self._grants), len(self.shared))
            if state != self._ordered[0]:
                self._ordered = (state, self._hidden())
            return self._ordered[1]

    def _hidden(self) -> _Forms:
        hidden = _forms(found for name, value in self.variables.items() for found in in_variable(name, value))
        shown = set(self.shared)
        for path, forms in self._forms.items():
            hidden |= forms
            if path and self._grants.cover(Grant("read", str(path))):
                shown.update(value for value, _ in forms.values())
        hidden = {form: pair for form, pair in hidden.items() if pair[0] not in shown}
        hidden |= {key: ("", MARKER) for name in MODEL_KEYS if len(key := os.environ.get(name, "").strip()) >= 8}
        return _longest_first(hidden)


def _longest_first(forms: _Forms) -> _Forms:
    """A value that contains another must be replaced first."""
    return dict(sorted(forms.items(), key=lambda pair: -len(pair[0])))


def _forms(secrets: Iterable[Found]) -> _Forms:
    forms: _Forms = {}
    for found in secrets:
        value = found.value
        is_long = len(value) >= (12 if value.isalpha() or value.isdigit() else 7)
        if not found.guess and (is_long or looks_random(value)):
            forms |= dict.fromkeys(_spellings(value), (value, MARKER))
        elif found.written:
            # A password such as "postgres" is an everyday word too, so it is hidden only as it was written.
            forms[found.written] = (value, MARKER.join(found.written.rsplit(value, 1)))
    return forms


def _spellings(value: str) -> Iterator[str]:
    """As it is, and as a program may print it: in an address, in JSON, or in a header's base64."""
    raw = value.encode(errors="replace")
    yield from (value, quote(raw, safe=""), unquote(value), json.dumps(value)[1:-1])
    for skipped in range(3) if len(raw) >= 14 else ():
        yield b64encode(raw[skipped:][: (len(raw) - skipped) // 3 * 3]).decode()

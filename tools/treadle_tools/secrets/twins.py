"""Twins: what commands read in place of secret files. Plain settings are real, and each secret is a placeholder."""

import hashlib
import re
import string
from collections.abc import Iterable

from treadle_tools.secrets.values import PREFIX, Found

_LABEL = "placeholder"
_ALPHABETS = (string.digits, "0123456789abcdef", "0123456789ABCDEF", string.ascii_uppercase + "234567")
_TELLING = 12  # characters, from which a placeholder can't be met by chance


class Placeholders:
    """Gives each secret one placeholder of its shape, which says nothing else of it."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    @property
    def telling(self) -> list[str]:
        """Those that can be recognised wherever they turn up."""
        return [placeholder for placeholder in list(self._given.values()) if len(placeholder) >= _TELLING]

    def twin(self, text: str, secrets: Iterable[Found]) -> str:
        pieces = []
        done = 0
        for found in sorted(secrets, key=lambda found: (found.start, -len(found.value))):
            if (end := found.start + len(found.value)) > done:
                pieces += [text[done : found.start], self._for(found.value)[max(0, done - found.start) :]]
                done = end
        return "".join([*pieces, text[done:]])

    def _for(self, value: str) -> str:
        if value not in self._given:
            self._given[value] = _shaped_like(value, len(self._given))
        return self._given[value]


def _shaped_like(value: str, number: int) -> str:
    """With its length and alphabet, its issuer's prefix, and the separators and padding of a long one."""
    prefix = re.match(rf"(?:{PREFIX}|base64:|0x)?(?=.{{12}})|", value)
    head = prefix[0] if prefix else ""
    body = value.removeprefix(head)
    kept = {at for at, letter in enumerate(body) if letter in "-.:=" and len(body) >= 24}
    used = {letter for at, letter in enumerate(body) if at not in kept}
    alphabet = next((alphabet for alphabet in _ALPHABETS if used <= set(alphabet)), None)
    noise = hashlib.shake_128(str(number).encode()).digest(len(body))
    letters = ((alphabet or string.ascii_letters + string.digits) * 26)[:256]
    filling = iter(("" if alphabet or len(body) < 16 else _LABEL) + "".join(letters[byte] for byte in noise))
    return head + "".join(letter if at in kept else next(filling) for at, letter in enumerate(body))

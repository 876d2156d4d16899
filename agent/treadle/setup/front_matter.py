"""Front matter as people write it: YAML where it is valid, and otherwise `key: the rest of the line`."""

import re
import textwrap
from collections.abc import Collection
from typing import Any

_FENCED = re.compile(r"---[ \t]*\n(?:(.*?)\n)??---[ \t]*(?:\n|\Z)(.*)", re.S)
_KEY = re.compile(r"^([\w-]+)[ \t]*:", re.M)
_PLAIN = re.compile(r"[^\s\[{\"'|>#][^\n#]*")  # most values, which then need no YAML parser
# Items of a list on one line. A comma or space in brackets, as in `Bash(git add *)` or `*.{js,ts}`, splits nothing.
_ITEMS = {split: re.compile(rf"(?:\([^()]*\)|\{{[^{{}}]*\}}|[^{split}])+") for split in (",", r",\s")}


class FrontMatter:
    """The keys at the top of a Markdown file, and the `body` below them. Each key is parsed alone, when it is asked
    for, so a slip in one costs no other."""

    def __init__(self, text: str) -> None:
        parts = _FENCED.match(text)
        self.body = parts[2].strip() if parts else text
        pieces = _KEY.split(textwrap.dedent(parts[1] or "")) if parts else []
        self._raw = dict(zip(pieces[1::2], pieces[2::2], strict=True))

    def text(self, key: str) -> str:
        """On one line. Empty if the key is absent."""
        value = self._value(key)
        return " ".join((value if isinstance(value, str) else self._raw[key]).split())

    def flag(self, key: str, default: bool) -> bool:
        return value.lower() in ("true", "yes", "on", "1") if (value := self.text(key)) else default

    def items(self, key: str, *, spaces: bool = False) -> list[str]:
        """A YAML list, or items between commas, or if `spaces` between those too."""
        value = self._value(key)
        if isinstance(value, list):
            return [item for item in value if isinstance(item, str) and item]
        found = _ITEMS[r",\s" if spaces else ","].findall(self.text(key).removeprefix("[").removesuffix("]"))
        return [item for written in found if (item := written.strip(" \"'"))]

    def among(self, keys: Collection[str]) -> list[str]:
        return [key for key in self._raw if key in keys]

    def _value(self, key: str) -> Any:
        raw = self._raw.get(key, "")
        if not raw.strip() or (_PLAIN.fullmatch(raw.strip()) and not raw.lstrip(" \t").startswith("\n")):
            return raw.strip()
        import yaml

        try:
            return yaml.load(f"key: {raw}", yaml.BaseLoader)["key"]  # every scalar as plain text
        except (yaml.YAMLError, RecursionError):
            return raw

"""Which strings the project has committed. Those are no secret, whatever else holds them."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from treadle_tools.git.history import run_git
from treadle_tools.git.index import repository_of

_QUICK_INDEX_BYTES = 1 << 19  # about 5,000 files


class Committed:
    """Searches the last commit from before the session, so that no command makes a secret public by committing it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._started = int(time.time())
        self._commit: str | None = None
        self._answers: dict[str, bool] = {}

    @property
    def is_quick(self) -> bool:
        """Whether a search is over too soon to notice."""
        with suppress(OSError):
            return os.stat((repository_of(self._root) or self._root) / ".git/index").st_size < _QUICK_INDEX_BYTES
        return True

    def among(self, values: Collection[str]) -> set[str]:
        if new := [value for value in values if value not in self._answers]:
            if self._commit is None:
                self._commit = self._git("rev-list", "-1", f"--before=@{self._started} +0000", "HEAD").strip()
            search = ("grep", "-IFoh", "--no-color", "--no-recurse-submodules", "-f", "-", self._commit, "--")
            lines = "\n".join(value for value in new if value and "\n" not in value)
            found = "\n".join({*self._git(*search, given=lines).split("\n")}) if self._commit and lines else ""
            self._answers |= {value: value in found for value in new}
        return {value for value in values if self._answers[value]}

    def _git(self, *arguments: str, given: str = "") -> str:
        """Git's output. It is empty if git fails, so that every value stays secret."""
        if not (top := repository_of(self._root)):
            return ""
        return run_git(self._root, top / ".git", *arguments, given=given.encode(errors="replace")).decode(
            errors="replace"
        )

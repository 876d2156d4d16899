"""One workspace's secrets. The same answers serve the file tools, the sandbox and the checkpoints."""

from collections.abc import Iterable
from pathlib import Path

from treadle_tools.disk.safe_path import read_start
from treadle_tools.git import index
from treadle_tools.git.ignore import Ignores
from treadle_tools.grants import Grants
from treadle_tools.secrets.names import MAX_READ_BYTES, STAND_IN, has_secret_name, looks_secret
from treadle_tools.secrets.patterns import PathPatterns
from treadle_tools.secrets.redactor import Redactor
from treadle_tools.secrets.untracked import read_untracked
from treadle_tools.text import replace_surrogates


class Secrets:
    """Knows which files are secret, and takes their values out of text.

    A file that git tracks is no secret. The first answer about that stands for the life of this object, so that no
    command can unhide a file by staging it.
    """

    def __init__(self, root: Path, grants: Grants, store: Path | None = None) -> None:
        """`store` is the checkpoints' folder, which lists the files that earlier sessions found untracked."""
        self._tracked = {root.resolve() / name: False for name in read_untracked(store)} if store else {}
        self._indexes: dict[Path, dict[str, index.IndexEntry]] = {}
        self._redactor = Redactor(grants)
        self.hidden = PathPatterns()  # the user's own choice of paths that no tool may read
        self.version = 0  # goes up when a twin changes

    def is_secret(self, root: Path, relative: str) -> bool:
        """Whether this is, or once made would be, a secret file."""
        if self.hidden and self.hidden.match(root / relative):
            return True
        if not looks_secret(root, relative):
            return False
        if (path := root / relative) not in self._tracked:
            self._tracked[path] = self._is_tracked(path)
        return not self._tracked[path]

    def twin(self, path: Path, scratch: Path) -> Path | None:
        """The file that commands read in place of this one, if there is more to show than the stand-in."""
        return None

    def learn(self, files: Iterable[Path]) -> None:
        """From now on, redact the values that these files hold."""
        self._redactor.learn(files)

    def reveal(self, path: Path) -> None:
        """The user let the model read this file, so what it holds now is no longer redacted."""
        self._redactor.reveal(path)

    def redact(self, text: str) -> str:
        """Text as the model and the log may have it: with no secret value, and nothing that can't be encoded."""
        return self._redactor.redact(replace_surrogates(text))

    def _is_tracked(self, path: Path) -> bool:
        if (top := index.repository_of(path.parent)) is None:
            return False
        if top not in self._indexes:
            self._indexes[top] = index.staged(top, has_secret_name)
        entry = self._indexes[top].get(str(path.relative_to(top)))
        if not entry or entry.holds(b"") or entry.holds(STAND_IN.encode()):
            return False
        # A tracked file that an ignore rule covers is often a template, since filled in with real values.
        ignored = Ignores.above(path, top) is None
        return not ignored or entry.holds(read_start(path.parent, path.name, MAX_READ_BYTES) or b"")

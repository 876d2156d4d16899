"""One workspace's secrets. The same answers serve the file tools, the sandbox and the checkpoints."""

import os
import threading
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from treadle_tools.disk.safe_path import read_start
from treadle_tools.git import index
from treadle_tools.git.ignore import Ignores
from treadle_tools.grants import Grants
from treadle_tools.secrets import names, values
from treadle_tools.secrets.names import MAX_READ_BYTES, STAND_IN
from treadle_tools.secrets.patterns import PathPatterns
from treadle_tools.secrets.public import Committed
from treadle_tools.secrets.redactor import MARKER, Redactor
from treadle_tools.secrets.twins import Placeholders
from treadle_tools.secrets.untracked import read_untracked
from treadle_tools.secrets.values import Found
from treadle_tools.text import replace_surrogates

MAX_BYTES = 1 << 18  # of one file whose values are learnt
_MAX_FILES = 200  # that are read of one step's changes, or of one folder

_Stamp = tuple[int, int, int] | None


class Secrets:
    """Knows which files are secret, makes their twins, and takes their values out of text.

    A file is no secret while it holds only what git does. The index is read once in the life of this object, so that
    no command can unhide a file by staging it.
    """

    def __init__(self, root: Path, grants: Grants, store: Path | None = None, twins: Path | None = None) -> None:
        """`store` lists the files that earlier sessions found untracked. `twins` is a folder to keep those in."""
        self.hidden = PathPatterns()  # the user's own choice of paths that no tool may read
        self.git_configs: frozenset[Path] = frozenset()  # those that hold a login
        self._grants = grants
        self._untracked = {root.resolve() / name for name in read_untracked(store)} if store else set()
        self._indexes: dict[Path, dict[str, index.IndexEntry]] = {}
        self._committed = Committed(root)
        self._redactor = Redactor(grants, self._committed)
        self._placeholders = Placeholders()
        self._verdicts: dict[Path, tuple[_Stamp, bool]] = {}
        self._learnt: dict[Path, _Stamp] = {}
        self._linked: dict[Path, str] = {}  # files that a secret's name is a link to, with that name
        self._own: dict[Path, _Stamp] = {}  # as the agent left them
        self._twins_folder = twins
        self._twins: dict[Path, Path] = {}
        self._real_lines: dict[str, str] = {}  # of git's configs, by what stands in their twins
        self._lock = threading.RLock()

    @property
    def variables(self) -> Mapping[str, str]:
        """The user's environment, with what their settings add to it."""
        return self._redactor.variables

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Call this before anything is redacted or run."""
        self._redactor.variables = ChainMap(dict(variables), os.environ)

    def is_secret(self, root: Path, relative: str) -> bool:
        """Whether this is, or once made would be, a secret file."""
        if self.hidden and self.hidden.match(root / relative):
            return True
        by_name = names.looks_secret(root, relative) or bool(self._linked and root / relative in self._linked)
        if not by_name and not (root.name and names.may_hold_settings(relative)):
            return False
        path = root / relative
        stamp = _stamp(path)
        if self._own.get(path, False) == stamp:
            return False
        if path not in self._verdicts or self._verdicts[path][0] != stamp:
            self._verdicts[path] = stamp, self._is_private(path) if by_name else self._holds_secret(path, stamp)
        return self._verdicts[path][1]

    def covered(self, root: Path, found: Iterable[Path]) -> tuple[Path, ...]:
        """The files to cover, given those that a look at the workspace found: what links lead to, less the agent's."""
        paths = set()
        for path in found:
            if os.path.islink(path):
                name, path = path.name, Path(os.path.realpath(path))
                self._linked[path] = name
                base = root if path.is_relative_to(root) else Path("/")
                self._verdicts.pop(path, None)
                if not os.path.isfile(path) or not self.is_secret(base, str(path.relative_to(base))):
                    continue
            if path not in self._own or self._own[path] != _stamp(path):
                paths.add(path)
        return tuple(sorted(paths))

    def learn(self, files: Iterable[Path]) -> None:
        """From now on, redact the values that these files hold."""
        with self._lock:
            for path in files:
                if self._learnt.get(path, False) != (stamp := _stamp(path)):
                    self._learnt[path] = stamp
                    self._redactor.add(path, found := self._find(path, _text(path)))
                    if found and _is_git_config(path):
                        self.git_configs |= {path}
                    if path in self._twins:
                        self.twin(path)

    def learn_granted(self) -> None:
        """Redact the values in files under --allow-secret too, since commands can print them."""
        for path in map(Path, filter(os.path.isabs, self._grants.values("secret"))):
            self.learn(islice(filter(Path.is_file, path.rglob("*")), _MAX_FILES) if path.is_dir() else [path])

    def twin(self, path: Path) -> Path | None:
        """The file that commands read in place of this one. None for a key, or anything else that isn't settings."""
        name = self._linked.get(path, path.name)
        if not self._twins_folder or names.is_opaque(f"{path.parent}/{name}") or self.hidden.match(path):
            return None
        with self._lock:
            text = _text(path)
            if not os.path.isfile(path) or "\0" in text or len(text) >= MAX_BYTES // 2:
                return None
            found = self._find(path, text)
            real = {one.value for one in found if self._grants.allow_secret(one.name)}
            real |= self._not_secret(path, found, thorough=self._committed.is_quick)
            twin = self._twins.setdefault(path, self._twins_folder / str(len(self._twins)))
            self._twins_folder.mkdir(exist_ok=True)
            content = os.fsencode(self._placeholders.twin(text, (one for one in found if one.value not in real)))
            if read_start(twin.parent, twin.name, MAX_BYTES) != content:
                twin.write_bytes(content)  # in place, as a running job may have it mounted
                twin.chmod(os.stat(path).st_mode & 0o777 | 0o600)
            self._redactor.shared.update(self._placeholders.telling)
            if path in self.git_configs:
                self._real_lines.update(zip(os.fsdecode(content).split("\n"), text.split("\n"), strict=False))
            return twin

    def has_twin(self, path: Path) -> bool:
        """Whether commands have been shown placeholders in place of what this file holds."""
        return path in self._twins and _text(self._twins[path]) != _text(path)

    def is_granted(self, path: Path) -> bool:
        """Whether commands may read the real file."""
        shown = map(Path, filter(os.path.isabs, [*self._grants.values("read"), *self._grants.values("secret")]))
        return any(map(path.is_relative_to, shown))

    def with_real_lines(self, draft: bytes) -> bytes:
        """A command's edit of the twin of a git config, with the real line for each one that it has left as it was."""
        return os.fsencode("\n".join(self._real_lines.get(line, line) for line in os.fsdecode(draft).split("\n")))

    def has_placeholder(self, text: str) -> bool:
        return any(placeholder in text for placeholder in self._placeholders.telling)

    def review(self, root: Path, changed: Collection[str]) -> list[str]:
        """Take the files that the agent has just written as its own. Returns those that hold a stand-in."""
        stand_ins = []
        for relative in sorted(changed, key=lambda name: not names.has_secret_name(name))[:_MAX_FILES]:
            if (path := root / relative) in self._learnt or os.path.islink(path):
                continue
            text = _text(path)
            marks = [mark for mark in (MARKER, STAND_IN.strip()) if mark in text]
            if self.has_placeholder(text) or set(marks) - self._committed.among(marks):
                stand_ins.append(relative)
            if self.is_secret(root, relative):
                made = {one.value for one in self._find(path, text)}
                if not any(map(self._redactor.hides, made)):
                    self._own[path] = _stamp(path)
                    # An issuer's token can't have been made here: it was copied from somewhere.
                    self._redactor.shared |= made - {one.value for one in values.by_format(text)}
        return stand_ins

    def touch_tracked(self) -> None:
        """Have the user's git look at tracked secret files afresh.

        Where no mount covers one, a command's git has noted its real size and times beside the committed content.
        """
        for path in filter(self._staged, list(self._twins)):
            with suppress(OSError):
                status = os.stat(path)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def reveal(self, path: Path) -> None:
        """The user let the model read this file, so what it holds now is no longer redacted."""
        self._redactor.shared.update(found.value for found in self._find(path, _text(path)))

    def redact(self, text: str) -> str:
        """Text as the model and the log may have it: with no secret value, and nothing that can't be encoded."""
        return self._redactor.redact(replace_surrogates(text))

    def redact_message(self, text: str) -> str:
        """The same for what the user says, who means the model to have any token that no secret file holds."""
        self.share(text)
        return self.redact(text)

    def share(self, text: str) -> None:
        """The model has this text, or wrote it, so a token in it that isn't yet known to be secret never will be."""
        self._redactor.shared |= {one.value for one in values.by_format(text) if not self._redactor.hides(one.value)}

    def _find(self, path: Path, text: str) -> list[Found]:
        name = self._linked.get(path, path.name)
        if _is_git_config(path):
            return list(values.in_git_config(text))
        found = [*values.in_settings(text, strict=names.holds_only_secrets(name))]
        if names.has_secret_name(name):
            known = {one.start for one in found}
            found += (one for one in values.guesses(text) if one.start not in known)
        if names.is_code(name):
            return [one for one in found if one.sure and not values.is_expression(one, text)]
        return found

    def _not_secret(self, path: Path, found: list[Found], *, thorough: bool = True) -> set[str]:
        """The values that the model may have anyway. Unless `thorough`, git isn't asked about the random ones."""
        templates = "".join(map(_text, names.templates_of(path)))
        known = {one.value for one in found if one.value in self._redactor.shared or one.value in templates}
        rest = {one.value for one in found if thorough or not values.looks_random(one.value)} - known
        return known | self._committed.among(rest)

    def _has_private_value(self, path: Path, found: list[Found]) -> bool:
        return bool({one.value for one in found} - self._not_secret(path, found))

    def _is_private(self, path: Path) -> bool:
        """For a file with a secret's name."""
        entry = self._staged(path)
        if not entry or entry.holds(b"") or entry.holds(STAND_IN.encode()) or os.path.islink(path):
            return True
        if entry.holds(read_start(path.parent, path.name, MAX_BYTES) or b""):
            return False
        # A tracked file is often a template, since filled in with real values.
        ignored = Ignores.above(path, index.repository_of(path.parent) or path.parent) is None
        return ignored or self._has_private_value(path, self._find(path, _text(path)))

    def _holds_secret(self, path: Path, stamp: _Stamp) -> bool:
        """For a file with any other name."""
        if not stamp or not 0 < stamp[1] <= MAX_READ_BYTES:
            return False
        text = os.fsdecode(read_start(path.parent, path.name, MAX_READ_BYTES) or b"")
        hinted = names.hints_at_secret(f"{path.parent.name}/{path.name}")
        if not (hinted or values.may_hold_secret(text)):
            return False
        if not (
            found := [
                one for one in self._find(path, text) if one.sure or (hinted and one.named and " " not in one.value)
            ]
        ):
            return False
        entry = self._staged(path)
        return not (entry and entry.holds(os.fsencode(text))) and self._has_private_value(path, found)

    def _staged(self, path: Path) -> index.IndexEntry | None:
        if path in self._untracked or (top := index.repository_of(path.parent)) is None:
            return None
        if top not in self._indexes:
            self._indexes[top] = index.staged(top, names.is_judged)
        return self._indexes[top].get(str(path.relative_to(top)))


def _is_git_config(path: Path) -> bool:
    return path.name == "config" and os.path.exists(path.parent / "HEAD")


def _stamp(path: Path) -> _Stamp:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _text(path: Path) -> str:
    real = Path(os.path.realpath(path))
    return os.fsdecode(read_start(real.parent, real.name, MAX_BYTES) or b"")

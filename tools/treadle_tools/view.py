"""How a private copy stands in for the workspace that it was made from."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from os import fsencode
from pathlib import Path

from treadle_tools.frozen import frozen
from treadle_tools.grants import Grant, Grants

SIDE_EFFECTS = Grant("side-effects")


@frozen
class View:
    """With `at_real_path`, which needs namespaces, commands find the copy at `origin` and heavy trees under overlays.

    Otherwise the copy stays where it is. The origin is then hidden, but for its heavy trees, which can be read.
    """

    origin: Path
    heavy: Sequence[str]  # relative paths
    layers: Sequence[Path]  # where writes to those go: this copy's folder, then those of the copies beneath it
    readable: Sequence[Path] = ()  # more that it needs from outside, such as a linked worktree's objects
    at_real_path: bool = True

    def uppers(self, heavy: str) -> list[Path]:
        """The folders with a heavy tree's changes, newest first."""
        name = sha256(fsencode(heavy)).hexdigest()[:12]
        return [layer / name / "upper" for layer in self.layers]

    def locate(self, root: Path, path: Path) -> Path:
        """Where Treadle finds what a command in the copy at `root` has at this path."""
        top = next((top for top in (root, self.origin) if path.is_relative_to(top)), None)
        if top is None or (top == self.origin and any(path.is_relative_to(layer.parent) for layer in self.layers)):
            return path
        relative = path.relative_to(top)
        for heavy in filter(relative.is_relative_to, self.heavy):
            theirs = self.origin / relative
            written = [upper / relative.relative_to(heavy) for upper in self.uppers(heavy)]
            for own in written if self.at_real_path else [root / relative]:
                if (
                    own.exists()
                    and not (own.is_dir() and theirs.is_dir())
                    and (self.at_real_path or not theirs.exists())
                ):
                    return own
            return theirs
        return root / relative

    def is_shared(self, path: Path) -> bool:
        """For a located path outside the copy: whether it is the user's own, or in a layer."""
        return any(map(path.is_relative_to, (self.origin, *self.layers, *self.readable)))


class IsolatedGrants(Grants):
    """The session's grants, for work that may be thrown away. Nothing could take back what that did elsewhere.

    Until SIDE_EFFECTS is granted, a standing grant to write outside the workspace only lets it read, and no grant lets
    it call a tool that runs outside the sandbox.
    """

    def __init__(self, session: Grants, workspace: Path) -> None:
        self._session = session
        writes = (grant for grant in session if grant.kind == "write")
        self._standing = Grants(grant for grant in writes if not Path(grant.value).is_relative_to(workspace))

    def __iter__(self) -> Iterator[Grant]:
        withheld = set() if self._session.cover(SIDE_EFFECTS) else set(self._standing)
        return (Grant("read", grant.value) if grant in withheld else grant for grant in self._session)

    def needed_for(self, wanted: Grant) -> Grant:
        withheld = wanted.kind == "tool" or (self._standing.cover(wanted) and not self.cover(wanted))
        return SIDE_EFFECTS if withheld and not self.cover(SIDE_EFFECTS) else wanted

    def add(self, grant: Grant) -> None:
        self._session.add(grant)

    def remove(self, grant: Grant) -> None:
        self._session.remove(grant)


class CopyGrants(Grants):
    """The session's grants, with each path in the origin taken to mean the same path in the copy."""

    def __init__(self, grants: Grants, root: Path, view: View, *, for_commands: bool = False) -> None:
        """Commands are granted the shared trees. The file tools are not, so they still ask about a secret there."""
        self.session: Grants = grants.session if isinstance(grants, CopyGrants) else grants
        self._root = root
        self._view = view
        self._for_commands = for_commands
        self._shared = [
            Grant("read", str(path)) for path in (*(view.origin / top for top in view.heavy), *view.readable)
        ]

    def __iter__(self) -> Iterator[Grant]:
        yield from self._shared if self._for_commands else ()
        for grant in self.session:
            if grant.kind in ("read", "write", "secret") and (path := Path(grant.value)).is_relative_to(
                self._view.origin
            ):
                yield Grant(grant.kind, str(self._root / path.relative_to(self._view.origin)))
            else:
                yield grant

    def needed_for(self, wanted: Grant) -> Grant:
        return wanted if self.cover(wanted) and wanted.kind == "write" else self.session.needed_for(wanted)

    def add(self, grant: Grant) -> None:
        self.session.add(grant)

    def remove(self, grant: Grant) -> None:
        self.session.remove(grant)

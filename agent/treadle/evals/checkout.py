"""Lays out the files of a task that names a commit, and later puts that commit's tests in place. All blocking.

Git works here in a repository of our own, which borrows the project's objects. So nothing is written to the project,
and neither its config nor the one that the agent could edit is ever read.
"""

import os
import platform
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from treadle.errors import UsageError
from treadle.evals.git import GitError, git, git_text, names_in
from treadle.features.verify.check_files import CheckFiles, is_named_as_test

_SUBMODULE = "160000"
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}
# Fixed, so that every trial of a task starts from the same commit id.
_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Treadle"), ("EMAIL", "treadle@example.com"), ("DATE", "2000-01-01T00:00:00Z"))
}


class Checkout:
    """A fix commit of a repository. `scratch` is a folder for it that the agent can't see."""

    def __init__(self, repository: Path, commit: str, scratch: Path) -> None:
        self._repository = repository
        self._commit = commit
        self._scratch = scratch
        try:
            objects = repository / git_text(repository, "rev-parse", "--git-path", "objects")
        except GitError as error:
            raise self._lacking(error) from None
        quoted = str(objects).replace("\\", "\\\\").replace('"', '\\"')  # or a colon would split it
        self._env = _NO_CONFIG | _AUTHOR | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}

    def lay_out(self, root: Path, fixed: bool) -> None:
        """The files from before the fix, or after it, in a new repository whose one commit holds just those."""
        tree = f"{self._commit}{'' if fixed else '^'}^{{tree}}"
        self._check_out(root, tree)
        start = self._git(root, "commit-tree", "-m", "Start", tree).decode()
        quickly = ("--window=0", "--compression=1")
        self._git(root, "pack-objects", "-q", "--revs", *quickly, ".git/objects/pack/pack", input=start.encode())
        self._git(root, "update-ref", "HEAD", start.strip())

    def ignore(self, root: Path, folders: Iterable[str]) -> None:
        """Keep these out of `git status`, as an old `.gitignore` may not."""
        (root / ".git/info").mkdir()
        (root / ".git/info/exclude").write_bytes(os.fsencode("".join(f"/{folder}/\n" for folder in folders)))

    def restore_tests(self, root: Path, grader: str, skip: Collection[str]) -> None:
        """Make the tests, and all else that defines the grader's command, the commit's. `skip` is left as it is."""
        fixed = self._scratch / "fixed"
        names, submodules = self._read_tree(fixed, self._commit)
        files = CheckFiles(grader, lambda name: self._blob(self._commit, name) if name in names else None)
        wanted = {name for name in names if is_named_as_test(name) or files.may_matter(name)}
        self._git(fixed, "checkout-index", "-z", "--stdin", input=os.fsencode("\0".join(wanted)))
        changed = set(self.changed())
        for name in set(_files(root, {*skip, *submodules})) - wanted:
            deleted = name in changed and is_named_as_test(name)
            if deleted or (files.may_matter(name) and not files.is_asked_for(name)):
                (root / name).unlink()
        for name in wanted:
            if not is_named_as_test(name) and (content := _read(fixed, name)) is not None:
                # It may hold a part of the fix as well, which must come from the agent and never from the commit.
                if name in changed and (before := self._blob(f"{self._commit}^", name)) is not None:
                    content = files.as_the_user_had_it(name, content, before)
                if (ours := _read(root, name)) is not None:
                    content = files.as_the_user_had_it(name, content, ours)
                elif files.is_asked_for(name):
                    continue
                (fixed / name).write_bytes(content)
            shutil.move(fixed / name, cleared(root, name))

    def changed(self) -> list[str]:
        """The files that the fix touched."""
        pair = f"{self._commit}^", self._commit
        return names_in(git(self._repository, "diff-tree", "-r", "-z", "--name-only", *pair))

    def _check_out(self, root: Path, tree: str) -> None:
        for name, commit in self._read_tree(root, tree, "-u", "--reset")[1].items():
            if (self._repository / name / ".git").exists():
                with suppress(UsageError):  # it stays empty, and the reference shows whether the tests need it
                    Checkout(self._repository / name, commit, self._scratch)._check_out(root / name, commit)
                shutil.rmtree(root / name / ".git", ignore_errors=True)

    def _read_tree(self, root: Path, tree: str, *options: str) -> tuple[set[str], dict[str, str]]:
        """Make a repository whose index holds the tree. Returns its files, and each submodule's commit."""
        root.mkdir(parents=True, exist_ok=True)
        hash = "sha256" if len(self._commit) == 64 else "sha1"
        self._git(root, "init", "-q", "--template=", "--initial-branch=main", f"--object-format={hash}")
        try:
            self._git(root, "read-tree", *options, tree)
        except GitError as error:
            raise self._lacking(error) from None
        files = set()
        submodules: dict[str, str] = {}
        for line in names_in(self._git(root, "ls-files", "-sz")):
            about, _, name = line.partition("\t")
            mode, id, _ = about.split()
            if mode == _SUBMODULE:
                submodules[name] = id
            else:
                files.add(name)
        return files, submodules

    def _blob(self, commit: str, name: str) -> bytes | None:
        with suppress(GitError):
            return git(self._repository, "cat-file", "blob", f"{commit}:{name}")
        return None

    def _lacking(self, error: GitError) -> UsageError:
        place = f"{self._repository} on {platform.node()}"
        return UsageError(f"{place} lacks the commit {self._commit[:12]}, its parent or their files ({error})")

    def _git(self, root: Path, *arguments: str, input: bytes = b"") -> bytes:
        return git(root, *arguments, input=input, env=self._env)


def _files(root: Path, skip: Collection[str], prefix: str = "") -> Iterator[str]:
    """Files and links, less git's own."""
    for entry in list(os.scandir(root / prefix)):
        if entry.name != ".git" and (name := prefix + entry.name) not in skip:
            yield from _files(root, skip, f"{name}/") if entry.is_dir(follow_symlinks=False) else [name]


def _read(root: Path, name: str) -> bytes | None:
    """A plain file's content. No link is followed, since the agent may have aimed one anywhere."""
    path = root / name
    return path.read_bytes() if path.resolve() == path and path.is_relative_to(root) and path.is_file() else None


def cleared(root: Path, name: str) -> Path:
    """Delete whatever is at the path, and make each level above it a real folder. Returns the path."""
    path = root
    for part in Path(name).parent.parts:
        path /= part
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
            path.mkdir()
    path = root / name
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    return path

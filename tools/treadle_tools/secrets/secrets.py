"""Which files hold secrets. One answer serves the file tools and the sandbox."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from treadle_tools.disk.safe_path import read_start
from treadle_tools.git import index
from treadle_tools.git.ignore import Ignores

# What a sandboxed command finds in a secret file, and so what its `git add` records.
STAND_IN = "# Treadle's sandbox hides this file. The user can show it with --allow-read.\n"

_NAMES = frozenset(
    {".envrc", ".netrc", "_netrc", ".pgpass", ".my.cnf", ".pypirc", ".git-credentials", ".htpasswd", ".s3cfg"}
    | {".vault-token", ".dev.vars", ".secrets", ".credentials.json", "credentials", "credentials.json"}
    | {"credentials.toml", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "kubeconfig"}
)
_KEYS = (".key", ".pem", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore")
_ENDINGS = (".env", ".tfvars", ".tfstate", ".tfstate.backup", *_KEYS)
_STARTS = (".env.", ".env-", ".env_", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_CLOUD_KEYS = ("client_secret", "service-account", "service_account", "serviceaccount")  # when they end in .json
_PATHS = ("/.docker/config.json", "/.kube/config", "/gh/hosts.yml")
# These are more often harmless than not, so their content decides.
_TELLTALES = {".pem": b"PRIVATE KEY", ".npmrc": b"_auth", ".yarnrc.yml": b"npmAuth"}
_SUSPECT_ENDINGS = (*_ENDINGS, *_TELLTALES)

_HARMLESS = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)($|[._-])|\.(pub|md|py|ts)$")
_TEST_FOLDERS = frozenset({"test", "tests", "testdata", "fixtures", "__fixtures__"})
_MAX_BYTES = 1 << 16  # read of one file

_untracked: set[Path] = set()


def is_secret(root: Path, relative: str) -> bool:
    """Whether this is, or once made would be, a secret file that the project's repository doesn't share."""
    if not _suspect(relative):
        return False
    *folders, name = relative.lower().split("/")
    if _HARMLESS.search(name) or os.path.isdir(root / relative):  # a virtual environment can be called .env
        return False
    if name.endswith(_KEYS) and not _TEST_FOLDERS.isdisjoint(folders):
        return False  # a test suite needs its throwaway keys, with or without a repository
    for ending, telltale in _TELLTALES.items():
        if name.endswith(ending) and telltale not in (read_start(root, relative, _MAX_BYTES) or b""):
            return False
    return root / relative in _untracked or not _shared(root / relative)


def is_staged(path: Path) -> bool:
    """Whether git's index has this secret file right now."""
    top = index.repository_of(path.parent)
    return top is not None and str(path.relative_to(top)) in index.staged(top, _suspect)


def count_as_untracked(paths: Iterable[Path]) -> None:
    """For files that it was a command, not the user, that put in git's index."""
    _untracked.update(paths)


def _suspect(relative: str) -> bool:
    path = f"/{relative.lower()}"
    name = path.rpartition("/")[2]
    return (
        name in _NAMES
        or name.endswith(_SUSPECT_ENDINGS)
        or name.startswith(_STARTS)
        or (name.startswith(_CLOUD_KEYS) and name.endswith(".json"))
        or path.endswith(_PATHS)
        or "/.ssh/" in path
    )


@cache
def _shared(path: Path) -> bool:
    """The first answer stands, so nothing that a command does to git can change it."""
    top = index.repository_of(path.parent)
    if top is None or not (entry := _first_staged(top).get(str(path.relative_to(top)))):
        return False
    if entry.holds(b"") or entry.holds(STAND_IN.encode()):
        return False
    # A tracked file that an ignore rule covers is often a template, since filled in with real values.
    ignored = Ignores.above(path, top) is None
    return not ignored or entry.holds(read_start(path.parent, path.name, _MAX_BYTES) or b"")


@cache
def _first_staged(top: Path) -> dict[str, index.IndexEntry]:
    return index.staged(top, _suspect)

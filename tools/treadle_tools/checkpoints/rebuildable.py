"""Recognises the folders that a package manager or compiler can make again, which no checkpoint saves."""

import os
import re
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.keys import contents

CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})

SCRATCH = frozenset({".cache", ".vite", ".vite-temp", ".tmp"})  # caches that tools keep in installed trees

# A folder's name is not enough: it must hold one of these, or ("../") stand beside one.
_EVIDENCE = {
    "node_modules": (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "../package.json"),
    "target": ("CACHEDIR.TAG", ".rustc_info.json", "maven-status"),
    ".tox": ("CACHEDIR.TAG", "../tox.ini"),
    ".nox": ("CACHEDIR.TAG", "../noxfile.py"),
    ".next": ("../package.json",),
    ".gradle": ("buildOutputCleanup",),
}
_VENV_NAME = re.compile(r"\.?v?env([-_.\d].*)?")
_VENV_PARTS = frozenset(
    {"pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", "man", ".gitignore", ".lock", "CACHEDIR.TAG"}
)

# When one of these appears, its folder deserves another look.
TELLTALES = frozenset({"pyvenv.cfg", *(name for names in _EVIDENCE.values() for name in names)})


def may_be_rebuildable(name: str) -> bool:
    return name in CACHES or name in _EVIDENCE or _VENV_NAME.fullmatch(name) is not None


def is_installed(path: str) -> bool:
    """Whether a rebuildable tree holds packages, which people do edit, rather than a build's output."""
    name = os.path.basename(path)
    return name == "node_modules" or _VENV_NAME.fullmatch(name) is not None


def is_scratch(inner: str) -> bool:
    """Whether a path in an installed tree is inside a cache that some tool keeps there."""
    *folders, name = inner.split("/")
    return not CACHES.isdisjoint(folders) or not SCRATCH.isdisjoint((*folders, name))


def changed_since(tree: Path, since: int) -> set[str]:
    """The paths in an installed tree that changed after a time, caches aside. A folder stands for what it has lost."""
    with suppress(OSError):
        newer = {inner for inner, status in [("", tree.lstat()), *contents(tree)] if status.st_ctime_ns > since}
        parents = {inner.rpartition("/")[0] for inner in newer if inner}
        return {inner for inner in newer - parents if not is_scratch(f"{inner}/")}
    return set()


def is_rebuildable_folder(path: str) -> bool:
    name = os.path.basename(path)
    if name in _EVIDENCE:
        return any(os.path.lexists(f"{path}/{evidence}") for evidence in _EVIDENCE[name])
    if _VENV_NAME.fullmatch(name):
        return os.path.lexists(f"{path}/pyvenv.cfg") and _VENV_PARTS.issuperset(os.listdir(path))
    return name in CACHES

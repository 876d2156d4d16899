"""Tells the agent's own edits of installed packages from a package manager's work.

A pass that rests on such an edit is lost at the next install, and the edit may have silenced the test runner.
"""

import csv
import json
import re
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from posixpath import dirname, join, normpath

from treadle_tools.copies.versions import FileChange, Version

_NODE_PACKAGE = re.compile(r"(.*/)?node_modules/(@[^/]+/)?[^/]+")
_LOADED_BY_PYTHON = re.compile(r"site-packages/(?!_virtualenv\.|easy-install\.pth).*\.(py|pyc|pth|so|txt)$")


def edited_by_hand(changes: Sequence[FileChange]) -> Iterator[FileChange]:
    """Of all the changes in installed trees, the new and edited files that no install or upgrade explains."""
    records = [change for change in changes if change.path.endswith(".dist-info/RECORD")]
    installed = {path: digest for record in records for path, digest in _listed(record.path, record.after)}
    new_versions = {
        dirname(change.path)
        for change in changes
        if change.path.endswith("/package.json") and _version(change.before) != _version(change.after)
    }
    for change in changes:
        path = change.path
        if change.after is None or "/__pycache__/" in path:
            continue
        if path in installed:
            by_hand = not _has_digest(change.after, installed[path])
        elif package := _NODE_PACKAGE.match(path):
            # A dot-folder is a tool's cache, a link is the package manager's, and a new file is a build's output.
            is_source = path != package[0] and not package[0].rpartition("/")[2].startswith(".")
            by_hand = is_source and change.before is not None and package[0] not in new_versions
        else:
            by_hand = bool(change.before or _LOADED_BY_PYTHON.search(path))
        if by_hand:
            yield change


def _listed(path: str, record: Version | None) -> Iterator[tuple[str, str]]:
    """Each file of a Python package, with its digest if the package's RECORD gives one."""
    with suppress(csv.Error, ValueError):
        for name, digest, _ in csv.reader(record.data.decode().splitlines() if record else ()):
            yield normpath(join(dirname(dirname(path)), name)), digest


def _has_digest(file: Version, digest: str) -> bool:
    if not (file.held and digest.startswith("sha256=")):
        return True  # there is nothing to compare
    return digest == f"sha256={urlsafe_b64encode(sha256(file.data).digest()).decode().rstrip('=')}"


def _version(manifest: Version | None) -> object:
    with suppress(ValueError, AttributeError, RecursionError):
        return json.loads(manifest.data).get("version", "") if manifest else None
    return None

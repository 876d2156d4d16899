"""Turns a policy into the mounts that enforce it, for the back ends that have a mount namespace."""

import os
import re
import stat
from pathlib import Path

from treadle_tools.sandbox.policy import TMP, Policy
from treadle_tools.secrets.names import STAND_IN

# An operation and its arguments, named as bubblewrap's options are: ("ro-bind", source, place), ("tmpfs", place).
Mount = tuple[str, ...]

_COVER = "hidden"  # the file in the scratch folder that stands in for each hidden one
_BOUND_SOCKET = re.compile(rb" (/.*)$", re.M)


def write_cover(scratch: Path) -> None:
    (scratch / _COVER).write_text(STAND_IN)


def cover(policy: Policy) -> Path:
    return policy.scratch / _COVER


def plan(policy: Policy) -> list[Mount]:
    # A folder that has a mount on it can't be renamed, even once a later mount covers that one. Pinning it
    # so, out of sight, leaves the workspace on one mount, within which files can be moved and linked.
    mounts: list[Mount] = [("ro-bind", "/", "/")]
    mounts += [("tmpfs", str(path)) for path in policy.pinned if stat.S_ISDIR(_mode(path))]
    mounts += ([("bind", "/", "/")] if policy.rules[Path("/")] == "write" else []) + [
        ("dev", "/dev"),
        ("proc", "/proc"),
    ]
    fresh = policy.fresh_folders
    emptied = []
    for path, level in policy.mount_points.items():
        place = str(path)
        if path in policy.private:
            mounts.append(("bind" if policy.writes else "ro-bind", str(policy.private[path]), place))
            continue
        source = policy.sources.get(path, path)
        mode = _mode(source)
        if (not mode and path not in fresh) or stat.S_ISLNK(mode) or place == "/":
            continue
        if path == TMP and level == "hidden":
            mounts += _private_tmp(policy)
        elif level == "write" and place.startswith("/dev/"):
            mounts.append(("dev-bind", place, place))
        elif level in ("read", "write"):
            mounts.append(("bind" if level == "write" else "ro-bind", str(source), place))
        elif stat.S_ISDIR(mode) or not mode:
            mounts.append(("tmpfs", place))
            emptied.append(place)
        else:
            mounts.append(("ro-bind", str(policy.twins.get(path, cover(policy))), place))
    for place in emptied:
        mounts += [("symlink", target, path) for path, target in policy.links_under.get(place, ())]
    mounts += [("ro-bind", str(cover(policy)), str(path)) for path in _host_sockets(policy)]
    return mounts + [("remount-ro", place) for place in emptied]


def surroundings(policy: Policy) -> object:
    """What a plan rests on, besides the policy and the files that it names."""
    return _host_sockets(policy), policy.writes or policy.session_files()


def _private_tmp(policy: Policy) -> list[Mount]:
    session = policy.scratch / "tmp"
    if policy.writes:
        return [("bind", str(session), str(TMP))]
    names = [name for name in policy.session_files() if TMP / name not in policy.mount_points]
    return [("tmpfs", str(TMP)), *(("symlink", str(session / name), str(TMP / name)) for name in names)]


def _host_sockets(policy: Policy) -> list[Path]:
    """The sockets in sight on which programs outside listen. A read-only mount does not stop a connection."""
    with open("/proc/net/unix", "rb") as table:
        names = {name for name in _BOUND_SOCKET.findall(table.read()) if not name.startswith((b"/run/", b"/dev/"))}
    paths = {Path(os.path.realpath(os.fsdecode(name))) for name in names}
    in_sight = (path for path in paths if policy.level(path) in ("read", "write") and path not in policy.rules)
    in_sight = (path for path in in_sight if not policy.is_private(path) and policy.real(path) == path)
    return sorted(path for path in in_sight if stat.S_ISSOCK(_mode(path)))


def _mode(path: Path) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0

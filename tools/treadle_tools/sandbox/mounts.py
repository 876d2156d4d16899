"""Turns a policy into the mounts that enforce it, for the back ends that have a mount namespace."""

import os
import re
import stat
from pathlib import Path

from treadle_tools.sandbox.policy import TMP, Policy

# An operation and its arguments, named as bubblewrap's options are: ("ro-bind", source, place), ("tmpfs", place).
Mount = tuple[str, ...]

_BOUND_SOCKET = re.compile(rb" (\d+ /(?!run/|dev/).*)")  # its number, and its path


class Planner:
    """Plans a back end's mounts. A plan is used again until the policy or a file that it names changes."""

    def __init__(self) -> None:
        self._latest: dict[bool, _Plan] = {}  # by whether commands can write

    def plan(self, policy: Policy) -> list[Mount]:
        return self._for(policy).mounts()

    def surroundings(self, policy: Policy) -> object:
        """What a plan rests on, besides the policy and the files that it names."""
        return self._for(policy).host_sockets(), policy.writes or policy.session_files()

    def _for(self, policy: Policy) -> "_Plan":
        if policy.writes not in self._latest or self._latest[policy.writes].policy is not policy:
            self._latest[policy.writes] = _Plan(policy)
        return self._latest[policy.writes]


class _Plan:
    """One policy's mounts, with what they were worked out from."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        sources = (policy.sources.get(path, path) for path in policy.mount_points if path not in policy.private)
        self._named = [*map(str, policy.pinned), *map(str, sources)]
        self._sockets: tuple[list[bytes], list[str]] = ([], [])
        self._mounts: tuple[object, list[Mount]] = (None, [])

    def mounts(self) -> list[Mount]:
        sockets = self.host_sockets()
        found = [*map(_mode, self._named)], sockets, self.policy.writes or self.policy.session_files()
        if found != self._mounts[0]:
            self._mounts = found, _plan(self.policy, sockets)
        return self._mounts[1]

    def host_sockets(self) -> list[str]:
        """The sockets in sight on which programs outside listen. A read-only mount does not stop a connection."""
        with open("/proc/net/unix", "rb", buffering=0) as table:
            bound = _BOUND_SOCKET.findall(table.read())
        if bound != self._sockets[0]:
            self._sockets = bound, _in_sight(self.policy, bound)
        return [path for path in self._sockets[1] if stat.S_ISSOCK(_mode(path))]


def _plan(policy: Policy, sockets: list[str]) -> list[Mount]:
    # A folder that has a mount on it can't be renamed, even once a later mount covers that one. Pinning it
    # so, out of sight, leaves the workspace on one mount, within which files can be moved and linked.
    mounts: list[Mount] = [("ro-bind", "/", "/")]
    mounts += [("tmpfs", str(path)) for path in policy.pinned if stat.S_ISDIR(_mode(path))]
    if policy.rules[Path("/")] == "write":
        mounts.append(("bind", "/", "/"))
    mounts += [("dev", "/dev"), ("proc", "/proc")]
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
        elif level in ("read", "secret") and path in policy.twins:
            mounts.append(("ro-bind", str(policy.twins[path]), place))
        elif level in ("read", "write"):
            mounts.append(("bind" if level == "write" else "ro-bind", str(source), place))
        elif stat.S_ISDIR(mode) or not mode:
            mounts.append(("tmpfs", place))
            emptied.append(place)
        else:
            mounts.append(("ro-bind", str(policy.twins.get(path, policy.cover)), place))
    for place in emptied:
        mounts += [("symlink", target, path) for path, target in policy.links_under.get(place, ())]
    mounts += [("ro-bind", str(policy.cover), path) for path in sockets]
    return mounts + [("remount-ro", place) for place in emptied]


def _private_tmp(policy: Policy) -> list[Mount]:
    session = policy.scratch / "tmp"
    if policy.writes:
        return [("bind", str(session), str(TMP))]
    names = [name for name in policy.session_files() if TMP / name not in policy.mount_points]
    return [("tmpfs", str(TMP)), *(("symlink", str(session / name), str(TMP / name)) for name in names)]


def _in_sight(policy: Policy, sockets: list[bytes]) -> list[str]:
    paths = {Path(os.path.realpath(os.fsdecode(socket.partition(b" ")[2]))) for socket in sockets}
    shown = (path for path in paths if policy.level(path) in ("read", "write") and path not in policy.rules)
    return sorted(str(path) for path in shown if not policy.is_private(path) and policy.real(path) == path)


def _mode(path: Path | str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0

"""Says what the sandbox kept from a command, and which grant would let it through.

Refused writes come from the write log. The kernel doesn't report a refused read, so those are found among the paths in
the command's errors, and checked against the policy. This only explains: it decides nothing.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from treadle_tools.frozen import frozen
from treadle_tools.grants import Grant
from treadle_tools.sandbox import environment
from treadle_tools.sandbox.network.servers import listeners
from treadle_tools.sandbox.outside import editable_sources, project_around
from treadle_tools.sandbox.policy import TMP
from treadle_tools.sandbox.shell import Shell
from treadle_tools.sandbox.writes import WriteLog
from treadle_tools.secrets.names import STAND_IN
from treadle_tools.text import escape_newlines, listed

_REFUSED = (
    r"read-only|permission denied|not permitted|resource busy|\be(rofs|acces|perm|busy)\b|unable to open database"
    r"|could not (write|lock)|readonly database"
)
_MISSING = (
    r"no such|not found|\benoent\b|(not|n't) (exist|find|open|read|load|access|appear|stat)|not a git repo|no module"
    r"|(failed|unable) to (open|read|load|find|access|get)"
)
_NETWORK = (
    r"network is unreachable|(not|n't) resolve|name resolution|name or service not known|connection refused"
    r"|(not|n't|failed to|unable to) connect|\be(notfound|ai_again|connrefused|netunreach)\b|unknownhost|\.sock\b"
)
_LOGIN = r"\b40[13]\b|unauthori[sz]ed|authentication fail|(invalid|incorrect|bad) (api.?key|token|credentials|key)"
_OUTSIDE = 'If it is really needed, run that one command with access "unconfined", which asks the user.'
_MAX_LINES = 40
_MAX_DENIALS = 4


@frozen
class Denial:
    """One thing that the sandbox kept from a command."""

    what: str
    grant: Grant | None = None  # with which it would go through
    advice: str = ""  # where there is no such grant
    is_guess: bool = False

    @property
    def note(self) -> str:
        advice = f"The user can allow it with {self.grant.flag}" if self.grant else self.advice
        return f"{self.what} {advice}".strip()


NEEDS_WRITE = Denial(
    "The sandbox gave this command no writes and no network.", advice='If it needs them, use access "write".'
)


def refusals(shell: Shell) -> list[str]:
    """The connections that the proxy has refused since the last call, which a command may not have mentioned."""
    return [f"The sandbox refused a connection. {refusal}" for refusal in shell.proxy.take_refusals()]


def find(shell: Shell, command: str, output: str, writes: WriteLog, *, failed: bool) -> list[Denial]:
    """For a command that ran in the sandbox. It may be asked again as a job goes on, and names each write once."""
    if not (failed or output or writes.touched):
        return []
    return list(islice(dict.fromkeys(_Run(shell, command, output, writes, failed).denials()), _MAX_DENIALS))


def notes(shell: Shell, command: str, output: str, writes: WriteLog, *, failed: bool) -> list[str]:
    """All that there is to tell, where nobody will be asked for a grant."""
    hosts = refusals(shell)
    found = find(shell, command, output, writes, failed=failed) if shell.confined else []
    return [*hosts, *(denial.note for denial in found if not (hosts and denial.is_guess))]


def complains(output: str) -> bool:
    """Whether a command seems to have failed in part, whatever its exit code."""
    return bool(_lines_with(f"{_REFUSED}|{_MISSING}|{_NETWORK}", output))


class _Run:
    """One command's traces, beside the policy that it ran under."""

    def __init__(self, shell: Shell, command: str, output: str, writes: WriteLog, failed: bool) -> None:
        self._shell = shell
        self._command = command
        self._output = output
        self._writes = writes
        self._failed = failed
        self._policy = writes.policy
        self._private_home = writes.policy.scratch / "home"
        self._lent = [TMP / name for name in writes.in_tmp]

    def denials(self) -> Iterator[Denial]:
        errors = _lines_with(f"{_REFUSED}|{_MISSING}|{_NETWORK}", self._output)
        said = "\n".join(errors)
        refused = [path for path in self._writes.take_refused() if self._matters(path)]
        offline = bool(errors and re.search(_NETWORK, said.lower()))
        stopped = bool(errors and re.search(_REFUSED, said.lower())) and bool(refused or not self._writes.complete)
        if not self._policy.writes and (stopped or (self._failed and (offline or refused))):
            yield NEEDS_WRITE
        found = [*self._refused_writes(refused)] if self._policy.writes else []
        if errors or self._failed:
            found += self._hidden_paths([*errors, *([self._command] if self._failed else [])], refused)
            found += self._hidden_modules(said)
        if self._policy.writes and offline:
            found += self._closed_ports(said)
        if self._failed and "No usable sandbox!" in self._output:
            found.append(Denial("The sandbox here has no room for Chromium's own.", advice="Pass it --no-sandbox."))
        yield from found
        yield from self._secrets()
        if self._policy.writes:
            yield from self._lost_files()
        if self._policy.writes and self._failed and not found:
            yield from self._guesses(offline, stopped and not self._writes.complete)

    def _matters(self, refused: Path) -> bool:
        """Python does without its bytecode, and a write in a folder that isn't there would fail anywhere."""
        folders = (refused.parent, self._theirs(refused).parent)
        return not re.search(r"/__pycache__\b|\.pyc(\.\d+)?$", str(refused)) and any(map(os.path.exists, folders))

    def _refused_writes(self, refused: list[Path]) -> Iterator[Denial]:
        groups: dict[tuple[Grant | None, str], list[str]] = {}
        for path in refused[:_MAX_LINES]:
            if self._policy.level(path) != "write" or path.is_relative_to(self._private_home):  # undo tells of the rest
                groups.setdefault(self._way_to_write(self._theirs(path)), []).append(escape_newlines(str(path)))
        for (grant, advice), paths in groups.items():
            yield Denial(f"The sandbox refused a write to {listed(paths[:3], len(paths))}.", grant, advice)

    def _way_to_write(self, path: Path) -> tuple[Grant | None, str]:
        nearest = next(above for above in (path, *path.parents) if os.path.lexists(above))
        if self._policy.level(self._as_shown(path)) == "secret":
            return None, "It is a secret file: change it with edit_file, which asks the user."
        if nearest == TMP or (path.parent == TMP and not self._shell.private_tmp):
            return None, "Use $TMPDIR, which is the file tools' /tmp."
        if (needed := self._shell.grants.needed_for(Grant("write", str(path)))).kind != "write":
            return needed, ""
        if cache := self._shell.cache_around(path):
            return (Grant("write", str(cache)), "") if cache.is_dir() else (None, _OUTSIDE)
        if not os.access(nearest, os.W_OK):
            return None, "The user's own account can't write there either."
        if not path.is_relative_to(self._shell.root) and nearest.is_file() and not self._is_wide(nearest.parent):
            nearest = nearest.parent  # a file is often saved by way of another beside it
        is_obeyed = not {".git", ".treadle"}.isdisjoint(path.parts) and path.is_relative_to(self._shell.root)
        if is_obeyed or self._is_wide(nearest) or self._shell.never_opens(nearest):
            return None, _OUTSIDE
        return Grant("write", str(nearest if nearest.is_relative_to(self._shell.root) else project_around(nearest))), ""

    def _hidden_paths(self, lines: list[str], refused: list[Path]) -> Iterator[Denial]:
        written = {self._theirs(path) for path in refused}
        for named in dict.fromkeys(path for line in lines for path in _paths_in(line)):
            seen = Path(os.path.normpath(self._policy.root / os.path.expanduser(named)))
            if seen.is_relative_to(TMP) and os.path.lexists(
                own := self._policy.scratch / "tmp" / seen.relative_to(TMP)
            ):
                is_lent = self._shell.has_in_tmp(seen) or any(map(seen.is_relative_to, self._lent))
                if not self._shell.private_tmp and seen != TMP and not is_lent:
                    yield Denial(f"The sandbox here shares /tmp with other programs. That file is {own}.")
                continue
            path = Path(os.path.realpath(self._theirs(seen)))
            if path not in written and os.path.exists(path) and not self._is_wide(path):
                yield from self._hiding(path)

    def _hiding(self, path: Path) -> Iterator[Denial]:
        path = self._as_shown(path)
        has_no_twin = path in self._policy.logins and not self._shell.logs_writes  # on macOS
        level = "secret" if has_no_twin else self._policy.level(path)
        what = f"The sandbox hides {escape_newlines(str(path))}."
        if level == "secret" and re.search(_REFUSED, self._output.lower()):
            yield Denial(what, Grant("secret", str(path)))
        elif level == "secret" and (folder := self._policy.rule_over(path)) != path:  # it is shown as empty
            yield Denial(what, advice=f"The user has closed that folder; {Grant('secret', str(folder)).flag} opens it.")
        elif level != "hidden" or any(path in place.parents for place in self._policy.rules) or self._has_copy(path):
            return
        elif self._shell.never_opens(path) or path.is_socket():
            yield Denial(what, advice=_OUTSIDE)
        elif self._shell.is_credential(path):
            yield Denial(what, Grant("secret", str(path)))
        else:
            yield Denial(what, Grant("read", str(project_around(path))))

    def _hidden_modules(self, said: str) -> Iterator[Denial]:
        for module in {*re.findall(r"No module named '?(\w+)", said)}:
            for source in editable_sources(self._shell.root):
                if source.stem == module or any(source.glob(module)) or any(source.glob(f"{module}.py")):
                    yield from self._hiding(source)

    def _closed_ports(self, said: str) -> Iterator[Denial]:
        named = {*map(int, re.findall(r"(?<![\d.])\d{2,5}\b(?!\.)", f"{said}\n{self._command}"))}
        for port in sorted(named & {port for port, _ in listeners()}):
            if not self._shell.grants.cover(grant := Grant("host", f"127.0.0.1:{port}")):
                yield Denial(f"The sandbox keeps commands from port {port} of the user's machine.", grant)

    def _secrets(self) -> Iterator[Denial]:
        secrets = self._shell.secrets
        files = [self._policy.real(path) for path, level in self._policy.rules.items() if level == "secret"]
        if re.search(r"\bgit\b", self._command):
            files[:0] = secrets.git_configs.intersection(map(self._policy.real, self._policy.twins))
        twins = [path for path in files if secrets.has_twin(path)]
        if twins and self._failed and _lines_with(_LOGIN, self._output):
            name = os.path.relpath(twins[0], self._shell.root)
            what = f"If a real secret is needed: in the sandbox, {name} holds placeholders."
            yield Denial(what, Grant("secret", str(twins[0])))
        elif files and (secrets.has_placeholder(self._output) or STAND_IN.strip() in self._output):
            yield Denial("The sandbox shows placeholders for secrets.", advice="The user has the real values.")
        for name in environment.kept_back(self._shell.secrets.variables, self._shell.passed) if self._failed else ():
            if re.search(rf"\b{re.escape(name)}\b", f"{self._output}\n{self._command}"):
                yield Denial(f"The sandbox keeps the variable {name} from commands.", Grant("secret", name))

    def _lost_files(self) -> Iterator[Denial]:
        """Warn of a file saved in the private home, which the model may take for the user's."""
        if self._writes.touched:
            home = next((place for place, to in self._policy.private.items() if to == self._private_home), None)
            made = self._writes.names_in(home or self._private_home)
            if made := [name for name in made if name[0] != "." and name != "go" and self._is_own(name)]:
                what = f"~/{escape_newlines(made[0])} is in the sandbox's own home, not the user's."
                yield Denial(what, advice="It will be lost when the session ends.")

    def _is_own(self, name: str) -> bool:
        return os.path.lexists(self._private_home / name) and not os.path.lexists(Path.home() / name)

    def _guesses(self, offline: bool, stopped: bool) -> Iterator[Denial]:
        if offline:
            yield Denial(
                "This may be the sandbox: commands reach this session's servers, and other hosts through $HTTPS_PROXY, "
                "but no service or socket of the user's machine, such as Docker (see --allow-host).",
                advice=_OUTSIDE,
                is_guess=True,
            )
        elif stopped:
            what = "This may be the sandbox: commands write only in the workspace, $TMPDIR and a home of their own."
            yield Denial(what, advice=_OUTSIDE, is_guess=True)

    def _theirs(self, path: Path) -> Path:
        """The user's own file that a command means by this path."""
        if path.is_relative_to(self._private_home):
            return Path.home().resolve() / path.relative_to(self._private_home)
        return self._policy.real(path)

    def _as_shown(self, path: Path) -> Path:
        """The policy has a private copy's files at the workspace's path."""
        root = self._shell.root
        return self._policy.root / path.relative_to(root) if path.is_relative_to(root) else path

    def _has_copy(self, path: Path) -> bool:
        home = Path.home().resolve()
        return path.is_relative_to(home) and os.path.exists(self._private_home / path.relative_to(home))

    def _is_wide(self, path: Path) -> bool:
        return path == TMP or Path.home().resolve().is_relative_to(path)


def _lines_with(pattern: str, output: str) -> list[str]:
    """The first and last few. The search is in lower case, which is much faster than ignoring case."""
    if not output or not re.search(pattern, output.lower()):
        return []
    lines = [line[:1000] for line in output.splitlines() if re.search(pattern, line.lower())]
    return lines if len(lines) <= _MAX_LINES else [*lines[: _MAX_LINES // 2], *lines[-_MAX_LINES // 2 :]]


def _paths_in(line: str) -> Iterable[str]:
    """All that could be one: what is quoted, what stands between colons, and each word."""
    quoted = re.findall(r"""['"`‘]([^'"`‘’\n]+)['"`’]""", line)
    words = [word.rstrip(".") if word.strip("./") else word for word in re.split(r"""[\s'"`‘’:;,=()<>|&]+""", line)]
    return [text for text in (*quoted, *line.split(": "), *words)[:200] if 0 < len(text) < 500 and "\0" not in text]

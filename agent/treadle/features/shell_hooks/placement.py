"""Whether one of the user's own hooks must run in the sandbox after all, since the agent could have changed it.

This goes by the command's text, so it can't see what a script of the user's goes on to run.
"""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()`'"])+""")
_INTERPRETERS = re.compile(r"\.|source|(ba|z|da)?sh|python[\d.]*|node|ruby|perl|php|awk")
# These run whatever the project's own files tell them to.
_RUNNERS = frozenset(
    """npm npx pnpm pnpx yarn bun bunx deno make just task rake bundle cargo go gradle mvn dotnet mix composer uv poetry
    pipenv hatch tox nox pytest mypy pylint pre-commit eslint prettier tsc jest vitest direnv""".split()  # noqa: SIM905
)


def could_be_changed(command: str, folder: Path, writable: Sequence[Path]) -> bool:
    """Whether the command, started in `folder`, names a program that lies in one of the `writable` folders."""
    after_interpreter = False
    for word in _words(command, folder):
        name = word.rpartition("/")[2]
        if name in _RUNNERS or (after_interpreter and word == "-m"):
            return True
        if word.startswith("-") and "=" not in word:
            continue
        word = word.rpartition("=")[2]
        path = str(folder / os.path.expanduser(word)) if "/" in word or after_interpreter else shutil.which(word)
        if path and (os.path.isfile(path) or word.startswith("./")):
            spellings = (os.path.abspath(path), os.path.realpath(path))
            if any(Path(spelling).is_relative_to(top) for spelling in spellings for top in writable):
                return True
        after_interpreter = bool(_INTERPRETERS.fullmatch(name))
    return False


def _words(command: str, folder: Path, depth: int = 0) -> list[str]:
    """Unquoted, with the usual names for the project's folder filled in. A quoted command gives its words too."""
    command = re.sub(r"\$\((pwd|git rev-parse --show-toplevel)\)", "$PWD", command)
    words = []
    for written in _WORD.findall(command):
        word = re.sub(r"""['"\\]""", "", written)
        filled = re.sub(
            r"\$\{(CLAUDE_PROJECT_DIR|PWD)[^}]*\}|\$(CLAUDE_PROJECT_DIR|PWD)\b", lambda _: str(folder), word
        )
        words.append(os.path.expandvars(filled))
        if depth < 2 and re.search(r"[\s;&|(`]", word):
            words += _words(word, folder, depth + 1)
    return words

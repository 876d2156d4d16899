"""Reads git's config files, and knows which settings can't make git run a program."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from treadle_tools.git import lfs

MAX_CONFIG_BYTES = 4 * 2**20

Setting = tuple[str, str]  # ("remote.origin.url", "https://example.com/x")

_TOKEN = re.compile(
    r"""[ \t\n]+ | [#;][^\n]*
    | \[ (?P<section>[A-Za-z0-9.-]+) (?: [ \t]+ "(?P<sub>(?:[^"\\\n]|\\.)*)" )? \]
    | (?P<name>[A-Za-z][A-Za-z0-9-]*) [ \t]*
      (?: = (?: [ \t] | \\\n | "(?:\\\n)*" )*+  # git skips spaces for as long as the value is empty
          (?P<value>(?: [^"\\\n#;] | \\[\n"\\ntb] | "(?:[^"\\\n]|\\[\n"\\ntb])*" )*+) (?=[\n#;]) | (?=\n) )
    """,
    re.VERBOSE,
)
_ESCAPES = {"\\\n": "", "\\n": "\n", "\\t": "\t", "\\b": "\b", '\\"': '"', "\\\\": "\\", '"': ""}

# Git has dozens of settings that name a program and gains more, so this lists the ones that don't.
_HARMLESS = r"""(?x)
    core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol
        |safecrlf|sparsecheckout|sparsecheckoutcone|quotepath|longpaths|untrackedcache|abbrev|whitespace|compression
        |sharedrepository|commentchar|preloadindex|trustctime)
    | (user|author|committer)\.(name|email|useconfigonly)
    | extensions\.(objectformat|refstorage|worktreeconfig|partialclone|relativeworktrees|preciousobjects)
    | branch\.(autosetup(merge|rebase)|sort|.+\.(remote|pushremote|merge|rebase|description|[a-z-]*merge-base))
    | remote\.(pushdefault|.+\.(url|pushurl|fetch|push|tagopt|mirror|prune|promisor|partialclonefilter|gh-resolved))
    | submodule\.(active|recurse|.+\.(url|active|branch|ignore|shallow|update|fetchrecursesubmodules))
    | (advice|color|feature|index|pack|rerere|status)\..+
    | (commit|tag)\.gpgsign | init\.defaultbranch | pull\.(rebase|ff) | push\.(default|autosetupremote|followtags)
    | fetch\.prune | merge\.(ff|conflictstyle) | rebase\.(autostash|autosquash|updaterefs) | diff\.(renames|algorithm)
    | gc\.(auto|autodetach) | maintenance\.auto | receive\.deny[a-z]+
    | lfs\.(repositoryformatversion|url|pushurl|fetch(in|ex)clude|(.+\.)?(access|locksverify))
    | remote\..+\.lfs(push)?url
    """
# A submodule's "!command", an option in place of an address, or a "helper::address".
_RUNS = re.compile(r"\s*[!-]|[\w+.-]+::")


def parse_settings(text: str) -> list[Setting]:
    """Raises ValueError for anything unusual, since git might read it differently."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    if "\0" in text or "\r" in text:
        raise ValueError("a control character in a git config")
    settings = []
    section = ""
    position = 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)) or (token["name"] and not section):
            raise ValueError("not a git config")
        position = token.end()
        if token["section"]:
            section = token["section"].lower()
            if token["sub"] is not None:
                section += "." + re.sub(r"\\(.)", r"\1", token["sub"])
        elif token["name"]:
            value = "true" if token["value"] is None else token["value"].rstrip(" \t")
            value = re.sub(r'(?s)\\.|"', lambda escape: _ESCAPES[escape[0]], value)
            settings.append((f"{section}.{token['name'].lower()}", value))
    return settings


def format_settings(settings: Iterable[Setting]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    lines = []
    current = None
    for name, value in settings:
        header, _, last = name.rpartition(".")
        if header != current:
            section, dot, sub = header.partition(".")
            lines.append(f"[{section} {quoted(sub)}]\n" if dot else f"[{section}]\n")
            current = header
        lines.append(f"\t{last} = {quoted(value)}\n")
    return "".join(lines)


def is_harmless(setting: Setting) -> bool:
    name, value = setting
    if setting in lfs.SETTINGS:
        return True
    if name == "core.fsmonitor":
        return value.lower() in ("true", "false")
    return bool(re.fullmatch(_HARMLESS, name)) and (name.endswith(".description") or not _RUNS.match(value))


def without_address(name: str) -> str:
    """A setting's name, less any address in the middle of it, which can hold a token."""
    return f"{name.partition('.')[0]}.*.{name.rpartition('.')[2]}" if "://" in name or "@" in name else name


def read_settings(path: Path) -> list[Setting]:
    try:
        return parse_settings(read_small(path))
    except ValueError:
        return []


def read_small(path: Path) -> str:
    """One of git's small text files, or "" if there is none. A pipe in its place doesn't block."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return os.fsdecode(file.read(min(os.fstat(file.fileno()).st_size, MAX_CONFIG_BYTES)) or b"")
    except (OSError, ValueError):
        return ""

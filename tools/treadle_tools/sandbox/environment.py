"""The variables that a command sees."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from treadle_tools.sandbox.home import account_home
from treadle_tools.secrets.names import MODEL_KEYS
from treadle_tools.secrets.values import holds_secret

# Variables that are dropped: they point at the user's desktop or terminal, or change how a shell or git behaves.
_SESSION = re.compile(
    r"SSH_\w+|GPG_\w+|DBUS_\w+|(WAYLAND_)?DISPLAY|XAUTHORITY|XDG_(RUNTIME_DIR|SESSION_\w+)|TMUX\w*|STY|(?i:\w+_proxy)"
    r"|TE?MP(DIR)?|(OLD)?PWD|SHLVL|_|ENV|SHELLOPTS|BASHOPTS|BASH_FUNC_.*|PS\d|PROMPT_COMMAND|CDPATH|IFS|HIST\w+"
    r"|COLUMNS|LINES|\w*COLOR\w*|TERM_\w+|VSCODE_\w+|\w+_ASKPASS\w*|GIT_(?!AUTHOR_|COMMITTER_|SSL_|LFS_)\w+|TREADLE_\w+"
)
_NEVER = ("ANTHROPIC_", *MODEL_KEYS, "BASH_ENV")  # whatever the user's patterns match
_ADDED = "_TREADLE_ADDED"  # names the variables that Treadle set for itself, which are not the user's
_NO_EDITOR = "sh -c 'echo There is no editor here: pass the text in an option or a file. >&2; exit 1'"
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_SEQUENCE_EDITOR"), _NO_EDITOR),
    "GIT_EDITOR": "true",  # keeps the prepared message, as `git rebase --continue` needs; an empty one still fails
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "PYTHONUNBUFFERED": "1",  # or a server's first lines would stay in its buffer
}
# Calls home that nobody asked for. Each would be a question for the user, or end a `--task` as blocked.
_NO_CALLS_HOME = {
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "NPM_CONFIG_AUDIT": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
}
# Without these, npm and pnpm spend 70 s on retries of what the sandbox refused, before the user could be asked.
_QUICK_RETRIES = {"npm_config_fetch_retry_mintimeout": "500", "npm_config_fetch_retry_maxtimeout": "2000"}


def unconfined(own: Mapping[str, str]) -> dict[str, str]:
    """For a command outside the sandbox: the user's own environment, less the model's key."""
    return {"PATH": os.defpath} | outside(own) | _UNATTENDED


def outside(own: Mapping[str, str]) -> dict[str, str]:
    added = (_ADDED, *own.get(_ADDED, "").split())
    return {name: value for name, value in own.items() if not name.startswith(_NEVER) and name not in added}


def sandboxed(
    own: Mapping[str, str], passed: Sequence[str], home: Mapping[str, str | None], tmp: Path | None
) -> dict[str, str]:
    """The user's plain settings, and those that `passed` names. `home` is what the private home needs changed.

    `tmp` is the temporary folder, where that isn't /tmp.
    """
    variables: dict[str, str | None] = {"PATH": os.defpath, **_NO_CALLS_HOME, **_QUICK_RETRIES}
    for name, value in outside(own).items():
        if any(fnmatchcase(name, pattern) for pattern in passed):
            variables[name] = value
        elif not _SESSION.fullmatch(name) and not holds_secret(name, plain := without_passwords(value)):
            variables[name] = plain
    found = {name: value for name, value in (variables | _UNATTENDED | dict(home)).items() if value is not None}
    # Java asks the account for its home folder.
    java = {} if found["HOME"] in map(str, account_home()) else {"user.home": found["HOME"]}
    if not tmp:
        return _with_java(found, java)
    # Without this option, Java keeps its performance counters in /tmp.
    options = f"{found.get('JAVA_TOOL_OPTIONS', '')} -XX:+PerfDisableSharedMem"
    return _with_java(found | {"JAVA_TOOL_OPTIONS": options.strip()}, java | {"java.io.tmpdir": str(tmp)})


def kept_back(own: Mapping[str, str], passed: Sequence[str]) -> list[str]:
    """The user's secret variables that a grant could pass."""
    names = (name for name, value in outside(own).items() if not _SESSION.fullmatch(name) and holds_secret(name, value))
    return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in passed)]


def through_proxy(variables: dict[str, str], port: int, folder: Path) -> dict[str, str]:
    """`folder` is one that commands can read."""
    preload = shutil.copy(Path(__file__).parent / "network/node_proxy.cjs", folder)
    url = f"http://127.0.0.1:{port}"
    usual = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url)
    usual["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0"
    usual |= {name.upper(): value for name, value in usual.items()}
    # These runtimes ignore the usual variables.
    others = {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
    quoted = json.dumps(str(preload), ensure_ascii=False)
    others["NODE_OPTIONS"] = f"{variables.get('NODE_OPTIONS', '')} --require {quoted}".strip()
    java = {"aether.connector.http.useSystemProperties": "true", "aether.transport.apache.useSystemProperties": "true"}
    for scheme in ("http", "https"):
        java |= {f"{scheme}.proxyHost": "127.0.0.1", f"{scheme}.proxyPort": str(port)}
    return _with_java(variables | usual | others, java)


def without_passwords(text: str) -> str:
    """Drop the `user:password@` from each URL."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _with_java(variables: dict[str, str], properties: dict[str, str]) -> dict[str, str]:
    options = [variables.get("JAVA_TOOL_OPTIONS"), *(shlex.quote(f"-D{name}={to}") for name, to in properties.items())]
    return variables | ({"JAVA_TOOL_OPTIONS": " ".join(filter(None, options))} if properties else {})

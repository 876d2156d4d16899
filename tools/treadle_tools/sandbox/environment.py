"""The variables that a command sees."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from treadle_tools.sandbox.home import MOVED_BY
from treadle_tools.secrets.names import MODEL_KEYS

_ALLOWED = """
    PATH USER LOGNAME SHELL LANG LANGUAGE TZ CI SOURCE_DATE_EPOCH EMAIL
    VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYTHONPATH PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8
    PYENV_VERSION PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX PIP_TRUSTED_HOST PIP_CERT
    UV_INDEX_URL UV_DEFAULT_INDEX UV_FIND_LINKS UV_OFFLINE UV_PYTHON UV_NATIVE_TLS
    NODE_ENV NODE_PATH NODE_OPTIONS NODE_EXTRA_CA_CERTS NPM_CONFIG_REGISTRY npm_config_registry
    RUSTFLAGS RUSTUP_TOOLCHAIN RUST_BACKTRACE GOROOT GOFLAGS GOPROXY GOTOOLCHAIN JAVA_HOME GEM_PATH RBENV_VERSION
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    MAKEFLAGS SDKROOT DEVELOPER_DIR SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
""".split()  # noqa: SIM905
_ALLOWED_STARTS = ("LC_", "GIT_AUTHOR_", "GIT_COMMITTER_")
_NEVER = ("ANTHROPIC_", *MODEL_KEYS, "BASH_ENV")  # whatever the user's patterns match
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


def unconfined(extra: Sequence[str]) -> dict[str, str]:
    """For a command outside the sandbox: it finds the user's home, agent and desktop, but still gets no token."""
    own = ("HOME", "TMPDIR", "XDG_*", "SSH_AUTH_SOCK", "DOCKER_HOST", "DISPLAY", "WAYLAND_DISPLAY", "CARGO_HOME")
    return _inherited([*extra, *own, "*_proxy", "*_PROXY"])


def sandboxed(extra: Sequence[str], home: Mapping[str, str | None]) -> dict[str, str]:
    """`home` is what the private home needs changed."""
    variables = _NO_CALLS_HOME | _inherited(extra) | dict(home)
    return {name: value for name, value in variables.items() if value is not None}


def through_proxy(port: int) -> dict[str, str]:
    variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{port}")
    variables["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0"
    return variables | {name.upper(): value for name, value in variables.items()}


def without_passwords(text: str) -> str:
    """Drop the `user:password@` from each URL."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _inherited(extra: Sequence[str]) -> dict[str, str]:
    variables = {"PATH": os.defpath}
    for name, value in os.environ.items():
        if any(fnmatchcase(name, pattern) for pattern in extra) and not name.startswith(_NEVER):
            variables[name] = value
        elif name in _ALLOWED or name in MOVED_BY or name.startswith(_ALLOWED_STARTS):
            variables[name] = without_passwords(value)
    return variables | _UNATTENDED

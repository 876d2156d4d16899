"""Tells the model when a failure looks like the sandbox's doing, and how to ask for more.

The kernel does not say why it refused, so this goes by the words of the error. It only explains: it decides nothing.
"""

import re

from treadle_tools.sandbox.shell import Shell, ShellAccess

_FILE = re.compile(
    r"read-only file system|permission denied|operation not permitted|resource busy|E(ROFS|ACCES|PERM|BUSY)\b"
    r"|could not (write|lock) config file|readonly database",
    re.I,
)
_NETWORK = re.compile(
    r"network is unreachable|(not|n't) resolve|name resolution|name or service not known|connection refused"
    r"|(cannot|can't|couldn't|could not|failed to|unable to) connect|E(NOTFOUND|AI_AGAIN|CONNREFUSED|NETUNREACH)\b"
    r"|\.sock\b",
    re.I,
)
_MISSING = re.compile(r"(?<![\w.])(/[^\s:'\"]{1,300})['\"]?: No such file|No such file or directory: '(/[^']{1,300})'")
_OUTSIDE = 'If it is really needed, run that one command with access "unconfined", which asks the user.'


def refusals(shell: Shell) -> list[str]:
    """The connections that the proxy has refused since the last call, which a command may not have mentioned."""
    return [f"The sandbox refused a connection. {refusal}" for refusal in shell.proxy.take_refusals()]


def explain(output: str, access: ShellAccess, shell: Shell) -> str:
    if access == "unconfined" or not shell.confined:
        return ""
    files = _FILE.search(output)
    network = _NETWORK.search(output)
    if access == "read" and (files or network):
        return 'The sandbox gave this command no writes and no network. If it needs them, use access "write".'
    if network:
        return (
            "This may be the sandbox: commands reach this session's servers, and other hosts through $HTTPS_PROXY, "
            f"but no service or socket of the user's machine, such as Docker (see --allow-host). {_OUTSIDE}"
        )
    if files:
        tmp = "$TMPDIR" if shell.private_tmp else "$TMPDIR (not /tmp)"
        return (
            "This may be the sandbox: commands write only in the workspace (not git hooks or config, or files too "
            f"large to undo), {tmp} and ~, and can't read the user's home folder or secrets. {_OUTSIDE}"
        )
    if any(shell.hides(one or other) for one, other in _MISSING.findall(output)[:20]):
        return f"The sandbox hides that path: commands have a home folder and a /tmp of their own. {_OUTSIDE}"
    return ""

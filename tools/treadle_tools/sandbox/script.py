"""What the shell is told before and after the command itself."""

import resource
import shlex
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_PROCESSES = 8192
_BASH_FOLDERS = "/bin:/usr/bin:/usr/local/bin:/run/current-system/sw/bin"
_MAC_BASH_FOLDERS = "/opt/homebrew/bin:/usr/local/bin:/opt/local/bin:/run/current-system/sw/bin:/bin"  # Apple's is 3.2
# A program that detaches itself becomes a child of the shell's parent. One that has ended has no `exe`.
_DEFINE_DETACHED = (
    '_detached() { _all=; IFS=" "; read -r _all </proc/$PPID/task/$PPID/children; '
    "for _one in $_all; do [ $_one != $$ ] && [ -e /proc/$_one/exe ] && return 0; done; false; }"
)
_WAIT_FOR_THE_REST = "wait; while _detached; do sleep 0.5; done"
# Helpers such as Python's resource tracker end by themselves, given a moment.
_LINGERS = "{ for _try in 1 2 3 4 5 6 7 8; do _detached || break; sleep 0.03; done; [ $_try = 8 ]; }"
# The shell stays for whatever is left, so the command's exit code goes back the way that its script came.
_REPORT_AND_STAY = f'{{ [ "$!" ] && [ "$(jobs -pr)" ] || {_LINGERS}; }} && echo "$1" >&9 && {{ {_WAIT_FOR_THE_REST}; }}'


@cache
def waiting_shell() -> list[str]:
    """A shell that says it is ready, on its input, and then runs the one script that comes back."""
    bash = shutil.which("bash", path=_MAC_BASH_FOLDERS if sys.platform == "darwin" else _BASH_FOLDERS)
    # When memory runs out, the kernel should pick the command and not Treadle.
    limits = f"echo 1000 >/proc/self/oom_score_adj; ulimit -u {_process_limit()}"
    read = 'IFS= read -r -d "" _script' if bash else "_script=$(cat)"
    prepare = f"{{ {limits}; }} 2>/dev/null; {_DEFINE_DETACHED}"
    script = f'{prepare}; printf . >&0; {read} || exit; exec 9<&0 </dev/null; eval "$_script"'
    return [bash, "--norc", "-c", script, "bash"] if bash else ["/bin/sh", "-c", script]


def in_folder(subfolder: Path, command: str) -> str:
    """A command that starts in this subfolder. It is made again if need be, as a checkout can take it away."""
    if not subfolder.parts:
        return command
    folder = shlex.quote(f"./{subfolder}")
    return f"cd {folder} 2>&- || {{ mkdir -p {folder} && cd {folder}; }} || exit; {command}"


def around(command: str, *, background: bool) -> bytes:
    """The script for a command. A job lasts as long as anything that it started."""
    ending = _WAIT_FOR_THE_REST if background else _REPORT_AND_STAY
    finish = f'_finish() {{ set +eux; [ "$_finished" ] || {{ {ending}; }}; _finished=yes; }}'
    # Errors are closed off, since opening /dev/null would wait for the write log.
    # The trap is for a command that calls `exit`, and the last call for one that sets a trap of its own.
    before = f"{finish}; trap '{{ _finish $?; }} 2>&-' EXIT"
    after = '{ _status=$?; _finish $_status; } 2>&-; exit "$_status"'
    return f"{before}; eval {shlex.quote(command)} 9>&-; {after}\0".encode(errors="replace")


def _process_limit() -> int:
    """The limit may count all of the user's threads, Treadle's among them, so it leaves room on both sides."""
    most, (own, _) = MAX_PROCESSES, resource.getrlimit(resource.RLIMIT_NPROC)
    with suppress(OSError), open("/proc/loadavg") as load:
        most += int(load.read().split()[3].partition("/")[2])
    return most if own == resource.RLIM_INFINITY else min(most, own * 9 // 10)

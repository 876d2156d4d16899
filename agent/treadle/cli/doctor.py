"""`treadle doctor`: whether there are credentials and a sandbox, and how to mend each."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from treadle.config.settings import Settings
from treadle.model.providers.anthropic.connect import describe_credentials
from treadle.ui.text.escaping import escape_controls
from treadle_tools.grants import Denied, Grants, Proposal
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.shell import SandboxError, Shell

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_INSTALL = "Install bubblewrap with your package manager, for example `sudo apt install bubblewrap`."
_APPARMOR = """\
AppArmor withholds user namespaces. To give them to bubblewrap alone, save this as /etc/apparmor.d/bwrap:

    abi <abi/4.0>,
    profile bwrap {path} flags=(unconfined) {{
      userns,
    }}

Then run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`."""
_NO_NAMESPACES = (
    "Bubblewrap needs user namespaces, which a container or this system's settings may withhold. "
    "Where they can be had, Treadle uses them by itself."
)
_LAST_RESORT = "In a container or virtual machine that is itself the boundary, you can pass --sandbox none."


def main(settings: Settings) -> int:
    """Exits 1 if something stands in the way of a task. A weaker sandbox does not."""
    credentials, words = describe_credentials(settings.provider, settings.base_url)
    _report("Credentials", "ok" if credentials else "missing", [words])
    sandbox = asyncio.run(_check_sandbox(settings))
    return 0 if credentials and sandbox else 1


async def _check_sandbox(settings: Settings) -> bool:
    async def no_guards() -> ProtectedPaths:
        return ProtectedPaths()

    async def refuse(proposal: Proposal) -> None:
        raise Denied(proposal.title)

    with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
        scratch, cache = Path(folder, "scratch"), Path(folder, "cache")
        shell = Shell(
            settings.workspace,
            Grants(),
            guards=no_guards,
            ask=refuse,
            scratch=scratch,
            cache=cache,
            backend=settings.sandbox,
        )
        problem = ""
        try:
            await shell.start()
            if shell.confined and (done := await shell.run("true")).exit_code != 0:
                problem = f"A command failed in this workspace: {done.output.strip()}"
        except SandboxError as error:
            problem = str(error)
        finally:
            await shell.close()

    works = shell.name != "unavailable" and not problem
    verdict = "failed" if problem else shell.name + (", weaker" if shell.weaker and shell.confined else "")
    lines = [problem or shell.weaker or "Passed its trial. Commands get no secrets, network or writes outside."]
    lines += [f"Passed over {name}: {reason}" for name, reason in shell.failures.items() if reason not in problem]
    if shell.weaker or problem:
        lines += _remedies() if sys.platform == "linux" and shell.name != "none" else []
    _report("Sandbox", verdict, lines if works else [*lines, _LAST_RESORT])
    return works


def _remedies() -> list[str]:
    bwrap = shutil.which("bwrap")
    remedies = [] if bwrap else [_INSTALL]
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return [*remedies, _APPARMOR.format(path=bwrap or "/usr/bin/bwrap")]
    return [*remedies, _NO_NAMESPACES]


def _report(subject: str, verdict: str, paragraphs: list[str]) -> None:
    print(f"{subject}: {verdict}")
    for line in "\n".join(paragraphs).split("\n"):
        print(f"  {escape_controls(line)}".rstrip())

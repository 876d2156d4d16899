"""`treadle doctor`: whether there are credentials and a sandbox, how to mend each, and which set-up is loaded."""

import asyncio
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from treadle.cli import self_test, trust
from treadle.cli.arguments import Parser, settings_from
from treadle.config.providers import with_model
from treadle.config.settings import Settings
from treadle.config.setups import setup_of
from treadle.config.state_dirs import StateDirs
from treadle.config.trust import is_trusted, may_read_outside
from treadle.core.workspaces import build_workspace
from treadle.errors import UsageError
from treadle.model.providers.registry import connect
from treadle.ui.text.escaping import escape_controls
from treadle.ui.text.findings import finding_lines
from treadle.wiring import default_hooks
from treadle_tools.sandbox.shell import SandboxError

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


def main(parser: Parser, argv: list[str]) -> int:
    parser.add_workspace()
    parser.add_settings("provider", "base_url", "sandbox", "mcp_config", "ignore_other_agents")
    parser.add_argument("--self-test", action="store_true", help="try the sandbox and undo, for a bug report")
    arguments = parser.parse_args(argv)
    settings = settings_from(arguments, trust.warn)
    return asyncio.run(self_test.run(settings.sandbox)) if arguments.self_test else check(settings)


def check(settings: Settings) -> int:
    """Exits 1 if something stands in the way of a task. A weaker sandbox does not."""
    credentials = _check_credentials(settings)
    sandbox = asyncio.run(_check_sandbox(Settings(settings.workspace, sandbox=settings.sandbox)))
    asyncio.run(_list_setup(settings))
    return 0 if credentials and sandbox else 1


def _check_credentials(settings: Settings) -> bool:
    try:
        _report(
            "Credentials", "ok", [f"set up for {connect(with_model(settings, settings.model)).address} (not tried)"]
        )
    except UsageError as error:
        _report("Credentials", "missing", [str(error)])
        return False
    return True


async def _check_sandbox(settings: Settings) -> bool:
    problem = ""
    with tempfile.TemporaryDirectory(prefix="treadle-") as home:
        async with build_workspace(settings, StateDirs(settings.workspace, Path(home)), protect=False) as workspace:
            shell = workspace.shell
            try:
                await shell.start()
                if shell.confined and (done := await shell.run("true")).exit_code != 0:
                    problem = f"A command failed in this workspace: {done.output.strip()}"
            except SandboxError as error:
                problem = str(error)
    works = shell.name != "unavailable" and not problem
    verdict = "failed" if problem else shell.name + (", weaker" if shell.weaker and shell.confined else "")
    lines = [problem or shell.weaker or "Passed its self-test. Commands get no secrets, network or writes outside."]
    lines += [f"Passed over {name}: {reason}" for name, reason in shell.failures.items() if reason not in problem]
    if shell.weaker or problem:
        lines += _remedies() if sys.platform == "linux" and shell.name != "none" else []
    _report("Sandbox", verdict, lines if works else [*lines, _LAST_RESORT])
    return works


async def _list_setup(settings: Settings) -> None:
    dirs = StateDirs(settings.workspace)
    places = setup_of(settings, dirs).places
    findings = await trust.read_text_files(
        settings, partial(may_read_outside, places), lambda path, text: is_trusted(path, text.encode())
    )
    findings += [finding for hook in default_hooks(settings, dirs) for finding in hook.findings()]
    lines = finding_lines(findings, places.shown)
    _report("Set-up", "read" if lines else "none found", lines)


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

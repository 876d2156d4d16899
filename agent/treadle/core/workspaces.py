"""The one place where a `Workspace` is built from the settings."""

from collections.abc import Callable, Sequence
from pathlib import Path

from treadle.config.layers import PROJECT_CONFIG
from treadle.config.settings import Settings
from treadle.config.setups import setup_of
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Frontend
from treadle.core.gate import Gate, granted
from treadle.errors import UsageError
from treadle.setup.places import Setup
from treadle_tools.grants import Grants
from treadle_tools.view import View
from treadle_tools.workspace import Workspace, WorkspaceOptions


def build_workspace(
    settings: Settings,
    dirs: StateDirs,
    gate: Gate | None = None,
    *,
    hidden: Sequence[Path] = (),
    view: View | None = None,
    progress: Callable[[str], None] = lambda text: None,
    tmp: Path | None = None,
    protect: bool = True,
) -> Workspace:
    """With no `gate`, whatever the settings don't grant is denied."""
    for folder in settings.add_dir:
        if not folder.is_dir():
            raise UsageError(f"--add-dir {folder} is not a folder")
    gate = gate or Gate("auto", Grants(granted(settings)), Frontend(), lambda event: None)
    setup = setup_of(settings, dirs) if protect else None
    options = WorkspaceOptions(
        store=dirs.checkpoints,
        cache=dirs.packages,
        tmp=tmp,
        hidden=[*dirs.private, *hidden],
        subfolder=settings.subfolder,
        added=settings.add_dir,
        isolated=bool(settings.race or settings.escalate),
        protected_config=[*filter(None, [settings.mcp_config]), settings.cwd / PROJECT_CONFIG.parent],
        sandbox=settings.sandbox,
        publish=[*map(int, gate.grants.values("publish"))],
        hide=settings.hide,
        view=view,
        variables=setup.variables if setup else None,
        protect=protect,
    )
    workspace = Workspace(settings.workspace, options, gate.grants, gate.ask, progress)
    if setup:
        _close_denied_paths(workspace, setup)
    return workspace


def _close_denied_paths(workspace: Workspace, setup: Setup) -> None:
    for rule in setup.rules:
        if rule.spares_builds and rule.folder:
            workspace.files.guard.unlisted.add([rule.pattern] if rule.on_reading else [], rule.folder)
        elif rule.effect == "deny" and rule.folder:
            close = workspace.hide if rule.on_reading else workspace.deny_writes
            close([rule.pattern], rule.folder)

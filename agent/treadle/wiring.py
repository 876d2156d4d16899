"""Puts a harness together with the usual features. A new feature is added to the list here."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.settings import Settings
from treadle.config.setups import setup_of
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Frontend
from treadle.core.harness import Harness
from treadle.core.hooks import Hook
from treadle.features.ask_user import AskUser
from treadle.features.attempts.hook import Attempts
from treadle.features.delegate import Delegate
from treadle.features.from_files import UnknownCommands
from treadle.features.give_up import GiveUp
from treadle.features.init import Init
from treadle.features.instructions import Instructions
from treadle.features.jobs import Jobs
from treadle.features.keep_warm import KeepWarm
from treadle.features.memory import Memory, Notes
from treadle.features.permission_notes import GrantNotes, ModeNotes
from treadle.features.plan import Plan
from treadle.features.pruning import Pruning
from treadle.features.review import Review
from treadle.features.submit import AnswerSchema, Submit
from treadle.features.surroundings import Surroundings
from treadle.features.verify.hook import Verify
from treadle.features.web_search import WebSearch
from treadle.model.client import Model
from treadle.model.provider import Provider
from treadle.setup.places import Setup
from treadle_tools.tool import Tool
from treadle_tools.view import View

if TYPE_CHECKING:
    from treadle.features.named_agents import NamedAgents


def default_hooks(settings: Settings, dirs: StateDirs) -> list[Hook]:
    """Their order is that of the system prompt's sections, and of the judging of an answer."""
    setup = setup_of(settings, dirs)
    guards, prompts, agents = _from_files(settings, setup, dirs)
    return [
        Surroundings(),
        ModeNotes(),
        GrantNotes(),
        UnknownCommands(),
        *guards,
        Memory(Notes(dirs.notes), dirs.of_subfolder.notes if dirs.of_subfolder else None),
        *prompts,
        Review(),  # a command of the user's with the same name comes earlier, and wins
        Init(),
        *filter(None, [agents]),
        Instructions(setup.places),
        Jobs(),
        Delegate(dirs.copies, agents),
        AskUser(),
        GiveUp(),
        WebSearch(),
        *([] if settings.let_cache_expire else [KeepWarm()]),
        *([] if settings.keep_old_results else [Pruning()]),
        Submit(AnswerSchema.from_file(settings.schema) if settings.schema else None),
        Plan(dirs.copies),
        Verify(settings.verify, allow_test_changes=settings.allow_test_changes),
        Attempts(settings.race, settings.escalate or (), dirs.copies),
    ]


def _from_files(settings: Settings, setup: Setup, dirs: StateDirs) -> tuple[list[Hook], list[Hook], NamedAgents | None]:
    """The hooks that judge calls, those that add commands, and the named agents. None is imported without its files."""
    places = setup.places
    guards: list[Hook] = []
    prompts: list[Hook] = []
    servers = skills = agents = None
    if any(map(places.collections, ("skills", "commands", "prompts"))):
        from treadle.features.skills import Skills

        prompts.append(skills := Skills(places, setup.rules))
    if setup.servers or settings.mcp_config or settings.editor_servers:
        from treadle.features.mcp import McpServers

        # First, so that the hooks and the rules see the tool that `call_mcp_tool` stands for.
        guards.append(servers := McpServers(setup, dirs, settings))
    if setup.hooks:
        from treadle.features.shell_hooks.feature import ShellHooks

        guards.append(ShellHooks(setup))
    if setup.rules or setup.unused or setup.guards or setup.variables:
        from treadle.features.rules import Rules

        guards.append(Rules(setup))  # after the hooks, which can rewrite a call
    if places.collections("agents"):
        from treadle.features.named_agents import NamedAgents

        agents = NamedAgents(places, skills, servers)
    return guards, prompts, agents


def build_harness(
    settings: Settings,
    frontend: Frontend,
    *,
    tools: Sequence[Tool] = (),
    provider: Provider | None = None,
    home: Path | None = None,
    hidden: Sequence[Path] = (),
    view: View | None = None,
) -> Harness:
    """`home` keeps the run apart from the user's sessions, notes and set-up."""
    dirs = StateDirs(settings.workspace, home, subfolder=settings.subfolder)
    model = Model(settings, provider)
    return Harness(
        settings, dirs, model, frontend, default_hooks(settings, dirs), tools=tools, hidden=hidden, view=view
    )

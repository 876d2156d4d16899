"""Claude Code's names for Treadle's tools, in which hooks, rules and agents are written."""

_CLAUDE_NAMES = {
    "run_shell": ("Bash",),
    "job": ("TaskOutput", "TaskStop", "BashOutput", "KillShell"),
    "read_file": ("Read",),
    "write_file": ("Write",),
    "edit_file": ("Edit", "MultiEdit"),
    "list_files": ("Glob", "LS"),
    "search": ("Grep",),
    "delegate": ("Agent", "Task"),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "ask_user": ("AskUserQuestion",),
    "skill": ("Skill", "SlashCommand"),  # no tool here: the model reads a listed skill's file
    "propose_plan": ("ExitPlanMode",),
}


def names_of(tool: str) -> tuple[str, ...]:
    """Every name that a tool goes by. Claude Code's present one comes first."""
    return (*_CLAUDE_NAMES.get(tool, ()), tool)


def is_known(name: str) -> bool:
    return name.startswith("mcp__") or any(name in names_of(tool) for tool in _CLAUDE_NAMES)


def is_named(tool: str, name: str) -> bool:
    """Whether `name` stands for this tool. `mcp__SERVER` stands for all of a server's, and a last `*` for anything."""
    if name.endswith("*"):
        return any(known.startswith(name[:-1]) for known in names_of(tool))
    return name in names_of(tool) or (name.startswith("mcp__") and tool.startswith(f"{name}__"))

"""Every setting, declared once. The flags, the variables and the config keys all come from this table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from treadle.config.modes import Mode
from treadle.setup.places import Setup
from treadle_tools.grants import Grant

T = TypeVar("T")

Effort = Literal["low", "medium", "high", "xhigh", "max"]
ProviderName = Literal[
    "anthropic", "bedrock", "vertex", "foundry", "openai", "openai-chat", "openrouter", "gemini", "deepseek", "ollama"
]
SandboxName = Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"]

DEFAULT_MAX_COST = 10.0
MAX_RACE = 16


def _option(default: T, group: str, metavar: str | None, help: str) -> T:
    return field(default=default, metadata={"group": group, "metavar": metavar, "help": help})


def _switch(group: str, help: str, *, loosens: bool) -> bool:
    """An option that is off by default. A project needs trust to turn on one that `loosens`, or turn off another."""
    return field(default=False, metadata={"group": group, "metavar": None, "help": help, "loosens": loosens})


@dataclass(frozen=True)
class Settings:
    """Everything that the user can choose for a run."""

    workspace: Path = field(default_factory=Path.cwd)
    subfolder: Path = Path()  # of the workspace: where commands and relative paths start

    mode: Mode = _option("ask", "run", None, "what may happen without asking")
    tools: tuple[str, ...] | None = _option(None, "run", "A,B", "only these tools exist")
    verify: str | None = _option(None, "run", "CMD", "the turn is done only when this command passes")
    allow_test_changes: bool = _switch("run", "--verify may rest on changed tests", loosens=True)
    draft: bool = _switch("run", "work in a private copy, and leave the workspace untouched", loosens=False)
    race: int | None = _option(None, "run", "N", "N attempts at once; the first to pass --verify is applied")
    escalate: tuple[str, ...] | None = _option(
        None, "run", "RUNG,RUNG", "attempts in turn until one passes --verify; a rung is EFFORT, MODEL or MODEL:EFFORT"
    )
    schema: Path | None = _option(None, "run", "FILE", "the answer is JSON that fits this schema")
    mcp_config: Path | None = _option(None, "run", "FILE", "MCP servers, in the usual mcpServers JSON")
    ignore_other_agents: bool = _switch("run", "read none of Claude Code's or Codex's files", loosens=True)
    output: Literal["text", "json", "jsonl"] = _option("text", "run", None, "what stdout holds")
    vi: bool = _switch("run", "edit the REPL's input with vi's keys", loosens=False)

    model: str = _option("claude-opus-5-5", "model", "[PROVIDER:]NAME", "the model, or opus, sonnet or haiku")
    effort: Effort | None = _option(None, "model", None, "how hard the model thinks")
    provider: ProviderName = _option("anthropic", "model", None, "whose API serves the model")
    base_url: str | None = _option(None, "model", "URL", "another server that speaks the provider's API")
    context_window: int | None = _option(None, "model", "N", "the model's window in tokens, if Treadle can't know it")
    max_attempts: int = _option(7, "model", "N", "tries of one request before giving up")
    idle_timeout: float = _option(180, "model", "SECONDS", "silence after which a request is tried again")
    let_cache_expire: bool = _switch("model", "send nothing in a pause to keep Claude's cache warm", loosens=False)
    keep_old_results: bool = _switch("model", "never prune earlier turns' results to save money", loosens=False)

    max_steps: int = _option(200, "budgets for a turn", "N", "model calls")
    max_tokens: int = _option(50_000_000, "budgets for a turn", "N", "tokens, cached ones included")
    max_seconds: float = _option(3600, "budgets for a turn", "N", "time, less what is spent waiting for you")
    max_cost: float | None = _option(None, "budgets for a turn", "USD", f"dollars (default: {DEFAULT_MAX_COST:g})")

    sandbox: SandboxName = _option("auto", "sandbox", None, "the back end; auto never picks none")
    add_dir: tuple[Path, ...] = _option((), "sandbox", "DIR", "another folder to work in, with undo")
    allow_host: tuple[str, ...] = _option((), "sandbox", "HOST[:PORT]", "let commands reach this host")
    allow_read: tuple[Path, ...] = _option((), "sandbox", "PATH", "let tools read this path")
    allow_write: tuple[Path, ...] = _option((), "sandbox", "PATH", "let tools change this path")
    allow_tool: tuple[str, ...] = _option((), "sandbox", "NAME", "let this tool run without asking")
    allow_unconfined: tuple[str, ...] = _option((), "sandbox", "CMD", "let this exact command leave the sandbox")
    allow_env: tuple[str, ...] = _option((), "sandbox", "NAME", "pass this variable to commands; may be a glob")
    allow_secret: tuple[str, ...] = _option(
        (), "sandbox", "PATH_OR_NAME", "give commands this real secret; it is still redacted for the model"
    )
    allow_side_effects: bool = _switch(
        "sandbox", "let drafts and attempts use MCP tools and --allow-write outside their copies", loosens=True
    )
    hide: tuple[str, ...] = _option((), "sandbox", "GLOB", "keep more paths from every tool, as in a .gitignore")
    publish: tuple[int, ...] = _option((), "sandbox", "PORT", "let your browser reach this port in the sandbox")

    resume: str | None = None  # a session's id, or LATEST
    prices: dict[str, dict[str, float]] = field(default_factory=dict)  # from config files alone
    setup: Setup | None = None  # the hooks, rules and servers of the settings files, as far as they are trusted
    editor_servers: dict[str, Any] = field(default_factory=dict)  # MCP servers from an editor, each a `Server`
    kept_grants: "tuple[Grant, ...]" = ()  # what the user has kept for this project; quoted, so Grant loads later

    @property
    def cwd(self) -> Path:
        return self.workspace / self.subfolder


LATEST = "latest"

Layer = dict[str, Any]  # some settings, by field name

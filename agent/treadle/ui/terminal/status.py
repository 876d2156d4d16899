"""The REPL's own words: its greeting, the status line, and what shows above the input during work."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.settings import Settings
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import clock, dollars, dotted
from treadle.ui.text.style import Style, cells, fit
from treadle_tools.output import counted

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODE_STYLES = {"read-only": "cyan", "ask": "green", "auto": "magenta"}


def banner(settings: Settings, style: Style) -> list[str]:
    folder, home = settings.workspace, Path.home()
    shown = Path("~", folder.relative_to(home)) if folder.is_relative_to(home) else folder
    return [
        f"{style.paint('Treadle', 'bold cyan')} {style.dim('in')} {one_line(str(shown))}",
        *map(style.dim, style.wrap("/help · @ attaches a file · ! runs a command · Ctrl-O shows a step in full", "")),
    ]


def status_line(repl: Repl) -> str:
    """As much as fits. Each part is its rank (the highest goes first), its words and its style."""
    if repl.ready.is_set():
        harness = repl.harness
        mode, model = harness.gate.mode, f"{harness.model.name} {harness.model.effort or ''}".strip()
        used, window = harness.context_used()
        session, sandbox = harness.session, harness.shell.name
        jobs = sum(job.running for job in harness.shell.jobs.values())
        spent = bool(session.usage.total_tokens)
        more = [
            (0, "no sandbox", "red") if sandbox in ("none", "unavailable") else (4, sandbox, "dim"),
            (2, f"{used / window:.0%} context", "yellow" if used > 0.7 * window else "dim"),
            (5, f"{session.usage.cache_hit_rate:.0%} cached" if spent else "", "dim"),
            (1, dollars(session.cost_usd) if spent else "", "dim"),
            (6, clock(repl.seconds) if repl.seconds else "", "dim"),
            (2, counted(jobs, "job") if jobs else "", "yellow"),
        ]
    else:
        mode, model, more = repl.mode, repl.settings.model, []
    parts = [(0, mode, _MODE_STYLES[mode]), (3, one_line(model), "dim"), *(part for part in more if part[1])]
    style = repl.style
    while len(parts) > 1 and cells(dotted(*(words for _, words, _ in parts))) >= style.width():
        parts.remove(max(reversed(parts), key=lambda part: part[0]))
    return style.dim(" · ").join(style.paint(words, attrs) for _, words, attrs in parts)


def live_lines(repl: Repl) -> list[str]:
    style, narrator, width = repl.style, repl.narrator, repl.style.width() - 1
    lines = narrator.preview()
    if repl.busy_since is not None:
        elapsed = time.monotonic() - repl.busy_since
        lines += ["", _spinning(narrator.progress or narrator.activity or "Working", clock(elapsed), style)]
    elif narrator.progress or repl.inbox:
        lines += ["", _spinning(narrator.progress or "Starting", "", style)]
    waiting = [(text, "next step") for text in repl.steering] + [(text, "next") for text in repl.inbox]
    return lines + [style.dim(fit(f"  {when}: {one_line(text[:width])}", width)) for text, when in waiting[-3:]]


def _spinning(words: str, elapsed: str, style: Style) -> str:
    frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
    remark = f" · {elapsed} · Esc to stop" if elapsed else ""
    return f"{style.paint(frame, 'cyan')} {fit(words, max(style.width() - 3 - len(remark), 10))}{style.dim(remark)}"

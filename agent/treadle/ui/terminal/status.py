"""The REPL's own words: its greeting, the status line, and what shows above the input during work."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.modes import Mode
from treadle.config.settings import Settings
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import clock, dollars, dotted
from treadle.ui.text.style import Style, cells, fit
from treadle.ui.trace.narrator import Narrator
from treadle_tools.text import counted

if TYPE_CHECKING:
    from treadle.core.harness import Harness

_Part = tuple[int, str, str]  # its rank (the highest is dropped first), its words and their attributes

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODE_STYLES = {"read-only": "cyan", "plan": "blue", "ask": "green", "auto": "magenta"}


def banner(settings: Settings, style: Style) -> list[str]:
    folder = settings.workspace
    home = Path.home()
    shown = Path("~", folder.relative_to(home)) if folder.is_relative_to(home) else folder
    return [
        f"{style.paint('Treadle', 'bold cyan')} {style.dim('in')} {one_line(str(shown))}",
        *map(style.dim, style.wrap("/help · @ attaches a file · ! runs a command · Ctrl-O shows a step in full", "")),
    ]


def status_line(harness: Harness, style: Style) -> str:
    session = harness.session
    shell = harness.workspace.shell
    full = session.transcript.tokens / harness.model.info.window
    jobs = sum(job.running for job in shell.jobs.values())
    spent = bool(session.usage.total_tokens)
    more: list[_Part] = [
        (0, "no sandbox", "red") if shell.name in ("none", "unavailable") else (4, shell.name, "dim"),
        (2, f"{full:.0%} context", "yellow" if full > 0.7 else "dim"),
        (5, f"{session.usage.cache_hit_rate:.0%} cached" if spent else "", "dim"),
        (1, dollars(session.cost_usd) if spent else "", "dim"),
        (6, clock(session.seconds) if session.seconds else "", "dim"),
        (0, f"draft {draft.id}" if (draft := harness.drafting.draft) else "", "cyan"),
        (2, counted(jobs, "job") if jobs else "", "yellow"),
    ]
    return short_status(harness.gate.mode, f"{harness.model.label} {harness.model.effort or ''}".strip(), style, more)


def short_status(mode: Mode, model: str, style: Style, more: Sequence[_Part] = ()) -> str:
    """The mode, the model, and as much more as fits."""
    parts = [(0, mode, _MODE_STYLES[mode]), (3, one_line(model), "dim"), *(part for part in more if part[1])]
    while len(parts) > 1 and cells(dotted(*(words for _, words, _ in parts))) >= style.width():
        parts.remove(max(reversed(parts), key=lambda part: part[0]))
    return style.dim(" · ").join(style.paint(words, attrs) for _, words, attrs in parts)


def live_lines(
    narrator: Narrator, busy_since: float | None, steering: Sequence[str], queued: Sequence[str]
) -> list[str]:
    style = narrator.style
    width = style.width() - 1
    lines = narrator.preview()
    if busy_since is not None:
        elapsed = time.monotonic() - max([busy_since, *(call.since for call in narrator.running.values())])
        lines += ["", _spinning(narrator.progress or narrator.activity or "Working", clock(elapsed), style)]
    elif narrator.progress or queued:
        lines += ["", _spinning(narrator.progress or "Starting", "", style)]
    waiting = [(text, "next step") for text in steering] + [(text, "next") for text in queued]
    return lines + [style.dim(fit(f"  {when}: {one_line(text[:width])}", width)) for text, when in waiting[-3:]]


def _spinning(words: str, elapsed: str, style: Style) -> str:
    frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
    remark = f" · {elapsed} · Esc to stop" if elapsed else ""
    return f"{style.paint(frame, 'cyan')} {fit(words, max(style.width() - 3 - len(remark), 10))}{style.dim(remark)}"

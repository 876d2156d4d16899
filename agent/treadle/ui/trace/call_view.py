"""A tool call or an attempt as the trace shows it: one line, then an excerpt of a call's diff or output."""

import json
import time
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from treadle import events
from treadle.events import CallFinished
from treadle.result import Attempt, add_cost
from treadle.ui.text.calls import IN_THE_DIFF, describe, title
from treadle.ui.text.diffs import diff_lines
from treadle.ui.text.escaping import escape_controls, one_line, strip_controls
from treadle.ui.text.numbers import dollars, dotted, duration
from treadle.ui.text.style import Style, cells, fit
from treadle_tools.output import Arguments, ToolKind
from treadle_tools.text import counted

_DIFF_LINES = 24
_OUTPUT_LINES = 4
_LAST_LINE_ROWS = 3
_MIN_ROOM = 20  # columns for the arguments, below which the outcome may take a row of its own
_KEPT_OUTPUT = 4000  # characters of a running command's output


@dataclass
class Running:
    """A call that has no result yet."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    kind: ToolKind = "other"
    indent: str = ""
    output: str = ""
    since: float = field(default_factory=time.monotonic)  # when it started, or was approved

    def add(self, text: str) -> None:
        self.output = (self.output + text)[-_KEPT_OUTPUT:]

    def line(self, style: Style) -> str:
        name = one_line(self.name)
        room = max(style.width() - cells(f"{self.indent}○ {name} ") - 1, 1)
        words = f"{style.paint(name, 'bold')} {fit(describe(self.kind, self.arguments), room)}"
        return f"{self.indent}{style.paint('○', 'cyan')} {words}"


def call_lines(call: CallFinished, arguments: dict[str, Any], style: Style, indent: str = "") -> list[str]:
    """One line, unless the window is too narrow for it."""
    name = one_line(call.name)
    took = duration(call.seconds) if call.seconds and call.outcome != "denied" else ""
    figures = dotted(fit(one_line(call.summary), 100), took)
    outcome = f" · {figures}" if figures else ""
    room = style.width() - cells(f"{indent}✓ {name} ")
    if room - cells(outcome) >= _MIN_ROOM:
        room -= cells(outcome)
    mark = style.paint("✗", "red") if call.is_error else style.paint("✓", "green")
    words = f"{style.paint(name, 'bold')} {fit(describe(call.kind, arguments), room)}".rstrip()
    return style.wrap(f"{indent}{mark} {words}{style.dim(outcome)}")


def excerpt(call: CallFinished, style: Style, *, diff: bool = True) -> list[str]:
    """The start of an edit, the end of a command's output, or why the call failed."""
    if call.diff and diff:
        lines = list(islice(diff_lines(call.diff, style), _DIFF_LINES + 1))
        return lines if len(lines) <= _DIFF_LINES else [*lines[:-1], style.dim("    … the diff goes on")]
    if call.kind == "execute":
        output = call.output.strip("\n")
        if not output.strip():
            return []
        # The last line often says what went wrong, so it gets more room than the others.
        last = fit(_last_drawn(output.rpartition("\n")[2]), _LAST_LINE_ROWS * style.width())
        return tail(output, style)[:-1] + [style.dim(row) for row in style.wrap(f"  │ {last}", "  │ ")]
    if call.is_error:
        lines = strip_controls(call.output[:600]).strip().split("\n")[:_OUTPUT_LINES]
        return [style.dim(row) for line in lines for row in style.wrap(f"  {line}")]
    return []


def tail(output: str, style: Style, *, whole: bool = True) -> list[str]:
    """The last lines of some output, each cut to the width. If it is `whole`, the others are counted."""
    lines = output.strip("\n").rsplit("\n", _OUTPUT_LINES)
    if earlier := lines[0].count("\n"):
        lines[0] = f"… {counted(earlier + 1, 'earlier line')}" if whole else lines[0].rpartition("\n")[2]
    width = style.width()
    return [style.dim(fit(f"  │ {_last_drawn(line)}", width)) for line in lines if output.strip()]


def _last_drawn(line: str) -> str:
    """What a progress bar left on its line."""
    return strip_controls(line.rstrip("\r").rpartition("\r")[2][:1000]).expandtabs(4)


def in_full(call: CallFinished, arguments: dict[str, Any], style: Style) -> list[str]:
    """All of a call: the arguments that its line may have cut, its diff and its output."""
    lines = []
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if (len(text) > 30 or "\n" in text) and not (call.diff and key in IN_THE_DIFF):
            lines += [style.dim(f"  {one_line(key)}:"), *escape_controls(text).split("\n")]
    if lines:
        lines.append(style.dim("  result:"))
    if call.diff:
        lines += diff_lines(call.diff, style)
    return lines + strip_controls(call.text).rstrip("\n").split("\n")


@dataclass
class AttemptLine:
    """Follows one attempt's events. Its line is redrawn while it runs, and printed once it has ended."""

    number: int
    attempt: Attempt
    steps: int = 0
    cost: float | None = 0.0
    doing: str = "getting ready"
    arguments: dict[str, Arguments] = field(default_factory=dict)  # of its calls, by id

    def follow(self, event: events.Event) -> None:
        match event:
            case events.StepStarted():
                self.steps = event.step
                self.doing = "waiting for the model"
            case events.Delta():
                self.doing = "thinking" if event.kind == "thinking" else "writing"
            case events.Replied():
                self.cost = add_cost(self.cost, event.cost_usd)
            case events.CallStarted():
                self.arguments[event.id] = event.arguments
                self.doing = title(event.name, event.kind, event.arguments)
            case events.Progress() if event.text:
                self.doing = one_line(event.text.lower())
            case events.Retrying():
                self.doing = "retrying"

    def live(self, style: Style) -> str:
        words = dotted(self._name(), f"step {self.steps}" if self.steps else "", dollars(self.cost), self.doing)
        return f"{style.paint('○', 'cyan')} {fit(words, style.width() - 3)}"

    def ended(self, style: Style) -> list[str]:
        attempt = self.attempt
        mark, colour, outcome = {"done": ("✓", "green", "passed"), "interrupted": ("·", "dim", "stopped")}.get(
            attempt.status, ("✗", "red", attempt.status)
        )
        reason = f": {fit(one_line(attempt.reason), 200)}" if attempt.reason else ""
        figures = style.dim(
            f" · {dotted(counted(self.steps, 'step') if self.steps else '', dollars(attempt.cost_usd))}"
        )
        return style.wrap(f"{style.paint(mark, colour)} {self._name()} · {outcome}{reason}{figures}")

    def _name(self) -> str:
        return dotted(f"attempt {self.number}", one_line(f"{self.attempt.model} {self.attempt.effort or ''}".strip()))

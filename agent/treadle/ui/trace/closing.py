"""The lines that end a turn: how it ended, what was denied, what changed and what it cost."""

from treadle.result import Check, Result
from treadle.ui.text.escaping import one_line, strip_controls
from treadle.ui.text.numbers import dollars, dotted, duration, traffic
from treadle.ui.text.style import Style, fit
from treadle_tools.text import counted, listed

_MARKS = {"done": ("●", "green"), "error": ("■", "red"), "unverified": ("■", "red"), "refused": ("■", "red")}
_MAX_NAMES = 8


def closing_lines(result: Result, style: Style, *, flags: bool = True) -> list[str]:
    """`flags` names the option that would have allowed each denied call."""
    mark, colour = _MARKS.get(result.status, ("■", "yellow"))
    reason = " ".join(strip_controls(result.reason or "").split())
    heading = style.paint(f"{mark} {result.status}", f"bold {colour}") + (f": {reason}" if reason else "")
    usage = result.usage
    cached = f"{usage.cache_hit_rate:.0%} cached" if usage.cache_read_input_tokens else ""
    spent = dotted(counted(result.steps, "step"), traffic(usage), cached, dollars(result.cost_usd))
    figures = style.dim(dotted(spent, duration(result.seconds)))
    lines = [heading, f"  {figures}"] if len(reason) > 20 else [heading + style.dim(" · ") + figures]
    for denial in result.denied:
        advice = style.dim(f" · {one_line(denial.flag)} allows it") if flags else ""
        lines.append(f"  {style.paint('denied', 'yellow')} {fit(one_line(denial.action), 200)}{advice}")
    if result.verify:
        lines.append(f"  {check_line(result.verify, style)}")
        if result.verify.changed_tests:
            lines.append(f"  {style.paint('test files changed', 'yellow')} {_names(result.verify.changed_tests)}")
    if result.changed:
        lines.append(f"  {style.dim('changed')} {_names(result.changed)}")
    if id := result.draft:
        lines.append(
            f"  {style.paint('in draft', 'cyan')} {one_line(id)}{style.dim(' · diff, apply or drop it by this id')}"
        )
    return [row for line in lines for row in style.wrap(line)]


def check_line(check: Check, style: Style) -> str:
    if check.passed:
        return f"{style.paint('check passed', 'green')} {one_line(check.command)}"
    outcome = "timed out" if check.exit_code is None else f"exit {check.exit_code}"
    return f"{style.paint('check failed', 'red')} {one_line(check.command)}{style.dim(f' · {outcome}')}"


def _names(paths: list[str]) -> str:
    return listed(map(one_line, paths[:_MAX_NAMES]), len(paths))

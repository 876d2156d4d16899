"""The line that the trace gives an attempt: redrawn while it runs, and printed once it has ended."""

from dataclasses import dataclass, field

from treadle import events
from treadle.result import Attempt, add_cost
from treadle.ui.text.calls import title
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import dollars, dotted
from treadle.ui.text.style import Style, fit
from treadle_tools.output import Arguments
from treadle_tools.text import counted


@dataclass
class AttemptLine:
    """Follows one attempt's events."""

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

"""Turns events into the lines of the trace, for the REPL, `--task` and `treadle show` alike."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from treadle import events
from treadle.result import Result
from treadle.ui.text.escaping import one_line, strip_controls
from treadle.ui.text.numbers import dollars, dotted, duration, tokens, traffic
from treadle.ui.text.style import Style, fit
from treadle.ui.trace import call_view
from treadle.ui.trace.call_view import AttemptLine, Running
from treadle.ui.trace.closing import check_line, closing_lines
from treadle.ui.trace.markdown.lines import LineStream, ThinkingStream
from treadle_tools.text import counted

_REQUEST_LINES = 12
_MAX_RUNNING = 4  # calls shown while they run
_NESTED = "  ↳ "


class Narrator:
    """Follows a turn's events, writes its finished lines, and knows what is still under way.

    `headings` is for a log: each step gets its number and its cost, and Treadle's notes to the model are shown.
    """

    def __init__(
        self, style: Style, write: Callable[[list[str]], None], *, headings: bool = False, full: bool = False
    ) -> None:
        self.style = style
        self.activity = ""  # what the turn is waiting for
        self.progress = ""
        self.running: dict[str, Running] = {}
        self.attempts: dict[str, AttemptLine] = {}  # of this turn, by id
        self._write = write
        self._headings = headings
        self._full = full
        self._stream: LineStream | None = None
        self._kind = ""  # of the deltas that the stream is taking
        self._streamed: set[str] = set()  # the kinds that came as deltas in this step
        self._call_size = 0
        self._held: list[str] | None = None  # lines that wait for a question to be answered
        self._just_asked = ""  # the id of the call whose proposal a person has just been shown
        self._verdicts: set[str] = set()  # of this turn
        self._introduced = ""  # the delegate whose calls were written last
        self._gap = False  # a blank line is owed before the next one
        self._begun = False

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Delta():
                self._delta(event)
            case events.TurnStarted():
                self.request(event.text)
            case events.Told(by="user"):
                self.request(event.text)
            case events.Told() if self._headings:
                self._note(event.text)
            case events.StepStarted():
                self._begin_step(event.step)
            case events.Replied(cost_only=True):
                pass
            case events.Replied():
                self._replied(event)
            case events.Retrying():
                self._retrying(event)
            case events.CallStarted():
                self.running[event.id] = Running(event.name, event.arguments, event.kind)
                self.activity = "Running"
            case events.CallOutput() if call := self.running.get(event.id):
                call.add(event.text)
            case events.Decided():
                self._decided(event)
            case events.CallFinished():
                self._finish_call(event)
            case events.StepFinished():
                self._finish_step(event)
            case events.AttemptChanged():
                self._attempt_changed(event)
            case events.Delegated() if event.id in self.attempts:
                self._attempted(event.id, event.event)
            case events.Delegated():
                self._delegated(event.id, event.event)
            case events.Checked(check=check) if not check.passed:  # the closing lines tell of a pass
                self.section([check_line(check, self.style), *self._check_output(check.output)])
            case events.Compacted():
                sizes = f"{tokens(event.tokens_before)} → {tokens(event.tokens_after)} tokens"
                summary = strip_controls(event.summary).strip().splitlines()
                self.section([self.style.paint(f"Compacted: {sizes}", "bold"), *map(self.style.dim, summary)])
            case events.Pruned():
                words = f"Pruned {tokens(event.tokens)} tokens of old results. The model can recall them."
                self.section([self.style.dim(words)])
            case events.Repaired():
                self.warn(f"Repaired the history: {event.reason}")
            case events.Rewound():
                self.section([self.style.dim(f"Went back to before turn {event.turn}.")])
            case events.Notice():
                self.warn(event.text)
            case events.Presented():
                self._present(event.text)
            case events.Progress():
                self.progress = one_line(event.text)
            case Result():
                self._finish_turn(event)

    def say(self, lines: Iterable[str]) -> None:
        """Write lines that are already drawn."""
        if self._held is not None:
            self._held += lines
        elif lines := list(lines):
            self._write(["", *lines] if self._gap and self._begun else lines)
            self._gap = False
            self._begun = True

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Hold back the lines of other calls, so that nothing comes between a proposal and its question."""
        self._held = []
        try:
            yield
        finally:
            held, self._held = self._held, None
            if held:
                self.section(held)

    def section(self, lines: Iterable[str]) -> None:
        """Write lines with a blank one either side."""
        self._gap = True
        self.say(lines)
        self._gap = True

    def warn(self, text: str) -> None:
        lines = f"! {strip_controls(text).strip()}".split("\n")
        self.say(self.style.paint(row, "yellow") for line in lines for row in self.style.wrap(line))

    def request(self, text: str) -> None:
        """The user's own words."""
        lines = strip_controls(text).strip("\n").split("\n")
        shown = lines if self._full or len(lines) <= _REQUEST_LINES + 1 else lines[:_REQUEST_LINES]
        drawn = [f"  {self.style.paint(line, 'bold')}" for line in shown]
        drawn[0] = self.style.paint("›", "bold cyan") + drawn[0][1:]
        if len(shown) < len(lines):
            drawn.append(self.style.dim(f"  … {counted(len(lines) - len(shown), 'more line')}"))
        self.section(drawn)

    def preview(self) -> list[str]:
        """The words that are still arriving and the calls that still run, placed as they will be once written."""
        lines = self._stream.preview() if self._stream else []
        lines += [line.live(self.style) for line in self.attempts.values() if line.attempt.status == "running"]
        for id in sorted(self.running)[-_MAX_RUNNING:]:  # the id of a delegate's call starts with the delegate's
            call = self.running[id]
            lines += [call.line(self.style), *call_view.tail(call.output, self.style, whole=False)]
        return ["", *lines] if lines and self._gap else lines

    def _check_output(self, output: str) -> list[str]:
        return strip_controls(output).splitlines() if self._full else call_view.tail(output, self.style)

    def _note(self, text: str) -> None:
        words = " ".join(strip_controls(text if self._full else text[:1000]).split())
        line = f"Told the model: {words}"
        self.say([self.style.dim(line if self._full else fit(line, self.style.width()))])

    def _begin_step(self, step: int) -> None:
        self.activity = "Waiting for the model"
        self._gap = True
        self._streamed.clear()
        if self._headings:
            self.say([self.style.paint(f"step {step}", "cyan")])

    def _delta(self, delta: events.Delta) -> None:
        self._streamed.add(delta.kind)
        if delta.kind != "call":
            self.activity = "Thinking" if delta.kind == "thinking" else "Writing"
            self._words(delta.kind, delta.text)
            return
        self._end_stream()
        self._call_size += len(delta.text)
        size = f" ({tokens(self._call_size)} characters)" if self._call_size > 999 else ""
        self.activity = f"Preparing {one_line(delta.tool) or 'a call'}{size}"

    def _words(self, kind: str, text: str) -> None:
        if self._stream is None or kind != self._kind:
            self._end_stream()
            self._stream = self._new_stream(kind)
            self._kind = kind
        self.say(self._stream.feed(text))

    def _present(self, markdown: str) -> None:
        self._end_stream()
        stream = self._new_stream("text")
        self.section([*stream.feed(markdown), *stream.close()])

    def _new_stream(self, kind: str) -> LineStream:
        if kind == "thinking":
            return ThinkingStream(self.style)
        if not self.style.styled:
            return LineStream(self.style)
        from treadle.ui.trace.markdown.blocks import MarkdownStream  # slow to import

        return MarkdownStream(self.style)

    def _end_stream(self) -> None:
        if self._stream:
            self.say(self._stream.close())
            self._stream = None
            self._gap = self.style.styled

    def _replied(self, reply: events.Replied) -> None:
        for block in reply.content:
            kind = block.get("type")
            if kind in ("text", "thinking") and kind not in self._streamed and block.get(kind):
                self._words(kind, block[kind])
                self._end_stream()
        self._end_stream()
        self.activity = "Working"
        self._call_size = 0
        if reply.stop == "cut_off":
            self.warn("The reply was cut off at the output limit.")

    def _retrying(self, retry: events.Retrying) -> None:
        self._end_stream()
        discarded = " The partial reply is discarded." if self._streamed else ""
        self.warn(f"{retry.reason.rstrip('.')}.{discarded} Retry {retry.attempt} in {duration(retry.delay)}.")
        self.activity = "Retrying"
        self._call_size = 0
        self._streamed.clear()

    def _decided(self, decision: events.Decided) -> None:
        self._verdicts.add(decision.verdict)
        if call := self.running.get(decision.call_id):
            call.since = time.monotonic()
        if self._streamed and decision.verdict != "refused":  # a stored log shows no question
            self._just_asked = "" if decision.verdict == "edited" else decision.call_id
            self._gap = False  # the call's line goes right under its proposal

    def _finish_call(self, call: events.CallFinished, parent: str = "") -> None:
        running = self.running.pop(parent + call.id, Running(call.name))
        asked, self._just_asked = call.id == self._just_asked, ""
        if parent != self._introduced and parent in self.running:
            self.say([self.running[parent].line(self.style)])
        self._introduced = parent
        lines = call_view.call_lines(call, running.arguments, self.style, _NESTED if parent else "")
        if self._full:
            lines += call_view.in_full(call, running.arguments, self.style)
        elif call.outcome == "interrupted":  # its text is advice for the model
            lines += call_view.tail(running.output, self.style, whole=False)
        elif not parent and not (asked and call.outcome == "denied"):  # they know that they said no
            lines += call_view.excerpt(call, self.style, diff=not asked)
        self.say(lines)
        for note in () if self._full else call.notes:
            self.warn(note)

    def _finish_step(self, step: events.StepFinished) -> None:
        if self._headings:  # in a conversation, the turn's closing line is enough
            figures = dotted(traffic(step.usage), dollars(step.cost_usd), duration(step.seconds))
            self._gap = False
            self.say(map(self.style.dim, self.style.wrap(f"  {figures}")))

    def _finish_turn(self, result: Result) -> None:
        if result.attempts and isinstance(result.answer, str):  # its words did not stream
            self._gap = True
            self._words("text", result.answer)
        self.attempts.clear()
        self._end_stream()
        their_choice = "no" in self._verdicts and "refused" not in self._verdicts
        self.section(closing_lines(result, self.style, flags=not their_choice))
        self.activity = ""
        self.running.clear()
        self._verdicts.clear()

    def _attempt_changed(self, event: events.AttemptChanged) -> None:
        line = self.attempts.setdefault(event.id, AttemptLine(event.number, event.attempt))
        line.attempt = event.attempt
        self.activity = "Making attempts"
        if event.attempt.status != "running":
            self.say(line.ended(self.style))

    def _attempted(self, id: str, event: events.Event) -> None:
        """A log has every call. On a screen, the live line is enough."""
        line = self.attempts[id]
        line.follow(event)
        match event:
            case events.CallFinished() if self._headings or self._full:
                self.say(call_view.call_lines(event, line.arguments.pop(event.id, {}), self.style, f"  {line.number} "))
            case events.Notice():
                self.warn(event.text)

    def _delegated(self, parent: str, event: events.Event) -> None:
        match event:
            case events.CallStarted():
                self.running[parent + event.id] = Running(event.name, event.arguments, event.kind, _NESTED)
            case events.CallFinished():
                self._finish_call(event, parent)
            case events.Notice():
                self.warn(event.text)


def retold(stored: Iterable[events.Event], style: Style, *, full: bool = False) -> list[str]:
    """The trace of events that are past."""
    lines: list[str] = []
    narrator = Narrator(style, lines.extend, full=full)
    for event in stored:
        narrator(event)
    return lines

"""Turns events into the protocol's updates, for a live turn and a stored session alike."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from acp import schema
from pydantic import BaseModel

from treadle import events
from treadle.result import Result
from treadle.ui.acp.content import CallContent, absolute, diff_content, edit_locations, fenced, plain, text_content
from treadle.ui.acp.markdown import InertMarkdown, inert
from treadle.ui.text import calls
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style, fit
from treadle.ui.trace.call_view import AttemptLine
from treadle.ui.trace.closing import closing_lines
from treadle.ui.trace.narrator import retold
from treadle_tools.output import ToolKind

_IN_THE_RESPONSE = ("error", "interrupted")  # the statuses that an editor shows by itself, but only live
_MAX_TITLE = 200
_LIVE_OUTPUT = 4000  # characters from the end of a running command's output
_REDRAW_SECONDS = 0.1  # each update repeats that output, so a chatty command must not send one for every line


@dataclass
class _OpenCall:
    kind: ToolKind
    title: str
    output: str = ""
    redraw: asyncio.TimerHandle | None = None


class Updates:
    """Follows one session's events, and sends what the editor should draw. Relative paths start from `cwd`."""

    def __init__(self, cwd: Callable[[], Path], send: Callable[[BaseModel], None]) -> None:
        self.cwd = cwd
        self.send = send
        self._calls: dict[str, _OpenCall] = {}
        self._attempts: dict[str, tuple[str, AttemptLine]] = {}  # by id: the id of the call that shows it, and its line
        self._streamed: set[str] = set()  # the kinds that came as deltas in this step
        self._speaker = ""  # the kind of words being sent, or "" after a call; an editor joins chunks of words
        self._markdown = InertMarkdown()  # of those words

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Delta(kind="text" | "thinking"):
                self._streamed.add(event.kind)
                self._words(event.kind, strip_controls(event.text))
            case events.Replied():
                self._replied(event)
            case events.Retrying():
                discarded = " The partial reply above is discarded." if self._streamed else ""
                self._streamed.clear()
                self.say(plain(f"{event.reason.rstrip('.')}.{discarded} Trying again."))
            case events.Notice():
                self.say(plain(event.text))
            case events.Presented():
                self.say(strip_controls(event.text))
            case events.AttemptChanged():
                self._attempt_changed(event)
            case events.Delegated() if event.id in self._attempts:
                self._attempted(event.id, event.event)
            case events.CallStarted() | events.CallOutput() | events.CallFinished() | events.Delegated():
                self._call_event(event, "")
            case Result():
                self._finish_turn(event)
            case events.Delta() | events.TurnStarted() | events.Told() | events.StepStarted() | events.StepFinished():
                pass
            case _:  # the rarer ones read as they do in the terminal
                self.lines(*retold([event], Style()))

    def replay(self, stored: list[events.Event]) -> None:
        for event in stored:
            if isinstance(event, events.TurnStarted) or (isinstance(event, events.Told) and event.by == "user"):
                self._fail_open_calls()
                self._user_message(event)
            elif isinstance(event, Result) and event.status in _IN_THE_RESPONSE:
                self.lines(*closing_lines(event, Style()))
            else:
                self(event)
        self._fail_open_calls()
        self.end_message()

    def say(self, markdown: str) -> None:
        """Treadle's own words, as a paragraph apart from the model's."""
        self._words("treadle", f"{markdown}\n\n")
        self.end_message()

    def lines(self, *lines: str) -> None:
        """Lines that were drawn for a terminal, whose columns need a fixed-width font."""
        if text := "\n".join(lines).strip("\n"):
            self.say(fenced(strip_controls(text)) if "\n" in text else plain(text))

    def end_message(self) -> None:
        """Something other than the agent's words comes next."""
        self._end_words("")

    def kind_of(self, call_id: str) -> ToolKind | None:
        """None unless the call is running, and has printed nothing yet."""
        call = self._calls.get(call_id)
        return call.kind if call and not call.output else None

    def _words(self, kind: str, text: str) -> None:
        if not text:
            return
        if kind != self._speaker:
            gap = "\n\n" if self._speaker and "thinking" not in (kind, self._speaker) else ""
            self._end_words(kind)
            text = gap + text
        self._send_words(self._markdown.feed(text))

    def _end_words(self, next_kind: str) -> None:
        self._send_words(self._markdown.end())
        self._markdown = InertMarkdown()
        self._speaker = next_kind

    def _send_words(self, markdown: str) -> None:
        if markdown:
            chunk = schema.AgentThoughtChunk if self._speaker == "thinking" else schema.AgentMessageChunk
            self.send(chunk(content=schema.TextContentBlock(text=markdown)))

    def _replied(self, reply: events.Replied) -> None:
        if reply.cost_only:
            return
        for block in reply.content:
            if (kind := block.get("type")) in ("text", "thinking") and kind not in self._streamed:
                self._words(kind, strip_controls(block.get(kind) or ""))
        self._streamed.clear()
        if self._speaker == "text" and reply.stop != "cut_off":  # which goes on in mid-sentence
            self._end_words("ended")

    def _user_message(self, event: events.TurnStarted | events.Told) -> None:
        self.end_message()
        self.send(schema.UserMessageChunk(content=schema.TextContentBlock(text=inert(strip_controls(event.text)))))
        for block in event.attachments:
            match block:
                case {"type": "image", "source": {"media_type": media_type, "data": data}}:
                    self.send(
                        schema.UserMessageChunk(content=schema.ImageContentBlock(data=data, mime_type=media_type))
                    )

    def _attempt_changed(self, event: events.AttemptChanged) -> None:
        """An attempt is shown as one call. Its edits are not, since they may never reach the workspace."""
        if event.id not in self._attempts:
            id = f"attempt-{os.urandom(6).hex()}"
            self._attempts[event.id] = (id, AttemptLine(event.number, event.attempt))
            self._start_call(id, events.CallStarted(id, f"attempt {event.number}", {}))
        id, line = self._attempts[event.id]
        line.attempt = event.attempt
        if event.attempt.status != "running":
            self._calls.pop(id, None)
            status: schema.ToolCallStatus = "completed" if event.attempt.status == "done" else "failed"
            self.send(schema.ToolCallProgress(tool_call_id=id, status=status, title=line.ended(Style())[0]))

    def _attempted(self, attempt_id: str, event: events.Event) -> None:
        id, line = self._attempts[attempt_id]
        line.follow(event)
        if isinstance(event, events.StepStarted | events.CallStarted):
            self.send(schema.ToolCallProgress(tool_call_id=id, title=line.live(Style())))
        elif isinstance(event, events.Notice):
            self(event)

    def _call_event(self, event: events.Event, parent: str) -> None:
        """A sub-agent's calls are shown after the call that started it, and their ids begin with that one's."""
        match event:
            case events.CallStarted():
                self._start_call(parent + event.id, event, "↳ " if parent else "")
            case events.CallOutput() if call := self._calls.get(id := parent + event.id):
                call.output = (call.output + event.text)[-_LIVE_OUTPUT:]
                call.redraw = call.redraw or asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._redraw, id)
            case events.CallFinished():
                self._finish_call(parent + event.id, event)
            case events.Delegated():
                self._call_event(event.event, f"{parent}{event.id}/")
            case events.Notice():
                self(event)

    def _start_call(self, id: str, call: events.CallStarted, mark: str = "") -> None:
        title = fit(mark + calls.title(call.name, call.kind, call.arguments), _MAX_TITLE)
        self._calls[id] = _OpenCall(call.kind, title)
        self.end_message()
        self.send(
            schema.ToolCallStart(
                tool_call_id=id,
                title=title,
                kind=call.kind,
                status="in_progress",
                locations=self._locations(call),
                raw_input=call.arguments,
            )
        )

    def _locations(self, call: events.CallStarted) -> list[schema.ToolCallLocation] | None:
        if not call.path or call.kind not in ("read", "edit"):  # an editor would try to open a folder
            return None
        offset = call.arguments.get("offset")
        line = offset if type(offset) is int and 0 < offset < 1 << 31 else None
        return [schema.ToolCallLocation(path=absolute(call.path, self.cwd()), line=line)]

    def _redraw(self, id: str) -> None:
        call = self._calls[id]
        call.redraw = None
        self.send(schema.ToolCallProgress(tool_call_id=id, content=text_content(fenced(strip_controls(call.output)))))

    def _finish_call(self, id: str, result: events.CallFinished) -> None:
        if id not in self._calls:  # it was never run
            self._start_call(id, events.CallStarted(id, result.name, {}, result.kind))
        call = self._close(id)
        self.send(
            schema.ToolCallProgress(
                tool_call_id=id,
                title=call.title,  # an approval may have put its own there
                status="failed" if result.is_error else "completed",
                content=self._content(result, call.output) + text_content(*map(plain, result.notes)),
                locations=edit_locations(result.edits, self.cwd()) or None,
            )
        )

    def _content(self, result: events.CallFinished, live_output: str) -> CallContent:
        if result.edits:
            return diff_content(result.edits, self.cwd())
        if result.diff:
            return text_content(fenced(strip_controls(result.diff), "diff"))
        if result.outcome == "interrupted":  # its text is advice for the model
            return text_content(live_output and fenced(strip_controls(live_output)), "Interrupted.")
        text = strip_controls(result.output).strip("\n")
        content = text_content(text and fenced(text), plain(result.summary))
        for image in result.images:
            block = schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
            content.append(schema.ContentToolCallContent(content=block))
        return content

    def _close(self, id: str) -> _OpenCall:
        call = self._calls.pop(id)
        if call.redraw:
            call.redraw.cancel()
        return call

    def _fail_open_calls(self) -> None:
        for id in list(self._calls):
            self._close(id)
            self.send(schema.ToolCallProgress(tool_call_id=id, status="failed"))
        self._attempts.clear()

    def _finish_turn(self, result: Result) -> None:
        """The closing lines are shown where they say more than the protocol's stop reason can."""
        self._fail_open_calls()
        self._streamed.clear()
        self._end_words(self._speaker and "ended")
        if result.attempts and isinstance(result.answer, str):  # its words did not stream
            self.say(strip_controls(result.answer))
        if result.status not in ("done", *_IN_THE_RESPONSE) or result.verify or result.draft:
            self.lines(*closing_lines(result, Style(), flags=False))

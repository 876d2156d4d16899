"""What waits to be said to the model at its next step: the user's messages, and Treadle's own notes."""

from collections.abc import Sequence

from treadle.core.system_prompt import NestedInstructions
from treadle.events import Block, CallStarted, Compacted, Emit, Event, Notice, Told
from treadle.model.provider import sendable
from treadle.session.transcript import image_block, text_block
from treadle_tools.files.files import Files
from treadle_tools.output import ToolError


class Inbox:
    def __init__(self, files: Files, emit: Emit) -> None:
        self._files = files
        self._emit = emit
        self._notes: list[str] = []
        self._messages: list[tuple[str, Sequence[str]]] = []
        self._nested = NestedInstructions(files)

    @property
    def has_messages(self) -> bool:
        return bool(self._messages)

    def note(self, text: str) -> None:
        self._notes.append(text)

    def message(self, text: str, attachments: Sequence[str] = ()) -> None:
        if text.strip():
            self._messages.append((text, attachments))

    def take_messages(self) -> list[str]:
        messages, self._messages = self._messages, []
        return [text for text, _ in messages]

    def see(self, event: Event) -> None:
        if isinstance(event, CallStarted) and isinstance(path := event.arguments.get("path"), str):
            self._nested.touch(path)
        elif isinstance(event, Compacted):
            self._nested.forget()

    def deliver_notes(self) -> None:
        notes, self._notes = self._notes, []
        for text in [*notes, *self._nested.take()]:
            self._emit(Told(self.clean(text)))

    async def deliver(self) -> None:
        self.deliver_notes()
        while self._messages:
            text, paths = self._messages[0]
            attachments = await self.attach(paths)
            if self._messages:  # unless it was taken back meanwhile
                del self._messages[0]
                self._emit(Told(self.clean(text), "user", attachments))

    async def attach(self, paths: Sequence[str]) -> list[Block]:
        blocks = []
        for path in paths:
            try:
                output = await self._files.attach(path)
            except ToolError as error:
                self._emit(Notice(f"@{path} is not attached: {error}"))
                continue
            self._nested.touch(path)
            blocks += [text_block(self.clean(f"Attached, {path}:\n{output.text}")), *map(image_block, output.images)]
        return blocks

    def clean(self, text: str) -> str:
        """Text as the model and the log may have it."""
        return self._files.redact(sendable(text))

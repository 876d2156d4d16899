"""What waits to be said to the model at its next step: the user's messages, and Treadle's own notes."""

from collections.abc import Sequence

from treadle.events import Block, Emit, Notice, Told
from treadle.session.transcript import image_block, text_block
from treadle_tools.files.files import Files
from treadle_tools.output import ToolError
from treadle_tools.workspace import Workspace


class Inbox:
    """One agent's queue of things to be told. Everything is redacted on its way out."""

    def __init__(self, workspace: Workspace, files: Files, emit: Emit) -> None:
        self._workspace = workspace
        self._redact = workspace.secrets.redact
        self._files = files
        self._emit = emit
        self._notes: list[str] = []
        self._messages: list[tuple[str, Sequence[str]]] = []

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

    def deliver_notes(self) -> None:
        notes, self._notes = self._notes, []
        for text in notes:
            self._emit(Told(self._redact(text)))

    async def deliver_messages(self) -> None:
        while self._messages:
            text, paths = self._messages[0]
            blocks, attached = await self.attach(paths)
            if self._messages:  # unless it was taken back meanwhile
                del self._messages[0]
                self._emit(Told(self._redact(text), "user", blocks, attached))

    async def attach(self, paths: Sequence[str]) -> tuple[list[Block], list[str]]:
        """The content of the files that can be read, and the paths of those."""
        blocks: list[Block] = []
        attached = []
        for path in paths:
            try:
                await self._workspace.find_secrets()
                output = await self._files.attach(path)
            except ToolError as error:
                self._emit(Notice(f"@{path} is not attached: {error}"))
                continue
            attached.append(path)
            blocks += [text_block(self._redact(f"Attached, {path}:\n{output.text}")), *map(image_block, output.images)]
        return blocks, attached

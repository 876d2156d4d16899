"""One session that an editor has open."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from acp import Client, schema
from pydantic import BaseModel

from treadle.config.settings import Settings
from treadle.config.trust import decline, is_declined, is_trusted, trust
from treadle.core.frontend import Decision, Question
from treadle.errors import UsageError
from treadle.events import Compacted, Event, StepFinished
from treadle.result import Result
from treadle.session import index
from treadle.session.session import Session
from treadle.setup.places import Trusts
from treadle.ui.acp.content import fenced, plain
from treadle.ui.acp.menus import menus
from treadle.ui.acp.prompts import Prompt, read_prompt
from treadle.ui.acp.questions import Questions
from treadle.ui.acp.updates import Updates
from treadle.ui.acp.wire import Wire
from treadle.ui.slash import commands, options
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style
from treadle.wiring import build_harness
from treadle_tools.grants import Proposal
from treadle_tools.output import ToolError
from treadle_tools.tasks import cancel_once, finish


@dataclass(frozen=True)
class Editor:
    """The other end of the connection."""

    client: Client
    wire: Wire
    has_forms: bool


@dataclass(frozen=True)
class Outcome:
    """How a prompt ended. It has a result if it ran a turn to its end."""

    result: Result | None = None
    cancelled: bool = False


class Thread(Console):
    """The front end of one session. It runs prompts and commands, and keeps the editor's menus and usage up to date."""

    style = Style()
    omitted = ("clear", "resume", "fork", "exit")  # the editor's own list of threads does these

    def __init__(self, editor: Editor, load_settings: Callable[[Trusts], Settings]) -> None:
        self.id = ""
        self._editor = editor
        self._load_settings = load_settings
        self._untrusted: list[tuple[Path, bytes, str]] = []  # asked about at the first prompt
        self._held: list[BaseModel] | None = []  # updates that wait until the editor knows the id
        self._sent: dict[type, BaseModel] = {}  # the last of each update that replaces the one before
        self._options: dict[str, str] = {}  # the mode, model and effort that the editor shows
        self._chosen: dict[str, object] = {}  # those that the person chose in its menus
        self._one_prompt = asyncio.Lock()
        self._in_order = asyncio.Lock()  # keeps prompts in order while they are read
        self._missed: list[str] | None = None  # None between turns; gets the messages that a turn ended without
        self._cancels = 0
        self._prompt = Prompt()
        self._job: asyncio.Task[None] | None = None
        self._result: Result | None = None
        self._wants_reply = asyncio.Event()  # the job waits for the next prompt, as the answer to its question
        self._replies: asyncio.Queue[str] = asyncio.Queue()

    async def open(self, stored_id: str | None) -> None:
        """Raises UsageError for whatever the user has to mend first."""
        settings = replace(await asyncio.to_thread(self._load_settings, self._trusts), resume=stored_id)
        self._updates = Updates(lambda: self.harness.workspace.cwd, self._send)
        self.harness = build_harness(settings, self)
        await self.harness.open()
        self.id = self.harness.session.id
        self._questions = Questions(self._editor.client, self.id, self._updates)
        self._options = options.current(self.harness)

    def announce(self, history: list[Event] | None = None) -> None:
        """Start sending, now that the editor knows the id."""
        held, self._held = self._held or [], None
        self._updates.replay(history or [])
        for update in held:
            self._send(update)
        self._refresh()

    async def close(self) -> None:
        self.cancel()
        if self._job:
            await asyncio.wait([self._job])
        await self.harness.close()

    def cancel(self) -> None:
        """Stop the work in hand, and the prompts that wait behind it."""
        self._cancels += 1
        if self._job:
            cancel_once(self._job)

    async def set_option(self, id: str, value: object) -> None:
        if id == "mode":
            await options.choose(self.harness, id, value)
        else:
            async with self._one_prompt:  # as in the terminal, a turn keeps its model
                await options.choose(self.harness, id, value)
        self._chosen[id] = value
        self._refresh_options()

    async def prompt(self, blocks: list[BaseModel]) -> Outcome:
        """A message that comes during a turn joins it, and is answered with it. Anything else waits for its end."""
        cancels = self._cancels
        async with self._in_order:
            was_taken = await self._steer(blocks)
        async with self._one_prompt:
            if was_taken and was_taken():
                return Outcome(self._result, cancels != self._cancels)
            reply = await self._as_reply(self._job, blocks) if self._job else None
            if cancels != self._cancels:
                return Outcome(cancelled=True)
            self._updates.end_message()
            self._result = None
            self._wants_reply.clear()
            if self._job and reply is not None:
                self._replies.put_nowait(reply)
            else:
                self._job = asyncio.create_task(self._handle(blocks))
            await self._wait(self._job)
            self._refresh()
            return Outcome(self._result, cancels != self._cancels)

    async def _steer(self, blocks: list[BaseModel]) -> Callable[[], bool] | None:
        """Hand a message to the running turn, if any. The function then tells whether the turn took it."""
        if self._missed is None:
            return None
        prompt = await self._read(blocks)
        missed = self._missed
        if missed is None or self._wants_reply.is_set() or commands.name_in(prompt.typed) or not prompt.text.strip():
            return None
        self.harness.agent.inbox.message(prompt.text, prompt.paths)
        return lambda: prompt.text not in missed

    async def _as_reply(self, job: asyncio.Task[None], blocks: list[BaseModel]) -> str | None:
        """The prompt as the answer to the job's question. A slash command is no answer: it cancels the job."""
        prompt = await self._read(blocks)
        if not (commands.name_in(prompt.typed) or job.cancelling() or job.done()):
            if prompt.paths:
                self.harness.agent.inbox.message("These go with my answer.", prompt.paths)
            return prompt.text
        cancel_once(job)
        await asyncio.wait([job])
        return None

    async def _read(self, blocks: list[BaseModel]) -> Prompt:
        prompt = await asyncio.to_thread(read_prompt, blocks, self.harness.drafting.real)
        if prompt.quoted:
            await self.harness.workspace.find_secrets()  # so that any in a selection are redacted
        return prompt

    async def _wait(self, job: asyncio.Task[None]) -> None:
        """Until the job ends, or wants a reply."""
        asking = asyncio.create_task(self._wants_reply.wait())
        try:
            await asyncio.wait([job, asking], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:  # the editor has taken its request back, or has gone
            cancel_once(job)
            raise
        finally:
            asking.cancel()
        if job.done():
            self._job = None
            if not job.cancelled():
                job.result()

    async def _handle(self, blocks: list[BaseModel]) -> None:
        await self._ask_for_trust()
        prompt = self._prompt = await self._read(blocks)
        if not commands.name_in(prompt.typed):
            await self.run_turn(prompt.typed)
            return
        try:
            await commands.dispatch(self, prompt.typed)
        except (UsageError, ToolError, OSError) as error:
            self.say(str(error))

    def _trusts(self, path: Path, data: bytes, wants: str) -> bool:
        if not (trusted := is_trusted(path, data)) and not is_declined(path, data):
            self._untrusted.append((path, data, wants))
        return trusted

    async def _ask_for_trust(self) -> None:
        """An editor can be asked nothing before it has the session's id, so the session began without these files."""
        agreed = False
        for path, data, wants in self._untrusted:
            match await self._questions.trust(str(path), data.decode("utf-8-sig", "replace"), wants):
                case "trust":
                    trust(path, data)
                    agreed = True
                case "never":
                    decline(path, data)
        self._untrusted = []
        if agreed:
            await finish(self._reopen())

    async def _reopen(self) -> None:
        """Go on with the same session, under the settings as they now are. The person's choices in the menus stay."""
        old = self.harness
        settings = await asyncio.to_thread(self._load_settings, lambda path, data, _: is_trusted(path, data))
        new = build_harness(settings, self)
        await new.open()
        await old.close()
        self.harness = new
        path = old.session.path
        await new.use_session(Session.resume(path, new.dirs) if path.exists() else Session(path, new.dirs))
        for id, value in self._chosen.items():
            await options.choose(new, id, value)

    async def run_turn(self, text: str) -> None:
        missed = self._missed = []
        try:
            await self.harness.run_turn(replace(self._prompt, typed=text).text, self._prompt.paths)
        finally:
            self._missed = None
            missed += self.harness.agent.inbox.take_messages()

    def tell(self, *lines: str) -> None:
        self._updates.lines(*lines)

    def say(self, words: str) -> None:
        self._updates.say(plain(words))

    def offer(self, text: str) -> None:
        self._updates.say(f"You had said:\n\n{fenced(strip_controls(text))}")

    def on_event(self, event: Event) -> None:
        self._updates(event)
        if isinstance(event, Result):
            self._result = event
        elif isinstance(event, StepFinished | Compacted):
            self._refresh_usage()
        self._refresh_options()

    async def approve(self, proposal: Proposal) -> Decision:
        return await self._questions.approve(proposal)

    async def ask(self, question: Question) -> str | None:
        if self._held is not None:  # the editor doesn't know of the session yet
            return None
        # An editor can be set to press every "allow" by itself, which is no answer to the model's question.
        if question.options and not (question.by_model and self._editor.has_forms):
            return await self._questions.choose(question)
        if self._editor.has_forms:
            return await self._questions.fill_in(question)
        self.say(question.text)
        if question.default:
            self._updates.say(fenced(strip_controls(question.default)))
        self.say(
            "Send the whole new text as your next message." if question.default else "Your next message is the answer."
        )
        self._wants_reply.set()
        return await self._replies.get()

    def _send(self, update: BaseModel) -> None:
        if self._held is None:
            self._editor.wire.update(self.id, update)
        else:
            self._held.append(update)

    def _send_if_new(self, update: BaseModel) -> None:
        if self._sent.get(type(update)) != update:
            self._sent[type(update)] = update
            self._send(update)

    def _refresh(self) -> None:
        self._refresh_options()
        self._send_if_new(schema.AvailableCommandsUpdate(available_commands=self._commands()))
        if self.harness.session.turns:
            self._refresh_usage()
            self._send_if_new(schema.SessionInfoUpdate(title=index.title(self.harness.session.path)))

    def _commands(self) -> list[schema.AvailableCommand]:
        offered = []
        for name, summary in commands.summaries(self).items():
            hint = command.arguments if (command := commands.find(f"/{name}")) else "[TEXT]"
            takes = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None
            offered.append(schema.AvailableCommand(name=name, description=summary, input=takes))
        return offered

    def _refresh_options(self) -> None:
        if self._held is None and (now := options.current(self.harness)) != self._options:
            if now["mode"] != self._options["mode"]:
                self._send(schema.CurrentModeUpdate(current_mode_id=now["mode"]))
            self._send(schema.ConfigOptionUpdate(config_options=menus(self.harness)))
            self._options = now

    def _refresh_usage(self) -> None:
        session = self.harness.session
        cost = None if session.cost_usd is None else schema.Cost(amount=round(session.cost_usd, 6), currency="USD")
        self._send_if_new(
            schema.UsageUpdate(used=session.transcript.tokens, size=self.harness.model.info.window, cost=cost)
        )

"""Asks the model for its next reply, keeping the history small enough and sound enough to be accepted."""

import re
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from treadle.core.budget import Budget
from treadle.events import Emit, Event, Notice, Progress, Replied
from treadle.model.client import Model
from treadle.model.provider import SUMMARY, ModelError, Rejected, Reply, TooLong
from treadle.session import compaction
from treadle.session.repair import repair
from treadle.session.transcript import CHARS_PER_TOKEN, Transcript

MAX_MENDS = 3  # of one request

_STATED_WINDOW = re.compile(r"> (\d+) maximum|context size \((\d+) tokens")


@dataclass
class Conversation:
    transcript: Transcript
    model: Model
    emit: Emit  # also applies the event to the history
    changed_files: Callable[[], Awaitable[list[str]]]

    @property
    def room(self) -> int:
        """Characters for the results of one step: no more than compaction keeps whole."""
        return int(self.model.info.window * compaction.STEP_SHARE * CHARS_PER_TOKEN)

    async def ask(self, budget: Budget, keep: Collection[str]) -> Reply:
        """Only a reply with one of the stop reasons in `keep` enters the history. Others come back empty."""
        started, emit = time.monotonic(), partial(self._charge, budget)
        reply = await self._accepted_reply(emit)
        reply = replace(
            reply, content=self.transcript.with_valid_ids(reply.content) if reply.stop_reason in keep else []
        )
        emit(self.model.replied(reply, started))
        return reply

    async def make_room(self, budget: Budget) -> None:
        if compaction.is_full(self.transcript, self.model.info.window):
            await self.compact(budget)

    async def compact(self, budget: Budget, focus: str = "") -> None:
        def quietly(event: Event) -> None:
            if isinstance(event, Replied):
                self._charge(budget, event)

        started, summary = time.monotonic(), ""
        request = compaction.summary_request(self.transcript, self.model.info.window, focus)
        self.emit(Progress("Compacting the conversation"))
        try:
            with suppress(ModelError):
                reply = await self.model.reply(request, quietly)
                quietly(self.model.replied(Reply([], SUMMARY, reply.usage), started))
                summary = reply.text if reply.stop_reason in ("end_turn", "max_tokens") else ""
        finally:
            self.emit(Progress(""))
        self.emit(compaction.compact(self.transcript, self.model.info.window, summary, await self.changed_files()))

    async def trim(self, *, keep: bool = True) -> None:
        """Compact with no help from the model, unless the history is too short to gain by it."""
        changed = await self.changed_files()
        compacted = compaction.compact(self.transcript, self.model.info.window, "", changed, keep=keep)
        if compacted.tokens_after < compacted.tokens_before:
            self.emit(compacted)

    async def _accepted_reply(self, emit: Emit) -> Reply:
        for mends in range(MAX_MENDS):
            try:
                return await self.model.reply(self.transcript.request(), emit)
            except TooLong as error:
                self._learn_window(str(error))
                emit(Notice(f"The conversation no longer fits. {error}"))
                await self.trim(keep=mends == 0)
            except Rejected as error:
                if not (mend := repair(self.transcript, str(error))):
                    raise
                emit(mend)
        return await self.model.reply(self.transcript.request(), emit)

    def _learn_window(self, complaint: str) -> None:
        if stated := _STATED_WINDOW.search(complaint):
            window = min(self.model.info.window, int(stated[1] or stated[2]))
            self.model.info = replace(self.model.info, window=window)

    def _charge(self, budget: Budget, event: Event) -> None:
        if isinstance(event, Replied):
            budget.spent.charge(event.usage, event.cost_usd, self.model.info.dearest_cost(event.usage))
        self.emit(event)

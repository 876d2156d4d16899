"""Takes a turn over, and has attempts do it: `race` at a time, on each rung until one passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.providers import Rung
from treadle.core.hooks import AgentState, Ending, Hook, TurnState
from treadle.errors import UsageError
from treadle.events import Notice
from treadle.features.attempts.attempt import Trying
from treadle.features.verify.hook import Verify
from treadle.model.client import Model
from treadle.result import Result
from treadle.session.drafts import Draft, DraftInfo
from treadle_tools.tasks import finish
from treadle_tools.text import first_names

if TYPE_CHECKING:  # slow to import, and most runs make no attempts
    from treadle.features.attempts.arenas import Arena


class Attempts(Hook):
    """With neither a race nor any rungs, it does nothing."""

    def __init__(self, race: int | None, rungs: Sequence[str], copies: Path) -> None:
        self._wanted = bool(race or rungs)
        self._race = race or 1
        self._rungs = [Rung.parse(rung) for rung in rungs] or [Rung()]
        self._copies = copies
        self._arena: Arena | None = None
        self._chosen: Trying | None = None

    async def for_attempt(self, turn: TurnState) -> None:
        return None

    async def start(self, agent: AgentState) -> None:
        if self._wanted:
            await self._models(agent)  # so that a wrong name fails before anything is spent

    def check_usage(self, turn: TurnState) -> None:
        if self._wanted and not _command(turn):
            raise UsageError("--race and --escalate need --verify, to tell which attempt to keep")

    async def take_over(self, turn: TurnState) -> Ending | None:
        if not self._wanted or turn.agent.gate.read_only:
            return None
        arena = self._arena = await self._choose_arena(turn)
        ending = Ending("interrupted")
        try:
            ending = await self._climb(turn, arena)
            if arena.left:
                ending = replace(ending, reason=f"{ending.reason or ending.status}. {_left_behind(arena)}")
        finally:
            await finish(self._wind_up(turn, arena, ending))
        return ending

    async def after_turn(self, turn: TurnState, result: Result) -> Result:
        arena, self._arena = self._arena, None
        chosen, self._chosen = self._chosen, None
        made = sorted(arena.finished if arena else (), key=lambda attempt: attempt.number)
        return replace(result, attempts=[replace(attempt.record, chosen=attempt is chosen) for attempt in made])

    async def _models(self, agent: AgentState) -> list[Model]:
        models = [agent.model.derive(rung.model, rung.effort) for rung in self._rungs]
        for model in models:
            await model.open()
        return models

    async def _choose_arena(self, turn: TurnState) -> Arena:
        from treadle.features.attempts.arenas import InCopies, InPlace

        arena = InCopies(turn, self._copies)
        works = False
        try:
            if works := await arena.works():
                return arena
        finally:
            if not works:
                await finish(arena.close())
        if self._race > 1:
            turn.agent.emit(Notice("Private copies can't stand in for the workspace here, so attempts take turns."))
        return InPlace(turn, self._copies)

    async def _climb(self, turn: TurnState, arena: Arena) -> Ending:
        numbers = count(1)
        for model in await self._models(turn.agent):
            if limit := turn.budget.reached():
                return Ending("limit", limit)
            winner = await arena.race([Trying(turn, next(numbers), model) for _ in range(self._race)])
            if winner:
                async with turn.budget.clock():
                    failure = await arena.apply(winner)
                    self._chosen = None if failure else winner
                    turn.check = winner.check and replace(winner.check, passed=not failure)
                    return failure or winner.ending
            turn.check = next((attempt.check for attempt in reversed(arena.finished) if attempt.check), None)
            if arena.left:
                break
        limit = turn.budget.reached()
        return Ending("limit", limit) if limit else arena.finished[-1].ending

    async def _wind_up(self, turn: TurnState, arena: Arena, ending: Ending) -> None:
        """Keep what was not applied, and tell the conversation, which has seen none of the attempts."""
        agent = turn.agent
        if copy := await arena.close():
            subfolder = str(agent.workspace.options.subfolder)
            info = DraftInfo(agent.session, turn.prompt, ending.status, _command(turn), subfolder, is_attempt=True)
            turn.draft = Draft(copy, info).save().id
            copy.release()
        if self._chosen:
            agent.inbox.note(
                f"Another agent did that task. Its changes are in the workspace. It said:\n{ending.answer}"
            )
        else:
            why = ending.reason or ending.status
            kept = "Their other changes were not applied." if arena.left else "None of their changes were applied."
            agent.inbox.note(f"Other agents tried that task and failed ({why}). {kept}")
        agent.inbox.deliver_notes()


def _left_behind(arena: Arena) -> str:
    return f"No more attempts were made, as these could not be taken back: {first_names(arena.left)}"


def _command(turn: TurnState) -> str | None:
    return next((hook.command for hook in turn.agent.hooks if isinstance(hook, Verify)), None)

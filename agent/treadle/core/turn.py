"""A user's turn, from the prompt to the result: it is logged, checkpointed, and always ends in good order."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from treadle.core.executor import Executor
from treadle.core.hooks import Ending, TurnState
from treadle.core.toolbox import Toolbox
from treadle.errors import UsageError
from treadle.events import Notice, TurnStarted
from treadle.result import Result
from treadle.session.session import Session
from treadle.session.transcript import estimate
from treadle_tools.output import ToolError
from treadle_tools.tasks import cancel_once, finish, first_error

MAX_PROMPT = 0.45  # of the window, so that compaction can always carry it over whole


class Turn:
    """Runs the executor in a task that can be interrupted, and makes a `Result` of however that ends."""

    def __init__(
        self, state: TurnState, session: Session, toolbox: Toolbox, sandbox_name: Callable[[], Awaitable[str | None]]
    ) -> None:
        self._state = state
        self._agent = state.agent
        self._session = session
        self._toolbox = toolbox
        self._sandbox_name = sandbox_name
        self._work: asyncio.Task[Ending] | None = None

    async def run(self, attachments: Sequence[str]) -> Result:
        """Raises UsageError for a prompt that can't be sent. Every other end is a result."""
        prompt = self._state.whole_prompt
        if not prompt.strip():
            raise UsageError("the task is empty")
        info = self._agent.model.info
        if (tokens := estimate(prompt, info.chars_per_token)) > (most := int(info.window * MAX_PROMPT)):
            raise UsageError(f"the message is too long ({tokens:,} tokens; at most {most:,}). Put it in a file")
        for hook in self._agent.hooks:
            hook.check_usage(self._state)
        self._agent.gate.begin_turn(self._state.budget)
        self._work = asyncio.create_task(self._execute(attachments))
        concluding = asyncio.create_task(self._conclude(self._work))
        try:
            await asyncio.wait([concluding])
        except asyncio.CancelledError:
            self.interrupt()
            await finish(concluding)  # the commands end, and the log gets its result
            raise
        return concluding.result()

    def interrupt(self) -> None:
        if self._work:
            cancel_once(self._work)

    async def _execute(self, paths: Sequence[str]) -> Ending:
        agent = self._agent
        session = self._session
        prompt = self._state.prompt
        async with self._state.budget.clock():
            for hook in agent.hooks:
                await hook.prepare(agent)
        agent.tools = self._toolbox.tools(agent.hooks)
        if self._state.piped:  # such as a diff, which may show a secret file
            await agent.workspace.find_secrets()
            self._state.piped = agent.workspace.secrets.redact(self._state.piped)
        blocks, attached = await agent.inbox.attach(paths)
        for notice in agent.workspace.checkpoints.take_notices(session.id):
            agent.inbox.note(notice)
        session.begin(prompt)
        self._state.unsettled_since = session.last_done + 1
        self._state.number = session.last_turn + 1
        request = TurnStarted(self._state.number, prompt, time.time(), blocks, attached)
        agent.workspace.checkpoints.begin_turn(session.id, request.turn, prompt)
        ending = await Executor(self._state).run(request)
        return self._failure_despite_answer(ending) or ending

    def _failure_despite_answer(self, ending: Ending) -> Ending | None:
        """Return error or blocked if a checkpoint failed or a call was refused, unless a check has passed."""
        gate = self._agent.gate
        if ending.status not in ("done", "unverified", "gave_up") or self._state.verified:
            return None
        if failure := self._agent.workspace.checkpoints.failure:
            return Ending("error", failure)
        if not gate.blocked:
            return None
        why = "the session is read-only" if gate.read_only else "a call needed approval"
        return Ending("blocked", why, ending.reason if ending.status == "gave_up" else ending.answer)

    async def _conclude(self, work: asyncio.Task[Ending]) -> Result:
        await asyncio.wait([work])
        agent = self._agent
        spent = self._state.budget.spent
        ending = _ending(work)
        changed = await self._end_checkpoints()
        is_priced = spent.cost or agent.model.info.price
        result = Result(
            status=ending.status,
            reason=ending.reason and agent.workspace.secrets.redact(ending.reason),
            answer=ending.answer,
            steps=spent.steps,
            seconds=round(spent.seconds, 3),
            cost_usd=round(spent.cost, 6) if is_priced and spent.cost is not None else None,
            usage=spent.usage,
            changed=changed,
            denied=list(agent.gate.denied),
            sandbox=await self._sandbox_name(),
            session=self._session.id,
            draft=self._state.draft,
        )
        for hook in agent.hooks:
            try:
                result = await hook.after_turn(self._state, result)
            except (ToolError, OSError) as error:
                agent.emit(Notice(str(error)))
        agent.emit(result)
        return result

    async def _end_checkpoints(self) -> list[str]:
        """Returns the paths that the turn changed."""
        try:
            effect = await self._agent.workspace.checkpoints.end_turn()
        except (ToolError, OSError) as error:
            self._agent.emit(Notice(str(error)))
            return []
        for note in effect.notes:
            self._agent.emit(Notice(note))
        return sorted(map(self._agent.workspace.checkpoints.name, effect.paths))


def _ending(work: asyncio.Task[Ending]) -> Ending:
    if work.cancelled():
        return Ending("interrupted")
    if not (raised := work.exception()):
        return work.result()
    error = first_error(raised)
    expected = isinstance(error, OSError | ToolError | UsageError)
    return Ending("error", str(error) if expected else f"{type(error).__name__}: {error}")

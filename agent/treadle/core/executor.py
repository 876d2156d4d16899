"""The loop: ask the model, run its calls, hand back the results, and repeat until something ends the turn."""

from dataclasses import replace

from treadle.core.budget import LoopWatch, Reservation
from treadle.core.conversation import Conversation
from treadle.core.dispatch import Dispatcher
from treadle.core.frontend import YES_OR_NO, Question
from treadle.core.hooks import Continue, Ending, TurnState
from treadle.events import Notice, StepFinished, StepStarted, Told, TurnStarted
from treadle.model.provider import ModelError, Reply
from treadle.result import Usage
from treadle.session import compaction

MIN_OUTPUT = 8000  # tokens; with room for fewer, a request waits for the others under way
MAX_UNFINISHED = 4  # replies in a row that are cut off, paused or discarded
_CUT_OFF = ("cut_off", "window_full")

CUT_CALL = "Not run: your reply was cut off at the output limit. Work in smaller parts: write a little, then add to it."
CUT_TEXT = "Your reply was cut off at the output limit. Go on from exactly where it stopped."
PAUSED_CALL = "Not run: your reply was paused before it was complete. Make the call again."
EMPTY = "Your reply was empty. Go on with the task, or if it is finished say what you did."
NUDGE = "You keep making the same calls and getting the same results. Try another way, or stop and say what is wrong."
_LIMITS = {
    "steps": "This turn has used its budget of steps.",
    "tokens": "This turn has used its budget of tokens.",
    "seconds": "This turn has used its budget of time.",
    "cost": "This turn has used its budget of money.",
    "stuck": "The model keeps making the same calls, with the same results.",
}


class Executor:
    """Runs one turn of one agent. To interrupt it, cancel it: the transcript stays valid."""

    def __init__(self, turn: TurnState) -> None:
        self._turn = turn
        self._agent = turn.agent
        self._budget = turn.budget
        self._conversation = Conversation(turn.agent, turn.budget)
        self._dispatcher = Dispatcher(turn)
        self._watch = LoopWatch()
        self._steps = 0
        self._unfinished = 0
        self._was_empty = False
        self._words_so_far = ""  # of an answer that takes several replies

    async def run(self, request: TurnStarted) -> Ending:
        self._conversation.frame()
        for hook in self._agent.hooks:
            await hook.before_turn(self._turn)
            if self._turn.proposed:
                return self._turn.proposed
        self._agent.inbox.deliver_notes()
        self._turn.prompt, self._turn.piped = self._turn.whole_prompt, ""
        self._agent.emit(replace(request, text=self._turn.prompt))
        for hook in self._agent.hooks:
            if ending := await hook.take_over(self._turn):
                return ending
        return await self.loop()

    async def loop(self) -> Ending:
        """Take steps until the turn ends. The transcript holds the request already."""
        while True:
            if (limit := self._budget.reached()) and not await self._may_go_past(limit):
                return Ending("limit", limit)
            try:
                async with self._budget.clock():
                    if ending := await self._step():
                        return ending
            except ModelError as error:
                return Ending("error", str(error))
            finally:
                for result in self._agent.transcript.unanswered():
                    self._agent.emit(result)

    async def _step(self) -> Ending | None:
        started = self._budget.spent.working
        reservation = self._worst_case()
        async with self._budget.request(reservation) as allowed:
            if not allowed:
                return None
            self._steps += 1
            await self._catch_up()
            await self._conversation.make_room()
            self._agent.emit(StepStarted(self._steps))
            reply = await self._conversation.ask(reservation.output)
        if reply.stop == "finished":
            results = await self._dispatcher.run(reply.calls, reply.malformed, self._conversation.room)
        else:
            results = self._dispatcher.skip(reply.calls, CUT_CALL if reply.stop in _CUT_OFF else PAUSED_CALL)
        self._agent.emit(StepFinished(self._steps, reply.usage, reply.cost, self._budget.spent.working - started))
        if reply.stop != "finished":
            return await self._after_unfinished(reply)
        answer = self._words_so_far + reply.text
        self._words_so_far = ""
        self._unfinished = 0
        if not reply.calls:
            return None if self._agent.inbox.has_messages else await self._after_answer(answer)
        self._was_empty = False
        proposed, self._turn.proposed = self._turn.proposed, None
        if proposed and (ending := await self._try_to_stop(proposed)):
            return ending
        step = [(call["name"], call["input"]) for call in reply.calls], [(got.text, got.images) for got in results]
        return await self._check_for_loop(step)

    def _worst_case(self) -> Reservation:
        """The next request, if nothing of it is cached and its reply is as long as can be."""
        info = self._agent.model.info
        transcript = self._agent.transcript
        prompt = Usage(cache_creation_input_tokens=transcript.tokens)
        cost = info.dearest_cost(prompt)
        price = (info.dearest_cost(replace(prompt, output_tokens=info.max_output)) - cost) / info.max_output
        needs_all = self._unfinished or compaction.is_full(transcript, info.window)  # it was cut off, or must summarise
        least = info.max_output if needs_all else min(info.max_output, MIN_OUTPUT)
        return Reservation(transcript.tokens, cost, info.max_output, least, price)

    async def _catch_up(self) -> None:
        """Tell the model whatever has come up since the last step."""
        agent = self._agent
        if not agent.workspace.root.is_dir():
            raise FileNotFoundError(f"the workspace {agent.workspace.root} is gone")
        agent.require_saved()
        agent.inbox.deliver_notes()
        await agent.inbox.deliver_messages()
        for hook in agent.hooks:
            await hook.before_step(self._turn)
        for note in agent.workspace.checkpoints.take_notes():  # about work done outside a call, such as a check
            agent.emit(Notice(note))
            agent.inbox.note(note)
        agent.inbox.deliver_notes()

    async def _after_answer(self, answer: str) -> Ending | None:
        reminded = self._was_empty
        self._was_empty = not answer.strip()
        if not self._was_empty:
            return await self._try_to_stop(Ending("done", answer=answer))
        if reminded:
            return Ending("unverified", "the model's reply was empty, twice")
        self._agent.emit(Told(EMPTY))
        return None

    async def _try_to_stop(self, ending: Ending) -> Ending | None:
        for hook in self._agent.hooks:
            match await hook.before_stop(self._turn, ending):
                case Continue(note):
                    self._agent.inbox.note(note)
                    self._agent.inbox.deliver_notes()
                    return None
                case Ending() as instead:
                    return instead
        return ending

    async def _after_unfinished(self, reply: Reply) -> Ending | None:
        self._unfinished += 1
        if reply.stop == "refused":
            return Ending("refused", reply.details or None)
        if reply.stop == "unknown":
            return Ending("error", f"the model stopped for a reason that Treadle doesn't know: {reply.stop_reason}")
        if self._unfinished >= MAX_UNFINISHED and reply.stop in _CUT_OFF:
            return Ending("limit", "tokens")
        if self._unfinished >= MAX_UNFINISHED:
            return Ending("error", f"{self._unfinished} replies in a row stopped with {reply.stop_reason}")
        if reply.stop in _CUT_OFF and not reply.calls:
            self._words_so_far += reply.text
            self._agent.emit(Told(CUT_TEXT))
        if reply.stop == "window_full":
            await self._conversation.trim()
        return None

    async def _check_for_loop(self, step: object) -> Ending | None:
        match self._watch.see(step):
            case "nudge":
                self._agent.emit(Told(NUDGE))
            case "stuck" if not await self._may_go_past("stuck"):
                return Ending("limit", "stuck")
        return None

    async def _may_go_past(self, limit: str) -> bool:
        if self._agent.call_id:  # only the user's own agent asks
            return False
        agreed = await self._agent.gate.question(Question(f"{_LIMITS[limit]} Go on?", YES_OR_NO)) == "y"
        if agreed:
            self._budget.extend(limit)
        return agreed

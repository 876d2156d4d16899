"""Takes long results of earlier turns out of the conversation, where that is cheaper than sending them at every step.

Changing the past loses Claude's cache from there on, so it is done only between turns, and only if it pays.
"""

import time
from dataclasses import replace

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import CallStarted, Event, Pruned, Replied
from treadle.features.keep_warm import LIFETIME, MAX_READS
from treadle.model.price_table import Price
from treadle.result import Usage
from treadle.session.transcript import OldResult, Transcript
from treadle_tools.files.seen import Seen
from treadle_tools.output import Output

MIN_CHARS = 1500  # of a result that is pruned
WORTH_PRUNING = 0.05  # dollars that it is expected to save
_KINDS = ("read", "search", "execute", "fetch")  # the others return instructions, or a person's or an agent's words


class Pruning(Hook):
    """Prunes results from before the last turn, and has `recall` return them."""

    async def start(self, agent: AgentState) -> None:
        # The log doesn't say when a resumed session's cache was last kept warm, so this is the latest that it could be.
        self._cold_at = agent.transcript.ended_at + LIFETIME * (MAX_READS + 1)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Replied):
            self._cold_at = time.time() - event.seconds + LIFETIME

    async def before_turn(self, turn: TurnState) -> None:
        agent = turn.agent
        transcript = agent.transcript
        info = agent.model.info
        if not (info.claude and info.price and "recall" in agent.tools):
            return
        kinds = {name: tool.kind for name, tool in agent.tools.items()}
        old = [one for one in transcript.old_results() if len(one.text) >= MIN_CHARS and kinds.get(one.tool) in _KINDS]
        if old and self._saving(transcript, old, info.price) >= WORTH_PRUNING:
            agent.emit(Pruned([result.id for result in old], sum(result.tokens for result in old)))
            agent.files.seen = Seen()  # so that it can't overwrite a file from memory

    async def after_call(self, turn: TurnState, call: CallStarted, output: Output) -> Output:
        query = str(call.arguments.get("query", "")).strip(" \"'`")
        if call.name == "recall" and (text := turn.agent.transcript.pruned.get(query)):
            return replace(output, text=text, summary="a pruned result")
        return output

    def _saving(self, transcript: Transcript, old: list[OldResult], price: Price) -> float:
        """Nothing says when a session will end, so the guess is that each result would be sent as often again."""
        tokens = sum(result.tokens for result in old)
        reads = sum(price.of(Usage(cache_read_input_tokens=result.tokens)) * result.times_sent for result in old)
        if time.time() > self._cold_at:  # all of it has to be written again anyway
            return reads + price.of_a_miss(tokens)
        return reads - price.of_a_miss(transcript.tokens - transcript.frame_tokens - tokens)

"""Takes long results of earlier turns out of the conversation, where that is cheaper than sending them at every step.

Changing the past loses Claude's cache from there on, so it is done only between turns, and only if it pays.
"""

import re
import time

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import CallStarted, Event, Pruned, Replied
from treadle.features.keep_warm import LIFETIME, MAX_READS
from treadle.result import Usage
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
        price = agent.model.info.price
        if not (agent.model.info.claude and price and "recall" in agent.tools):
            return
        old = _old_results(agent)
        tokens = sum(size for size, _ in old.values())
        # Nothing says when a session will end, so the guess is that each result would be sent as often again.
        saving = sum(price.of(Usage(cache_read_input_tokens=size)) * times_sent for size, times_sent in old.values())
        if time.time() > self._cold_at:  # all of it has to be written again anyway
            saving += price.of_a_miss(tokens)
        else:
            saving -= price.of_a_miss(transcript.tokens - transcript.frame_tokens - tokens)
        if old and saving >= WORTH_PRUNING:
            agent.emit(Pruned(list(old), tokens))
            agent.files.seen = Seen()  # so that it can't overwrite a file from memory

    async def after_call(self, turn: TurnState, call: CallStarted, output: Output) -> Output:
        if call.name != "recall":
            return output
        query = str(call.arguments.get("query", ""))
        pruned = turn.agent.transcript.pruned
        found = [id for id in pruned if re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", query)]
        if len(found) > 1:  # together they could be cut short
            return Output(f"Call recall once for each of these: {', '.join(found)}.", True)
        return Output(pruned[found[0]], summary="a pruned result") if found else output


def _old_results(agent: AgentState) -> dict[str, tuple[int, int]]:
    """Each result that may be pruned, by its call's id: its tokens, and how many times it has been sent."""
    transcript = agent.transcript
    tools = {name for name, tool in agent.tools.items() if tool.kind in _KINDS}
    later_replies = sum(message["role"] == "assistant" for message in transcript.messages)
    calls = set()
    results = {}
    for message in transcript.messages:
        later_replies -= message["role"] == "assistant"
        for block in message["content"]:
            text = block.get("content")  # a list, if it has images
            if block["type"] == "tool_use" and block["id"] in transcript.old_calls and block["name"] in tools:
                calls.add(block["id"])
            elif block.get("tool_use_id") in calls and isinstance(text, str) and len(text) >= MIN_CHARS:
                results[block["tool_use_id"]] = (transcript.estimate(text), later_replies)
    return results

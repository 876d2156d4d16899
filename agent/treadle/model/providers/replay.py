"""A provider that plays a recording, with no key and no SDK."""

from collections import defaultdict, deque
from dataclasses import replace

from treadle.config.settings import ProviderName, Settings
from treadle.events import CallFinished, Delegated, Delta, Replied
from treadle.model.provider import ModelChoice, ModelError, Reply, ReplyStream, Request
from treadle.model.recording import Recording


class ReplayProvider:
    """Gives each agent its recorded replies in order, whatever it asks."""

    def __init__(self, recording: Recording) -> None:
        self.ran_out = False  # the main agent went on for longer than the recorded one
        self._model = recording.model
        self._replies: defaultdict[str, deque[Replied]] = defaultdict(deque)  # by `Request.call_id`
        self._results: dict[str, CallFinished] = {}
        for event in recording.events:
            agent = ""
            while isinstance(event, Delegated):  # an attempt may have delegates of its own
                agent = event.id
                event = event.event
            if isinstance(event, CallFinished):
                self._results[event.id] = event
            elif isinstance(event, Replied):
                self._replies[agent].append(event)

    def adjust(self, settings: Settings) -> Settings:
        """The settings to replay under: the recording's model, whose price need not be known."""
        # Which tools exist must not depend on the provider of whoever replays.
        searched = any(result.name == "web_search" for result in self._results.values())
        provider: ProviderName = "openai" if searched and self._model.startswith("gpt-") else "anthropic"
        return replace(settings, model=self._model, provider=provider, base_url=None, max_cost=None)

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        if request.purpose in ("summary", "keep_warm"):
            return Reply([], "end_turn")  # the recorded replies don't depend on it, and compaction can do without
        if request.purpose == "search":
            return self._search(request.call_id)
        if not (replies := self._replies[request.call_id]):
            self.ran_out |= not request.call_id
            raise ModelError("the replay went on past the end of the recording")
        recorded = replies.popleft()
        for block in recorded.content:
            if (kind := block["type"]) in ("text", "thinking"):
                stream.emit(Delta(kind, block[kind]))
        return Reply(recorded.content, recorded.stop_reason, recorded.usage)

    async def close(self) -> None:
        pass

    def _search(self, call_id: str) -> Reply:
        """A search finds what it found then."""
        result = self._results.get(call_id)
        if not result or result.is_error:
            raise ModelError("the recording has no result for this search")
        return Reply([{"type": "text", "text": result.text}], "end_turn")

"""The provider for the Messages API."""

from concurrent.futures import Future
from ssl import SSLContext
from typing import Any

import anthropic

from treadle.config.settings import Settings
from treadle.model.provider import ModelChoice, Rejected, Reply, ReplyStream, Request
from treadle.model.providers.anthropic.connect import sdk_client
from treadle.model.providers.anthropic.request import is_foreign, request_body
from treadle.model.providers.anthropic.stream import MessagesReader
from treadle.model.providers.optional import OptionalParts
from treadle.model.providers.sdk import SdkProvider


class AnthropicProvider(SdkProvider):
    """Anthropic's own API, a cloud's, or any server that speaks it."""

    path = "/v1/messages"

    def __init__(self, settings: Settings, tls: Future[SSLContext]) -> None:
        super().__init__(settings, anthropic, sdk_client(settings, tls), anthropic.AnthropicError)
        self.models_path = "/v1/models?limit=1000" if settings.provider == "anthropic" else None

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        try:
            return await super().send(request, model, stream)
        except Rejected as error:
            message, block = error.block or (len(request.messages), 0)
            if message < len(request.messages) and is_foreign(request.messages[message]):
                error.block = (message, block + 1)  # the server never saw its first block
            raise

    def _body(self, request: Request, model: ModelChoice, optional: OptionalParts) -> dict[str, Any]:
        return request_body(request, model, self._settings.provider, optional)

    def _reader(self, stream: ReplyStream, model: ModelChoice) -> MessagesReader:
        return MessagesReader(stream)

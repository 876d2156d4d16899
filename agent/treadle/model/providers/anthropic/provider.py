"""The provider for the Messages API."""

import os
from typing import Any

import anthropic

from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.model.provider import ModelChoice, Rejected, Reply, ReplyStream, Request
from treadle.model.providers.anthropic.request import is_foreign, request_body
from treadle.model.providers.anthropic.stream import MessagesReader
from treadle.model.providers.optional import OptionalParts
from treadle.model.providers.sdk import SdkProvider

NO_CREDENTIALS = (
    "no credentials for the Anthropic API. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN, or ANTHROPIC_PROFILE). "
    "With no key, try `treadle demo`, or point --base-url at a local server."
)
_EXTRA_MODULES = {"bedrock": "botocore", "vertex": "google.auth"}


class AnthropicProvider(SdkProvider):
    """Anthropic's own API, a cloud's, or any server that speaks it."""

    error_name = "AnthropicError"
    path = "/v1/messages"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, anthropic)
        self.models_path = "/v1/models?limit=1000" if settings.provider == "anthropic" else None

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        try:
            return await super().send(request, model, stream)
        except Rejected as error:
            message, block = error.block or (len(request.messages), 0)
            if message < len(request.messages) and is_foreign(request.messages[message]):
                error.block = (message, block + 1)  # the server never saw its first block
            raise

    def _make_client(self, options: dict[str, Any]) -> Any:
        provider = self._settings.provider
        options |= {"base_url": self._settings.base_url, "open_telemetry": False}
        if module := _EXTRA_MODULES.get(provider):
            try:
                __import__(module)
            except ImportError:
                raise UsageError(f"--provider {provider} needs Treadle installed with its `{provider}` extra") from None
        if provider == "bedrock":
            return anthropic.AsyncAnthropicBedrock(**options)
        if provider == "vertex":
            return anthropic.AsyncAnthropicVertex(access_token=os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN"), **options)
        if provider == "foundry":
            return anthropic.AsyncAnthropicFoundry(**options)
        client = anthropic.AsyncAnthropic(**options)
        if client.api_key or client.auth_token or client.credentials:
            return client
        if options["base_url"] or "authorization" in map(str.lower, client.default_headers):
            return anthropic.AsyncAnthropic(api_key="none", **options)  # local servers want no key, but the SDK does
        raise UsageError(NO_CREDENTIALS)

    def _body(self, request: Request, model: ModelChoice, optional: OptionalParts) -> dict[str, Any]:
        return request_body(request, model, self._settings.provider, optional)

    def _reader(self, stream: ReplyStream, model: ModelChoice) -> MessagesReader:
        return MessagesReader(stream)

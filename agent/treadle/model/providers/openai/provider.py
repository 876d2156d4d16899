"""The provider for Responses and Chat Completions."""

import os
from typing import Any

import httpx2
import openai

from treadle.config.providers import SERVICES, address, dialect, host
from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.model.provider import ModelChoice, ReplyStream, Request
from treadle.model.providers.openai import chat_request, responses_request
from treadle.model.providers.openai.chat_stream import ChatReader
from treadle.model.providers.openai.responses_stream import ResponsesReader
from treadle.model.providers.optional import OptionalParts
from treadle.model.providers.reader import Reader
from treadle.model.providers.sdk import SdkProvider


class OpenAIProvider(SdkProvider):
    """OpenAI's own server, or any that speaks one of its APIs."""

    error_name = "OpenAIError"
    models_path = "/models"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, openai)
        self._chat = SERVICES[settings.provider].api == "chat"
        self._dialect = dialect(settings)
        self.path = "/chat/completions" if self._chat else "/responses"

    def _body(self, request: Request, model: ModelChoice, optional: OptionalParts) -> dict[str, Any]:
        if self._chat:
            return chat_request.request_body(request, model, self._dialect, optional)
        return responses_request.request_body(request, model, optional)

    def _reader(self, stream: ReplyStream, model: ModelChoice) -> Reader:
        return (ChatReader if self._chat else ResponsesReader)(stream, model.name)

    def _make_client(self, options: dict[str, Any]) -> openai.AsyncOpenAI:
        settings = self._settings
        variable = SERVICES[settings.provider].key_variable
        if os.environ.get(hosts_own := SERVICES[dialect(settings)].key_variable):
            variable = hosts_own  # --base-url names another listed provider, which must not be sent this one's key
        key = os.environ.get(variable, "").strip()
        if variable and not key and host(settings) not in (None, "ollama"):
            raise UsageError(
                f"no credentials for {settings.provider}. Set {variable}, or point --base-url at a local server"
            )
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds a character that no key has")
        key = key or "none"  # local servers want no key, but the SDK does
        url = httpx2.URL(address(settings) or "")
        if url.path == "/" and dialect(settings) != "deepseek":
            url = url.copy_with(path="/v1")  # so that one address serves for all three APIs
        headers = None if variable == "OPENAI_API_KEY" else _without_openais_headers(key)
        return openai.AsyncOpenAI(api_key=key, base_url=url, default_headers=headers, **options)


def _without_openais_headers(key: str) -> dict[str, Any]:
    """The SDK adds headers from OpenAI's variables, which another company must not be sent."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    names = [name for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name.lower() != "authorization"]
    return {**dict.fromkeys(names, openai.omit), "Authorization": f"Bearer {key}"}

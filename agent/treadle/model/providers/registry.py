"""Makes the provider that the settings name. Each is imported only if it is used, since its SDK is slow to load."""

from __future__ import annotations

import asyncio
from importlib.util import find_spec
from typing import TYPE_CHECKING

from treadle.config.providers import SERVICES
from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.model.provider import Provider

if TYPE_CHECKING:
    from treadle.model.providers.sdk import SdkProvider


def connect(settings: Settings) -> SdkProvider:
    """Blocks, and sends nothing. Raises UsageError if credentials or an extra are missing."""
    if SERVICES[settings.provider].api == "messages":
        from treadle.model.providers.anthropic.provider import AnthropicProvider

        return AnthropicProvider(settings)
    if not find_spec("openai"):
        raise UsageError(f"--provider {settings.provider} needs Treadle installed with its `openai` extra")
    from treadle.model.providers.openai.provider import OpenAIProvider

    return OpenAIProvider(settings)


class Connections:
    """A session's providers, each made when it is first needed. A `fixed` one stands in for them all."""

    def __init__(self, fixed: Provider | None) -> None:
        self.fixed = fixed
        self._providers: dict[tuple[str, str | None], SdkProvider] = {}
        self._connecting = asyncio.Lock()

    async def to(self, settings: Settings) -> SdkProvider:
        key = (settings.provider, settings.base_url)
        async with self._connecting:
            if key not in self._providers:
                self._providers[key] = await asyncio.to_thread(connect, settings)
        return self._providers[key]

    async def close(self) -> None:
        for provider in [self.fixed] if self.fixed else list(self._providers.values()):
            await provider.close()

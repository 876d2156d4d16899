"""Which model is meant: the providers that `--provider` names, `PROVIDER:MODEL`, and rungs."""

import os
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

from treadle.config.settings import Effort, ProviderName, Settings
from treadle.errors import UsageError, suggestion
from treadle_tools.frozen import frozen


@dataclass(frozen=True)
class Service:
    """Which API a provider speaks, and where its address and key come from. Anthropic's SDK finds its own keys."""

    api: Literal["messages", "responses", "chat"]
    url: str | None = None
    url_variable: str = ""
    key_variable: str = ""


_OPENAI = ("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY")
SERVICES: dict[ProviderName, Service] = {
    "anthropic": Service("messages", "https://api.anthropic.com", "ANTHROPIC_BASE_URL"),
    "bedrock": Service("messages"),
    "vertex": Service("messages"),
    "foundry": Service("messages"),
    "openai": Service("responses", *_OPENAI),
    "openai-chat": Service("chat", *_OPENAI),
    "openrouter": Service("chat", "https://openrouter.ai/api/v1", key_variable="OPENROUTER_API_KEY"),
    "gemini": Service("chat", "https://generativelanguage.googleapis.com/v1beta/openai", key_variable="GEMINI_API_KEY"),
    "deepseek": Service("chat", "https://api.deepseek.com", key_variable="DEEPSEEK_API_KEY"),
    "ollama": Service("chat", "http://127.0.0.1:11434/v1"),
}


def split_model(name: str) -> tuple[ProviderName | None, str]:
    """The provider that a name starts with, if any, and the rest. A model's own name may hold colons too."""
    prefix, _, rest = name.partition(":")
    return (prefix, rest) if prefix in SERVICES and rest else (None, name)


def with_model(settings: Settings, name: str) -> Settings:
    """The address and the window were given for one provider, so they don't follow the model to another."""
    provider, name = split_model(name)
    if provider in (None, settings.provider):
        return replace(settings, model=name)
    return replace(settings, model=name, provider=provider, base_url=None, context_window=None)


def address(settings: Settings) -> str | None:
    """Where requests go. None for a cloud whose SDK works that out."""
    service = SERVICES[settings.provider]
    return settings.base_url or os.environ.get(service.url_variable) or service.url


def host(settings: Settings) -> ProviderName | None:
    """Whose server the address is, whichever API is spoken to it. None for a gateway or server that isn't listed."""
    if not (url := address(settings)):
        return settings.provider
    return next((name for name, known in SERVICES.items() if known.url and _netloc(known.url) == _netloc(url)), None)


def dialect(settings: Settings) -> ProviderName:
    """The provider whose quirks the server is expected to have."""
    return host(settings) or settings.provider


def _netloc(url: str) -> str:
    """Never raises, unlike `urlsplit`: the client says what is wrong with a bad address."""
    return url.partition("://")[2].partition("/")[0].lower()


@frozen
class Rung:
    """A model and an effort, as `--escalate` and `--compare` name them. One that is None stays as it is set."""

    model: str | None = None
    effort: Effort | None = None

    @classmethod
    def parse(cls, text: str) -> "Rung":
        """`EFFORT`, `MODEL` or `MODEL:EFFORT`. A model's name may hold colons of its own, as in `qwen3:8b`."""
        model, _, last = text.strip().rpartition(":")
        efforts = list(get_args(Effort))
        if last in efforts:
            return cls(model or None, cast(Effort, last))
        if (meant := suggestion(last, efforts) if last.isalpha() else "") or not last:
            raise UsageError(f"a rung is EFFORT, MODEL or MODEL:EFFORT, not {text!r}{meant}")
        return cls(text.strip())

    def apply(self, settings: Settings) -> Settings:
        return replace(with_model(settings, self.model or settings.model), effort=self.effort or settings.effort)

    def __str__(self) -> str:
        return ":".join(filter(None, (self.model, self.effort)))

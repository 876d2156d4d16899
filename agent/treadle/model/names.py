"""Turns what the user typed into a model's name, and catches a mistyped one before anything is spent."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from difflib import get_close_matches

from treadle.config.providers import SERVICES, dialect, host
from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.model.catalog import PRICES, ModelInfo
from treadle.model.price_table import listed, listed_names

ALIASES = {
    "opus": Settings.model,
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}
OPENAI_DEFAULT = "gpt-6.2-sol"
_WORDS = ["claude", *ALIASES]
_SPELLINGS = {name.replace("-", ""): name for name in (*ALIASES, *PRICES)}  # by their letters and digits alone


def is_claude(name: str) -> bool:
    return name.lower() in ALIASES or name.startswith("claude-")


def serves_claude(settings: Settings) -> bool:
    """Whether it may. Nothing is known of a gateway, so it may serve anything."""
    return dialect(settings) not in ("gemini", "deepseek", "ollama") and host(settings) != "openai"


def resolve(settings: Settings) -> Settings:
    """With the model's name as its server knows it."""
    name = settings.model.strip()
    if name == Settings.model and "openai" in (settings.provider, host(settings)):
        name = OPENAI_DEFAULT
    if name not in settings.prices:
        name = ALIASES.get(name.lower(), name)
    if name.startswith("claude-") and dialect(settings) == "openrouter":
        name = "anthropic/" + re.sub(r"(?<=\d)-(?=\d$)", ".", name)
    if name.startswith("claude-") and host(settings) in ("anthropic", "bedrock", "vertex"):
        name = name.replace(".", "-")
    return replace(settings, model=name)


def check(settings: Settings, info: ModelInfo) -> None:
    """Raise UsageError for a name that is wrong on the face of it. A price in the user's config vouches for any."""
    name = settings.model
    if name in settings.prices:
        return
    prefix, colon, rest = name.partition(":")
    if not name.isprintable() or (colon and not rest):
        raise UsageError(f"a model is NAME or PROVIDER:NAME, not {name!r}")
    if (
        colon
        and (meant_providers := get_close_matches(prefix, SERVICES, 1, 0.75))
        and (is_claude(rest) or listed(rest, None))
    ):
        raise _unknown(name, [f"{meant_providers[0]}:{rest}"])
    if is_claude(name) and not serves_claude(settings) and SERVICES[settings.provider].api != "messages":
        own = f"{settings.provider} doesn't serve {name}. Name one of its models with --model"
        raise UsageError(f"{own}, or Anthropic's as anthropic:{name}")
    if host(settings) == "anthropic" and not name.startswith("claude-"):
        elsewhere = [other for other in ("openai", "gemini", "deepseek") if name in listed_names(SERVICES[other].url)]
        raise _unknown(name, [f"{other}:{name}" for other in elsewhere] or [*ALIASES, *PRICES])
    if not info.price and (meant := _SPELLINGS.get(re.sub(r"[\W_]", "", _respelt(name.lower())))):
        raise _unknown(name, [meant])


def check_served(settings: Settings, info: ModelInfo, served: Collection[str]) -> None:
    """Raise UsageError for a name that the server doesn't list. With no list, the tables of prices stand in."""
    name = settings.model
    if name in settings.prices or served_as(name, served):
        return
    if dialect(settings) != "ollama" and listed(name, SERVICES[settings.provider].url):
        return  # a real model's name, which lists leave out once it is old
    if served and host(settings):
        raise _unknown(name, served)
    if served:  # a gateway may serve more than it lists, so only a near miss counts
        plain = [id.removeprefix("models/").removesuffix(":latest") for id in served]
        near = get_close_matches(name, plain, n=1, cutoff=0.8)
    else:
        near = [] if info.claude else _near_misses(name, listed_names(SERVICES[settings.provider].url))
    if near:
        raise _unknown(name, near)


def served_as(name: str, served: Collection[str]) -> str | None:
    """The entry for a model in a server's list. A list may add a folder, a tag or a date, or leave out a tag."""
    forms = re.compile(rf"(models/)?({re.escape(name)}(:latest|-\d{{8}})?|{re.escape(name.partition(':')[0])})")
    if len(served) == 1 and not any(":" in id for id in served):  # llama.cpp serves its one model under any name
        return next(iter(served))
    return name if name in served else next((id for id in served if forms.fullmatch(id)), None)


def _respelt(name: str) -> str:
    """With each word that is nearly one of Claude's put right."""
    return re.sub(r"[a-z]{4,}", lambda word: [*get_close_matches(word[0], _WORDS, 1, 0.75), word[0]][0], name)


def _near_misses(name: str, known: Iterable[str]) -> list[str]:
    """A name that differs in its numbers may be a model that is newer than the table."""
    same_numbers = [other for other in known if re.findall(r"\d", other) == re.findall(r"\d", name)]
    return get_close_matches(name, same_numbers, n=1, cutoff=0.88)


def _unknown(name: str, known: Collection[str]) -> UsageError:
    near = known if len(known) == 1 else get_close_matches(name, known, n=1)
    hint = "".join(f"; did you mean {match!r}?" for match in near) or "."
    return UsageError(f'unknown model {name!r}{hint} If the name is right, set [prices."{name}"] in config.toml')

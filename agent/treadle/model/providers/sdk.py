"""Connects and sends through an SDK. Anthropic's and OpenAI's clients are built alike, so one class drives both."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ssl import SSLContext
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from treadle.config.providers import SERVICES, address
from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.model.provider import ModelChoice, ModelError, Reply, ReplyStream, Request, Transient
from treadle.model.providers.failures import Failure, sort
from treadle.model.providers.optional import OptionalParts, Refusals
from treadle.model.providers.reader import Reader

LAST_WORDS = 2  # seconds to wait for a stream to close once the reply is whole
LIST_SECONDS = 3  # for the list of models, which a run can do without
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


class SdkProvider(ABC):
    """A `Provider` on an SDK's client. A subclass builds the request's body, and picks the reader of its events."""

    error_name: str  # of the base class of the SDK's errors, which is loaded only if there is one
    path: str  # that requests are posted to
    models_path: str | None  # of the list of models, if the server may have one

    def __init__(self, settings: Settings, sdk: ModuleType) -> None:
        self._settings = settings
        self._sdk = sdk
        try:
            self._client = self._make_client(_client_options(settings, sdk))
        except (getattr(sdk, self.error_name), httpx2.InvalidURL, ValueError, OSError) as error:
            raise UsageError(f"can't set up the {settings.provider} client: {error}") from None
        if not self._client.base_url.host:  # an SDK takes an empty variable for an address
            variable = SERVICES[settings.provider].url_variable
            raise UsageError(f"{variable or 'the address'} is empty. Set it, or unset it")
        self._refusals: defaultdict[str, Refusals] = defaultdict(Refusals)  # by model
        # With lazy imports, this is what loads the streaming code: here, rather than on the loop.
        self._stream_class = sdk.AsyncStream[object]

    @property
    def address(self) -> str:
        return f"{self._client.base_url.scheme}://{self._client.base_url.netloc.decode()}"

    async def close(self) -> None:
        await self._client.close()

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        optional = OptionalParts(self._refusals[model.name])
        reader = self._reader(stream, model)
        try:
            await self._post(self._body(request, model, optional), reader)
            reply = reader.reply()
        except Failure as failure:
            if request.purpose == "keep_warm":  # leaving out a refused part would miss the cache, and weaken each step
                raise ModelError(str(failure)) from None
            # Anthropic's SDK has dropped an expired token by now, and the next request fetches a new one.
            renews_token = getattr(self._client, "credentials", None) is not None
            raise sort(failure, request, optional, renews_token=renews_token) from None
        optional.refusals.confirm()
        return reply

    async def windows(self) -> dict[str, int | None]:
        """The models that the server lists, each with its window if that is given. Empty if there is no list."""
        return await self._listing(self.models_path, "data", "id") if self.models_path else {}

    async def loaded_windows(self) -> dict[str, int | None]:
        """Ollama's models that are in memory. It gives a model's real window nowhere else."""
        return await self._listing(f"{self.address}/api/ps", "models", "name")

    @abstractmethod
    def _make_client(self, options: dict[str, Any]) -> Any:
        """The SDKs' clients share no public base class, but all have `get`, `post` and `close`."""

    @abstractmethod
    def _body(self, request: Request, model: ModelChoice, optional: OptionalParts) -> dict[str, Any]: ...

    @abstractmethod
    def _reader(self, stream: ReplyStream, model: ModelChoice) -> Reader: ...

    async def _listing(self, path: str, entries: str, name: str) -> dict[str, int | None]:
        with suppress(Exception):  # whatever is wrong with the server, the first request will say
            async with asyncio.timeout(LIST_SECONDS):
                page = await self._client.get(path, cast_to=object)
            return {str(model[name]): _window(model) for model in page[entries]}
        return {}

    async def _post(self, body: dict[str, Any], reader: Reader) -> None:
        sdk = self._sdk
        try:
            # Plain dicts in and out: an SDK's typed stream parses a call's whole input again at every delta.
            stream = await self._client.post(
                self.path, body=body, cast_to=object, stream=True, stream_cls=self._stream_class
            )
            async with stream:
                kind = stream.response.headers.get("content-type", "")
                if not await _read(aiter(stream), reader) and ("html" in kind or "json" in kind):
                    raise ModelError(f"{self.address} sent {kind}, and no stream of events (check --base-url)")
        except sdk.APIStatusError as error:
            raise Failure(error.status_code, error.body or error.message, error.response.headers) from None
        except (sdk.APITimeoutError, httpx2.TimeoutException):
            raise Transient(f"no answer in time (the limit of silence is {self._settings.idle_timeout:g} s)") from None
        except (sdk.APIConnectionError, httpx2.TransportError) as error:
            cause = str(error.__cause__ or error) or "connection lost"
            raise Transient(f"connection to {self._client.base_url.netloc.decode()} failed: {cause}") from None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise Transient("the server sent an event that is not JSON") from None
        except sdk.APIError as error:  # OpenAI's SDK, for an error in the stream
            raise Failure(200, error.body or error.message) from None
        except getattr(sdk, self.error_name) as error:
            raise ModelError(str(error)) from None


async def _read(events: AsyncIterator[Any], reader: Reader) -> int:
    """Returns how many events made up the reply."""
    count = 0
    async for event in events:
        reader.add(event)
        count += 1
        if reader.whole:
            break
        if count % 32 == 0:
            await asyncio.sleep(0)  # a burst that is all in the buffer must not keep keys waiting
    # Reading to the end keeps the connection. What comes now may not even be JSON, as from OpenRouter.
    with suppress(Exception):
        async with asyncio.timeout(LAST_WORDS):
            async for event in events:
                reader.add(event)
    return count


def _window(model: dict[str, Any]) -> int | None:
    """As Anthropic, vLLM, OpenRouter with Ollama, and llama.cpp name it."""
    facts = model | (model.get("meta") or {})
    sizes = (facts.get(name) for name in ("max_input_tokens", "max_model_len", "context_length", "n_ctx"))
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def _client_options(settings: Settings, sdk: ModuleType) -> dict[str, Any]:
    if url := address(settings):
        _check_address(url)
    with ThreadPoolExecutor(1) as other_core:
        tls = other_core.submit(_load_certificates)  # which is slow, and releases the GIL
        http_client = sdk.DefaultAsyncHttpxClient  # this imports most of the SDK
    # A slow tool call outlasts the usual five seconds of keep-alive, and each step would pay for a new handshake.
    limits = httpx2.Limits(keepalive_expiry=120)
    return {
        "max_retries": 0,  # Model has the one retry loop
        "timeout": httpx2.Timeout(settings.idle_timeout, connect=10),
        "http_client": http_client(limits=limits, verify=tls.result(), **_proxy_options(url or "https://")),
    }


def _load_certificates() -> SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise UsageError(f"can't load the certificates (check SSL_CERT_FILE): {error.strerror}") from None


def _check_address(url: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise UsageError(f"the model's address must be like http[s]://HOST[:PORT][/PATH], not {url.rpartition('@')[2]!r}")


def _proxy_options(url: str) -> dict[str, Any]:
    """httpx reads the proxy variables itself, but fails on a kind that it lacks, even one that it wouldn't use."""
    proxies = {name: value for name, value in getproxies().items() if name in ("http", "https", "all")}
    if all(_scheme(value) in _PROXY_SCHEMES for value in proxies.values()):
        return {}
    target = urlsplit(url)
    name = target.scheme if target.scheme in proxies else "all"
    options: dict[str, Any] = {"trust_env": False}
    if name not in proxies or proxy_bypass(target.netloc):
        return options
    scheme = _scheme(proxies[name])
    scheme = "socks5h" if scheme == "socks" else scheme  # as GNOME writes it
    if scheme not in _PROXY_SCHEMES:
        raise UsageError(f"{name.upper()}_PROXY is a {scheme} proxy, and Treadle can use {', '.join(_PROXY_SCHEMES)}")
    return options | {"proxy": f"{scheme}://{proxies[name].rpartition('://')[2]}"}


def _scheme(proxy: str) -> str:
    return proxy.rpartition("://")[0].lower() or "http"

"""The options that every SDK's client is made with."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from treadle.config.providers import address
from treadle.config.settings import Settings
from treadle.errors import UsageError

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def client_options(settings: Settings, sdk: ModuleType) -> dict[str, Any]:
    if url := address(settings):
        _check_address(url)
    with ThreadPoolExecutor(1) as other_core:
        tls = other_core.submit(httpx2.create_ssl_context)  # loading the certificates is slow, and releases the GIL
        http_client = sdk.DefaultAsyncHttpxClient  # this imports most of the SDK
    # A slow tool call outlasts the usual five seconds of keep-alive, and each step would pay for a new handshake.
    limits = httpx2.Limits(keepalive_expiry=120)
    return {
        "max_retries": 0,  # Model has the one retry loop
        "timeout": httpx2.Timeout(settings.idle_timeout, connect=10),
        "http_client": http_client(limits=limits, verify=tls.result(), **_proxy_options(url or "https://")),
    }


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

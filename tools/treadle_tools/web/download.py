"""One GET, with its redirects. Each host goes through the same question and address checks as a command's."""

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import httpx2

from treadle_tools.context import Context
from treadle_tools.grants import Denied, Proposal
from treadle_tools.output import ToolError
from treadle_tools.sandbox.network.proxy import Proxy, Refused, parse_target, user_proxy

MAX_BYTES = 10 << 20  # once decompressed
MAX_SECONDS = 30  # for all of it, less the time that a person takes to answer
MAX_REDIRECTS = 10

_CONNECT_SECONDS = 10  # for one address, so that the next gets its turn
_HEADERS = {
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.1",  # some documentation sites then answer in Markdown
    "Accept-Encoding": "gzip, deflate",
    "User-Agent": "Treadle",
}


@dataclass(frozen=True)
class Download:
    url: str  # after any redirects
    redirected: bool
    status: int
    content_type: str
    body: bytes

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()


async def download(address: str, context: Context) -> Download:
    """Sends no cookie or credential. Raises Denied for a host that is not allowed, and ToolError for any failure."""

    async def ask_with_url(proposal: Proposal) -> None:
        """A URL can carry data out, so the person is shown all of it."""
        await context.ask(replace(proposal, tool="web_fetch", detail=str(url)))

    hosts = Proxy(context.workspace.grants, ask_with_url)  # it serves nobody, and its answers hold for this call
    seconds_left: float = MAX_SECONDS
    try:
        url = httpx2.URL(address)
        for redirects in range(MAX_REDIRECTS + 1):
            # Rules and hooks have seen only the first URL, and its host only as it was spelled.
            if redirects or url.raw_host.decode() != urlsplit(address).hostname:
                url = await _rechecked(url, context)
            host, port = _host_and_port(url)
            await hosts.permit(host, port)
            started = time.monotonic()
            async with asyncio.timeout(seconds_left):
                got = await _get(url, host, port, hosts)
            if isinstance(got, Download):
                return replace(got, redirected=redirects > 0)
            seconds_left -= time.monotonic() - started
            url = url.join(got)
        raise ToolError(f"{address} redirects more than {MAX_REDIRECTS} times.")
    except Refused as refusal:
        raise Denied(str(refusal)) from None
    except TimeoutError:
        raise ToolError(f"{url} did not arrive in {MAX_SECONDS} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ToolError(f"Could not fetch {address}: {str(error) or type(error).__name__}") from None
    finally:
        hosts.forget()


async def _rechecked(url: httpx2.URL, context: Context) -> httpx2.URL:
    _host_and_port(url)
    try:
        return httpx2.URL((await context.recheck({"url": str(url)}))["url"])
    except Denied as denial:
        raise Denied(f"That leads to {url}\n{denial}") from None


def _host_and_port(url: httpx2.URL) -> tuple[str, int]:
    if url.userinfo:
        raise ToolError("A URL with a user name or a password is not fetched.")
    if url.scheme in ("http", "https"):
        default = b"" if url.port is not None else b":443" if url.scheme == "https" else b":80"
        with suppress(Refused):
            return parse_target(url.netloc + default, tunnel=True)[1:]
    raise ToolError(f"{url} is not a whole http:// or https:// URL.")


async def _get(url: httpx2.URL, host: str, port: int, hosts: Proxy) -> Download | str:
    """The response, or where it redirects to. A bare transport keeps no cookies, and reads no .netrc."""
    upstream = user_proxy(host, port, url.scheme == "https")
    # The address that was checked is the one that is used. The certificate must still be for the name.
    targets = [url] if upstream else [url.copy_with(host=address) for address in await hosts.addresses(host, port)]
    headers = {"Host": url.netloc.decode(), **_HEADERS}
    extensions = {"timeout": {"connect": _CONNECT_SECONDS}} | ({} if upstream else {"sni_hostname": host})
    async with httpx2.AsyncHTTPTransport(proxy=upstream.geturl() if upstream else None) as transport:
        while True:
            request = httpx2.Request("GET", targets.pop(0), headers=headers, extensions=extensions)
            try:
                response = await transport.handle_async_request(request)
                break
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not targets:
                    raise
        if response.has_redirect_location:
            return response.headers["Location"]
        body = bytearray()
        async with aclosing(response):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise ToolError(f"{url} is over {MAX_BYTES >> 20} MB. Download it with run_shell.")
    return Download(str(url), False, response.status_code, response.headers.get("Content-Type", ""), bytes(body))

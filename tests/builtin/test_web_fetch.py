"""Every server is the test's own, on loopback, and no name is ever looked up."""

import gzip
import json
import re
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.context import Bench
from support.documents import PNG, PNG_BYTES, pdf
from support.server import call
from treadle_tools import isolated
from treadle_tools.builtin.search import search
from treadle_tools.builtin.web_fetch import web_fetch
from treadle_tools.grants import Grant
from treadle_tools.web import download

HTML = """<html><head><script>track()</script></head><body><nav>Menu</nav><h1>Café \x1b[31mguide</h1>
<p>See <a href="../api">the_api</a>.</p><pre><code class="language-python">x = 1</code></pre></body></html>"""


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests = {}, []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://docs.example:{self.server_port}"

    def add(self, path, body=b"", type="text/html", status=200, **headers):
        self.pages[path] = (status, {"Content-Type": type, **headers}, body.encode() if isinstance(body, str) else body)
        return self.url + path

    def handle_error(self, *_):
        pass  # a client that hangs up


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for piece in [body] if isinstance(body, bytes) else body:
            self.wfile.write(piece)


@pytest.fixture
def sites(monkeypatch):
    """Starts servers. Names under .example lead to loopback, and no other can be looked up."""
    started, real = [], socket.getaddrinfo

    def getaddrinfo(host, *rest, **options):
        assert host.endswith(".example") or host == "127.0.0.1"
        return real("127.0.0.1", *rest, **options)

    def start(tls=None):
        started.append(site := Site())
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        return site

    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield start
    for site in started:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(sites):
    return sites()


@pytest.fixture
def bench(tmp_path, site):
    bench = Bench(tmp_path)
    bench.grants.add(Grant("host", site.address))
    return bench


def fetch(bench, url, **arguments):
    return bench.run(lambda context: web_fetch.run({"url": url, **arguments}, with_own_files(context)))


def with_own_files(context):
    return type(context)(context.workspace, context.workspace.files, context.ask)


def test_a_page_is_markdown_and_the_person_sees_its_whole_url(bench, site):
    url = site.add(
        "/a/b?q=1", gzip.compress(HTML.encode("latin-1")), "text/html; charset=latin-1", Content_Encoding="gzip"
    )
    assert fetch(bench, url).text == f"# Café guide\n\nSee [the_api]({site.url}/api).\n\n```python\nx = 1\n```\n"
    [proposal] = bench.proposals
    assert (proposal.tool, proposal.grant, proposal.detail) == ("web_fetch", Grant("host", site.url[7:]), url)
    assert site.requests[0][1]["Host"] == site.url[7:] and "text/markdown" in site.requests[0][1]["Accept"]


def test_other_kinds_of_content(bench, site):
    assert fetch(bench, site.add("/j", '\ufeff{"a": "<b>"}\r\n', "application/json")).text == '{"a": "<b>"}\n'
    assert fetch(bench, site.add("/i", PNG_BYTES, "image/png")).images[0].data == PNG
    assert fetch(bench, site.add("/p", pdf("One", "Two"), "application/pdf"), offset=2).text == "[Page 2]\nTwo"
    assert "JavaScript" in fetch(bench, site.add("/app", "<div id=root></div>")).text
    assert re.search("left out|No text", fetch(bench, site.add("/deep", "<p>Top</p>" + "<div>" * 50_000 + "x")).text)
    assert "5 bytes of application/zip" in bench.error(web_fetch, url=site.add("/z", b"PK\0\0\0", "application/zip"))
    gone = site.add("/gone", "<p>Moved to v2</p>", status=404)
    assert bench.error(web_fetch, url=gone) == f"HTTP 404 from {gone}\nMoved to v2"


def test_a_long_page_comes_in_parts_from_one_request_and_can_be_searched(bench, site):
    text = "".join(f"Line {number} of the manual, à la carte.\n" for number in range(3000))
    url = site.add("/long", text, "text/markdown")

    async def read_all(context):
        context, offset, parts = with_own_files(context), 0, []
        while True:
            output = await web_fetch.run({"url": url, "offset": offset}, context)
            if not (more := re.search(r"\n\[Characters .*offset=(\d+), or search (.*)\]$", output.text)):
                return [*parts, output.text]
            parts.append(output.text[: more.start()])
            offset = int(more[1])
            assert "2999 of" in (await search.run({"pattern": "Line 2999", "path": more[2]}, context)).text

    parts = bench.run(read_all)
    assert "".join(parts) == text and len(parts) == 4 and len(site.requests) == len(bench.proposals) == 1


def test_each_redirect_is_checked_and_carries_no_cookie(tmp_path, bench, site, sites):
    canary = sites()
    site.add("/end", "Here.", "text/plain")
    elsewhere = f"http://other.example:{site.server_port}/end"
    site.add("/next", status=307, Location=elsewhere, Set_Cookie="id=1")
    start = site.add("/start", status=301, Location="next", Set_Cookie="id=1")
    assert fetch(bench, start).text == f"[Redirected to {elsewhere}]\nHere."
    assert [proposal.detail for proposal in bench.proposals] == [start, elsewhere]
    assert not any(headers["Cookie"] for _, headers in site.requests)

    port = canary.server_port
    for target in (f"127.0.0.1:{port}", f"localhost:{port}", f"[::ffff:127.0.0.1]:{port}", f"rebound.example:{port}"):
        assert "local address" in bench.error(web_fetch, url=site.add("/r", status=302, Location=f"http://{target}/"))
    for target in ("file:///canary", f"http://user:word@docs.example:{port}/", "http://[", "/r"):
        assert bench.error(web_fetch, url=site.add("/r", status=302, Location=target))
    assert canary.requests == []

    site.requests.clear()
    refusing = Bench(tmp_path, answer=Bench.deny)
    refusing.grants.add(Grant("host", site.address))
    assert "said no" in refusing.error(web_fetch, url=start) and site.requests == []


@pytest.mark.parametrize(
    "url",
    [
        "",
        "docs.example/a",
        "ftp://docs.example",
        "http://",
        "http://a.example:99999",
        "http://a.example/\r\nX: y",
        "http://a b/",
    ],
)
def test_a_bad_url_is_refused_before_any_question(bench, url):
    assert bench.error(web_fetch, url=url) and bench.proposals == []


def test_size_memory_and_time_are_capped(bench, site, monkeypatch):
    monkeypatch.setattr(isolated, "MAX_MEMORY", 300 << 20)
    assert fetch(bench, site.add("/small", "<p>Fits.</p>")).text == "Fits.\n"
    assert "300 MB of memory" in bench.error(web_fetch, url=site.add("/quotes", "<blockquote>x\n" * 10_000))
    bomb = site.add("/bomb", gzip.compress(bytes(10 << 20)) * 1000, Content_Encoding="gzip")
    assert "over 10 MB" in bench.error(web_fetch, url=bomb)
    assert "Could not fetch" in bench.error(web_fetch, url=site.add("/cut", "Half", Content_Length="100"))
    monkeypatch.setattr(download, "MAX_SECONDS", 0.3)
    drip = site.add("/drip", (time.sleep(0.05) or b"x" for _ in range(600)))
    assert "did not arrive" in bench.error(web_fetch, url=drip)


def test_a_certificate_must_be_trusted_and_for_the_name(tmp_path, sites, monkeypatch):
    pem = tmp_path / "made-up.pem"
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=docs.example -days 2"
    arguments = ["-addext", "subjectAltName=DNS:docs.example", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", *making.split(), *arguments], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    site, bench = sites(tls), Bench(tmp_path)
    bench.grants.add(Grant("host", site.address))
    url = site.add("/", "Safe.", "text/plain").replace("http", "https")
    assert "CERTIFICATE_VERIFY_FAILED" in bench.error(web_fetch, url=url)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert fetch(bench, url).text == "Safe."
    assert "mismatch" in bench.error(web_fetch, url=url.replace("docs", "other"))


def test_the_users_own_proxy_is_used(bench, site, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:made-up@{site.address}")
    site.add("http://far.example/page", "Relayed.", "text/plain")
    assert fetch(bench, "http://far.example/page").text == "Relayed."
    assert site.requests[0][1]["Proxy-Authorization"].startswith("Basic ")


def test_through_the_command_it_needs_a_grant_and_hides_secrets(treadle, server, site):
    treadle.write(".env", "API_TOKEN=made-up-value-7f3a9c1e5b\n")
    site.add("/", "<p>Debug: made-up-value-7f3a9c1e5b</p>")
    server.script(
        call("web_fetch", url="http://docs.example/"), "No.", call("web_fetch", url=f"http://{site.address}/")
    )
    blocked = treadle.task("--allow-host", site.address)
    assert (blocked["status"], blocked["denied"][0]["flag"]) == ("blocked", "--allow-host docs.example:80")
    assert treadle.task("--allow-host", site.address)["status"] == "done"
    assert server.results()[0]["content"].startswith("Debug: ") and not server.saw("7f3a9c1e5b")
    assert len(json.dumps(web_fetch.declaration)) <= 300


def test_rules_hold_at_every_redirect(treadle, server, site):
    rules = {"deny": ["WebFetch(domain:localhost)"]}
    treadle.write(".claude/settings.json", json.dumps({"permissions": rules}))
    denied = f"localhost:{site.server_port}"
    site.add("/1", status=302, Location="/2")
    site.add("/2", status=307, Location=f"//{denied.upper()}/canary")
    site.add("/canary", "Reached.")
    server.script(call("web_fetch", url=f"http://{site.address}/1"))
    treadle.task("--allow-host", site.address, "--allow-host", denied)
    assert "WebFetch(domain:localhost)" in server.results()[0]["content"]
    assert [path for path, _ in site.requests] == ["/1", "/2"]


@pytest.mark.parametrize(
    ("meta", "header", "encoding"),
    [("<meta charset=windows-1252>", "", "cp1252"), ("", "; charset=iso-8859-1", "cp1252"), ("", "", "utf-16")],
)
def test_a_page_is_decoded_as_a_browser_would(bench, site, meta, header, encoding):
    url = site.add("/", f"{meta}<p>“Café”</p>".encode(encoding), f"text/html{header}")
    assert fetch(bench, url).text == "“Café”\n"


def test_a_pdf_may_start_with_a_bom_and_a_line_end(bench, site):
    assert fetch(bench, site.add("/", b"\xef\xbb\xbf\r\n" + pdf("One"), "application/pdf")).text == "[Page 1]\nOne"

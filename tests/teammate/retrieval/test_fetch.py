"""Fetching, from a server that each test starts on loopback."""

import asyncio
import gzip
import io
import os
import socket
import sys
import zipfile

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from jiuwen_teammate.retrieval.web import fetch as fetching
from jiuwen_teammate.retrieval.web.fetch import fetch
from jiuwen_teammate.retrieval.web.settings import WebError, WebSettings

LOCAL = WebSettings(allow_hosts=["localhost"])
CHINESE = "2025年，我国新能源汽车销量达到1200万辆，同比增长35%，市场占有率继续提高，出口也保持了较快增长。"


class Site:
    """Answers each path as told. It also serves as the proxy in the tests that need one."""

    def __init__(self):
        self.port, self.replies, self.requests, self.lookups = 0, {}, [], []

    def url(self, path="/", host="localhost"):
        return f"http://{host}:{self.port}{path}"

    def serve(self, body=b"", label="text/html", path="/", status=200, **headers):
        headers = {"Content-Type": label} | {name.replace("_", "-"): value for name, value in headers.items()}

        async def reply(request):
            return web.Response(body=body, status=status, headers=headers)

        self.replies[path] = reply
        return self.url(path)

    async def handle(self, request):
        self.requests.append(request)
        return await self.replies[request.path](request)


@pytest.fixture
async def site(monkeypatch):
    site, look_up = Site(), socket.getaddrinfo

    def only_this_server(host, *args, **kwargs):
        site.lookups.append(host)
        if host not in ("localhost", "127.0.0.1", "inside.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up("127.0.0.1", site.port, type=socket.SOCK_STREAM)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with RawTestServer(site.handle) as server:
        site.port = server.port
        monkeypatch.setattr(socket, "getaddrinfo", only_this_server)
        yield site


def article(text, head=""):
    return f"<html><head>{head}<title>News</title></head><body><article><p>{text}</p></article></body></html>"


def zipped(*members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for member in members:
            archive.writestr(member, "<x/>")
    return data.getvalue()


async def test_a_page_becomes_its_main_text_with_headings_and_tables(site):
    html = f"""<!doctype html><html><head><title>Car sales</title><script>track()</script></head><body>
        <nav><a href="/">Home</a> <a href="/in">Sign in</a></nav>
        <article><h1>Car sales</h1><p>{"Sales of electric cars rose in every region last year. " * 6}</p>
        <h2>Makers</h2><p>Two makers lead the market.</p>
        <table><tr><th>Maker</th><th>Units</th></tr><tr><td>Alpha</td><td>1,200</td></tr></table></article>
        <footer>All rights reserved</footer></body></html>"""
    page = await fetch(site.serve(html.encode()) + "#makers", LOCAL)
    text = page.data.decode()
    assert page[:3] == (site.url(), "Car sales", "page.md")
    assert "## Makers" in text and "| Alpha | 1,200 |" in text
    assert not any(noise in text for noise in ("Sign in", "track()", "rights reserved"))


@pytest.mark.parametrize(
    ("text", "encoding", "label", "head"),
    [
        (CHINESE, "gbk", "text/html; charset=GBK", ""),
        (CHINESE + "镕堃", "gbk", "text/html", '<meta charset="gb2312">'),  # GBK under its older name
        (CHINESE, "gbk", "text/html; charset=gbk", '<meta charset="utf-8">'),
        (CHINESE, "gbk", "text/html", ""),
        pytest.param(CHINESE, "gbk", "text/html", f"<script>{'var a = 1;' * 9000}</script>", id="mostly script"),
        (CHINESE, "gbk", "text/html; charset=nonsense", ""),
        (CHINESE, "utf-8", "text/html", ""),
        (CHINESE, "utf-8-sig", "text/html; charset=iso-8859-1", ""),
        (CHINESE, "utf-16", "text/html", ""),
        ("臺灣的電動車銷量在去年大幅成長，市場佔有率也持續提高。", "big5", "text/html", ""),
        ("昨年の電気自動車の販売台数は大きく伸びました。", "shift_jis", "text/html", ""),
        ("Le marché a crû de 5 € à l’été.", "cp1252", "text/html; charset=iso-8859-1", ""),
    ],
)
async def test_declared_and_undeclared_encodings_are_read(site, text, encoding, label, head):
    page = await fetch(site.serve(article(text, head).encode(encoding), label), LOCAL)
    assert text in page.data.decode()


@pytest.mark.parametrize(
    ("path", "label", "body", "ending"),
    [
        ("/paper", "application/pdf", b"%PDF-1.7", ".pdf"),
        ("/get.php", "text/html", b"%PDF-1.7", ".pdf"),
        ("/a", "application/octet-stream", zipped("word/document.xml"), ".docx"),
        ("/a", "application/zip", zipped("xl/workbook.xml"), ".xlsx"),
        ("/a", "application/octet-stream", zipped("ppt/presentation.xml"), ".pptx"),
        ("/a", "application/vnd.ms-excel", b"\xd0\xcf\x11\xe0", ".xls"),
        ("/销量.CSV", "application/vnd.ms-excel", "厂商;销量".encode("gbk"), ".csv"),
        ("/README.md", "text/plain", b"# Title", ".md"),
        ("/api", "application/json", b"{}", ".txt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_file_keeps_its_bytes_and_gets_the_right_ending(site, path, label, body, ending):
    page = await fetch(site.serve(body, label, path), LOCAL)
    assert page[1:] == (path[1:], f"page{ending}", body)


async def test_a_short_page_keeps_its_table(site):
    table = "<table><tr><th>厂商</th><th>销量</th></tr><tr><td>甲</td><td>12</td></tr></table>"
    page = await fetch(site.serve(f"<main><p>{CHINESE}</p>{table}</main>".encode()), LOCAL)
    assert CHINESE in page.data.decode() and "| 甲 | 12 |" in page.data.decode()


async def test_a_download_is_titled_by_its_suggested_name(site):
    url = site.serve(b"a,b", Content_Disposition="attachment; filename*=UTF-8''%E9%94%80%E9%87%8F.csv")
    assert (await fetch(url, LOCAL))[1:3] == ("销量.csv", "page.csv")


async def test_a_page_at_a_files_address_is_read_as_a_page(site):
    url = site.serve(f"<!-- -->{article('Please sign in.')}".encode(), path="/report.pdf")
    assert (await fetch(url, LOCAL)).name == "page.md"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": 404}, "HTTP 404"),
        ({"status": 302}, "HTTP 302"),
        ({"status": 302, "Location": "/"}, "10 redirects"),
        ({"status": 302, "Location": "http://[broken"}, "refused"),
        ({"body": b""}, "empty"),
        ({"body": b"<html><body><script>draw()</script></body></html>"}, "JavaScript"),
        ({"body": b"\x89PNG", "label": "image/png"}, "image/png"),
        ({"body": zipped("photo.png")}, "binary"),
        ({"body": b"not gzip", "Content_Encoding": "gzip"}, "damaged|not valid"),
        ({"body": b"a" * 100_001}, "0.1 MB"),
        ({"body": gzip.compress(b"a" * 5_000_000), "Content_Encoding": "gzip"}, "0.1 MB"),
    ],
)
async def test_a_failure_names_its_cause(site, reply, cause):
    with pytest.raises(WebError, match=cause):
        await fetch(site.serve(**reply), WebSettings(allow_hosts=["localhost"], max_mb=0.1))


async def test_a_download_that_breaks_off_is_not_taken_for_the_whole(site):
    async def break_off(request):
        response = web.StreamResponse(headers={"Content-Length": "1000"})
        await response.prepare(request)
        await response.write(b"%PDF-")
        request.transport.close()
        return response

    site.replies["/"] = break_off
    with pytest.raises(WebError, match="cut short"):
        await fetch(site.url(), LOCAL)


async def test_a_server_that_never_answers_runs_into_the_time_limit(site):
    site.replies["/"] = lambda request: asyncio.Event().wait()
    with pytest.raises(WebError, match=r"longer than 0\.1 seconds"):
        await fetch(site.url(), WebSettings(allow_hosts=["localhost"], seconds=0.1))


async def test_redirects_are_followed_without_cookies_or_stored_logins(site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ann password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    site.serve(b"text", "text/plain", "/a/新")
    page = await fetch(site.serve(path="/a/old", status=301, Location="新", Set_Cookie="id=1"), LOCAL)
    assert page.url == site.url("/a/%E6%96%B0")
    assert not any(name in request.headers for request in site.requests for name in ("Cookie", "Authorization"))


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test"])
async def test_a_host_that_is_not_allowed_is_never_asked_directly_or_by_redirect(site, host):
    site.serve(b"secret", "text/plain", "/secret")
    secret = site.url("/secret", host)
    for url in (secret, site.serve(status=302, Location=secret)):
        with pytest.raises(WebError, match="not a public address"):
            await fetch(url, LOCAL)
    assert [request.path for request in site.requests] == ["/"]


async def test_a_name_is_looked_up_once(site):
    site.serve(b"text", "text/plain")
    await fetch(site.url(host="inside.test"), WebSettings(allow_hosts=["inside.test"]))
    assert site.lookups == ["inside.test"]


async def test_a_proxy_is_used_only_when_the_settings_say_so(site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url(host="127.0.0.1"))
    site.serve(b"text", "text/plain")
    with pytest.raises(WebError, match=r"outside\.test was not found.*fetch_by_proxy"):
        await fetch(site.url(host="outside.test"), WebSettings())
    assert (await fetch(site.url(host="outside.test"), WebSettings(fetch_by_proxy=True))).data == b"text"
    assert [request.raw_path for request in site.requests] == [site.url(host="outside.test")]


async def test_a_proxy_is_not_asked_for_a_name_known_to_be_private(site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url(host="127.0.0.1"))
    with pytest.raises(WebError, match="not a public address"):
        await fetch(site.url(host="inside.test"), WebSettings(fetch_by_proxy=True))
    assert not site.requests


async def test_a_proxys_password_stays_out_of_errors(site, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", site.url(host="ann:secret@127.0.0.1"))
    site.serve(status=407)
    site.replies[""] = site.replies["/"]
    with pytest.raises(WebError, match="proxy answered HTTP 407") as caught:
        await fetch(f"https://outside.test:{site.port}/", WebSettings(fetch_by_proxy=True))
    assert "secret" not in str(caught.value)


async def test_a_socks_proxy_is_named_as_unsupported(site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{site.port}")
    with pytest.raises(WebError, match="SOCKS"):
        await fetch(site.url(host="outside.test"), WebSettings(fetch_by_proxy=True))


async def test_a_page_that_takes_too_long_is_refused_and_the_next_is_read(site, monkeypatch):
    page = b"<html><body><table><tr>" + b"<td colspan=50>x" * 5000 + b"<tr><td>y" * 20_000
    with monkeypatch.context() as patch, pytest.raises(WebError, match="could not be read: it took longer than 1 "):
        patch.setattr(fetching, "PAGE_SECONDS", 1)
        await fetch(site.serve(page), LOCAL)
    assert CHINESE in (await fetch(site.serve(article(CHINESE).encode()), LOCAL)).data.decode()


async def test_without_the_extra_a_page_names_the_command_that_installs_it(site, tmp_path):
    (tmp_path / "trafilatura.py").write_text("raise ImportError")  # hides the library from child processes too
    (script := tmp_path / "script.py").write_text("""
import asyncio, sys
from jiuwen_teammate.retrieval.web.fetch import fetch
from jiuwen_teammate.retrieval.web.settings import WebSettings
asyncio.run(fetch(sys.argv[1], WebSettings(allow_hosts=["localhost"])))
""")
    url = site.serve(article("Text").encode())
    process = await asyncio.create_subprocess_exec(sys.executable, script, url, stderr=asyncio.subprocess.PIPE)
    error = (await process.communicate())[1].decode().splitlines()[-1]
    assert "WebError" in error and "pip install 'jiuwen-team[web]'" in error

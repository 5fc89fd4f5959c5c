"""The address rule, as a pure function: nothing here opens a socket or looks a name up."""

from contextlib import suppress
from ipaddress import IPv6Address

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jiuwen_teammate.retrieval.web.addresses import check_address, check_url, is_public
from jiuwen_teammate.retrieval.web.settings import WebError

NOT_PUBLIC = """
    127.0.0.1 127.255.0.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200
    0.0.0.0 0.1.2.3 224.0.0.1 239.1.1.1 240.0.0.1 255.255.255.255 198.18.0.1 192.0.0.192 168.63.129.16
    :: ::1 fe80::1 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ff0e::1 2001:db8::1 ::127.0.0.1 ::ffff:0:7f00:1
    ::ffff:127.0.0.1 ::ffff:a9fe:a9fe 64:ff9b::10.0.0.1 64:ff9b:1::a00:1 2002:7f00:1:: 2002:c0a8:101::1
    2001:0:4136:e378:8000:63bf:3fff:fdd2
"""


def url_of(address):
    return f"http://[{address}]/" if ":" in address else f"http://{address}/"


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused_in_a_url_and_behind_a_name(address):
    with pytest.raises(WebError, match="not a public address"):
        check_url(url_of(address))
    with pytest.raises(WebError, match="allow_hosts"):
        check_address("example.com", address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1111", "64:ff9b::8.8.8.8"])
def test_a_public_address_passes(address):
    check_url(url_of(address))
    check_address("example.com", address)


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_inside_an_ipv6_one_is_judged_as_itself(ip):
    for outer in (f"::ffff:{ip}", f"64:ff9b::{ip}", 0x2002 << 112 | int(ip) << 80):
        assert is_public(IPv6Address(outer)) == is_public(ip)


@pytest.mark.parametrize(
    "host",
    [
        *["2130706433", "127.1", "0x7f.1", "0X7F000001", "0177.0.0.1", "127.0.0.01", "0", "127.0.0.1.", "127.0.0.1.."],
        *["１２７.０.０.１", "127。0。0。1", "①②⑦.0.0.1", "%31%32%37.0.0.1", "[fe80::1%25eth0]", "[::FFFF:7F00:1]"],
        *["localhost", "LOCALHOST.", "app.localhost", "127.0.0.1\\.example.com", "127.0.0.1 .example.com"],
    ],
)
def test_odd_spellings_are_refused(host):
    with pytest.raises(WebError):
        check_url(f"http://{host}/")


@pytest.mark.parametrize(
    "url", ["file:///etc/hosts", "ftp://example.com", "example.com", "//example.com", "http://", "http://a:b", ""]
)
def test_only_whole_http_addresses_pass(url):
    with pytest.raises(WebError):
        check_url(url)


@pytest.mark.parametrize("login", ["ann:secret", "secret", ":secret"])
def test_credentials_are_refused_and_not_repeated(login):
    with pytest.raises(WebError, match="password") as caught:
        check_url(f"https://{login}@example.com/", ["example.com"])
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("host", ["163.com", "www.12306.cn", "a_b.example.com", "example.com.", "例子.中国"])
def test_ordinary_names_pass(host):
    assert check_url(f" HTTPS://{host}/a?b=1#part\n").human_repr() == f"https://{host}/a?b=1"


def test_an_allowed_name_passes_but_not_its_neighbours():
    allowed = ["Wiki.Corp", "内网.中国", "not a host"]
    check_address("wiki.corp.", "10.0.0.1", allowed)
    check_address(check_url("http://内网.中国").raw_host, "10.0.0.1", allowed)
    for host in ("a.wiki.corp", "wiki.corp.example.com", "10.0.0.1"):
        with pytest.raises(WebError):
            check_address(host, "10.0.0.1", allowed)


def test_addresses_and_networks_can_be_allowed():
    allowed = ["198.18.0.0/15", "10.0.0.1", "[::1]"]
    check_address("example.com", "198.19.0.7", allowed)
    check_url("http://10.0.0.1:8080/", allowed)
    check_url("http://[::1]/", allowed)
    with pytest.raises(WebError):
        check_url("http://10.0.0.2/", allowed)


@given(st.text() | st.text("[]:@/\\.%#?01xaf。"))
@example("[]@")
@example("xn--a.com")
def test_any_text_gives_a_url_or_a_web_error(text):
    with suppress(WebError):
        assert check_url(f"http://{text}").host

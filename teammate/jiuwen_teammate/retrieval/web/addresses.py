"""The address rule: a model may fetch from the public web and from the hosts that the settings allow. No I/O."""

import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL  # aiohttp's own parser, so the host that is judged is the host that is asked

from jiuwen_teammate.retrieval.web.settings import WebError

NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` passes these on some or all Pythons, and clouds keep their metadata services there.
NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
# Resolvers read a name that ends in a number as an address: 2130706433, 127.1, 0x7f.1, 0177.0.0.1.
HOST_NAME = re.compile(r"([\w-]{1,63}\.)*(?!(\d+|0x[\da-f]*)\.?$)[\w-]{1,63}\.?", re.ASCII)


def check_url(text: str, allow_hosts: Sequence[str] = ()) -> URL:
    """Parse a URL and refuse what can be refused before its host is looked up."""
    try:
        url = URL(text.strip()).with_fragment(None)
        url.human_repr()  # decodes the host, which fails on a malformed xn-- name
    except (ValueError, IndexError) as error:  # yarl raises IndexError on http://[]@
        raise WebError("web_access.bad_address") from error
    if url.scheme not in ("http", "https") or not (host := url.raw_host):
        raise WebError("web_access.bad_scheme")
    if url.raw_user is not None or url.raw_password is not None:
        raise WebError("web_access.has_login")
    try:
        ip_address(host)
    except ValueError:
        if not HOST_NAME.fullmatch(host):
            raise WebError("web_access.bad_host", host=host) from None
        if f".{host}".rstrip(".").endswith(".localhost"):
            check_address(host, "127.0.0.1", allow_hosts)
    else:
        check_address(host, host, allow_hosts)
    return url


def check_address(host: str, address: str, allow_hosts: Sequence[str] = ()) -> None:
    """Refuse an IP address that `host` stands for, unless it is public or allowed."""
    ip = ip_address(address)
    if not is_public(ip) and not any(_allows(entry, host, ip) for entry in allow_hosts):
        what = host if host == address else f"{host} ({address})"
        raise WebError("web_access.not_public", host=what)


def is_public(ip: IPv4Address | IPv6Address) -> bool:
    if isinstance(ip, IPv4Address):
        return ip.is_global and not ip.is_multicast and not any(ip in network for network in NOT_PUBLIC)
    if inner := IPv4Address(ip.packed[-4:]) if ip in NAT64 else ip.ipv4_mapped or ip.sixtofour:
        return is_public(inner)
    return ip in GLOBAL_UNICAST and ip.is_global


def _allows(entry: str, host: str, ip: IPv4Address | IPv6Address) -> bool:
    with suppress(ValueError):
        return ip in ip_network(entry.strip("[]"), strict=False)
    with suppress(ValueError):
        return URL.build(host=entry.rstrip(".")).raw_host == host.rstrip(".")
    return False

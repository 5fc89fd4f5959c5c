"""The spelling of a bus's address."""

from urllib.parse import urlsplit

from jiuwen_bus.errors import UsageError

EMBEDDED = "embedded"


def server_addresses(url: str) -> list[str]:
    """Return the servers of a comma-separated list, each with its scheme and port."""
    addresses = []
    for item in url.split(","):
        try:
            parts = urlsplit(item.strip() if "://" in item else f"nats://{item.strip()}")
            if parts.scheme not in ("nats", "tls") or not parts.hostname or parts.path.strip("/"):
                raise ValueError
            addresses.append(f"{parts.scheme}://{parts.netloc}{'' if parts.port else ':4222'}")
        except ValueError:
            raise UsageError("bus.bad_address") from None
    return addresses


def public_address(url: str) -> str:
    """Return the address without its credentials, which is what may be stored and shown."""
    if url == EMBEDDED:
        return url
    return ",".join(f"{urlsplit(a).scheme}://{urlsplit(a).netloc.rpartition('@')[2]}" for a in server_addresses(url))

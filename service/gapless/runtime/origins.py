"""Keeps web pages from reading a local HTTP port through the browser of someone on the host.

A page's script shows its site in Origin. If the site's name was made to resolve to this host, it shows in Host.
"""

import contextlib
import ipaddress
from urllib.parse import urlsplit

from gapless.config.fields import is_loopback, split_address
from gapless.config.settings import Settings


class OriginPolicy:
    """Applies to a listener on loopback, and to every listener once `http_hosts` names a host."""

    def __init__(self, settings: Settings, address: str, certified_name: str = "") -> None:
        own_name = split_address(address)[0]
        named = settings.http_hosts.replace(",", " ").split()
        self._on_loopback = is_loopback(settings.bind or own_name)
        self._applies = self._on_loopback or bool(named)
        self._names = {name.lower() for name in (*named, own_name, certified_name) if name}

    def refusal(self, host: str | None, origin: str | None) -> str:
        """Takes the two headers, and returns why the request is refused, or nothing."""
        if not self._applies:
            return ""
        # No site can borrow an IP address as its name, and probes from other hosts use one.
        if (
            host is not None
            and not self._is_ours(f"//{host}")
            and (self._on_loopback or not _is_ip(_name(f"//{host}")))
        ):
            return "the Host header names another site; for a proxy, add its name to http_hosts in gapless.toml"
        if origin is not None and not self._is_ours(origin) and origin.partition("://")[2] != host:
            return "the Origin header names another site; to allow it, add its name to http_hosts in gapless.toml"
        return ""

    def _is_ours(self, url: str) -> bool:
        return _name(url) in self._names or is_loopback(_name(url))


def _name(url: str) -> str:
    with contextlib.suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _is_ip(name: str) -> bool:
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name)
        return True
    return False

"""Building blocks of settings. A field's description is its comment in gapless.toml and part of its error."""

import ipaddress
from typing import Any

from msgspec import Meta, Struct

ADDRESS = r"^[A-Za-z0-9._-]+:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])\Z"
ADDRESSES = r"^([A-Za-z0-9._-]+:[1-9][0-9]{0,4}(,(?=.)|\Z))*\Z"
GROUP = r"^2(2[4-9]|3[0-9])(\.(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])){3}:[1-9][0-9]{0,4}\Z"


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


def doc(text: str, **bounds: Any) -> Meta:
    return Meta(description=text, **bounds)


def address(text: str) -> Meta:
    return doc(f"{text}, as HOST:PORT", pattern=ADDRESS)


def multicast(text: str) -> Meta:
    return doc(f"{text}, as GROUP:PORT with a group from 224.0.0.0 to 239.255.255.255", pattern=GROUP)


def split_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return host, int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_encrypted(address: str) -> bool:
    """Whether roles encrypt what they send there.

    The address decides as written, so both ends agree. The peer never does: a proxy makes a remote one look local.
    """
    return not is_loopback(split_address(address)[0])


def reach(text: str) -> tuple[str, int]:
    """Where to connect to a listener."""
    host, port = split_address(text)
    return "127.0.0.1" if host == "0.0.0.0" else host, port

"""A login is the name of an account, or of one of its keys."""

import ipaddress

from gapless.domain.account import Account
from gapless.domain.changes import KeySet
from gapless.domain.ledger import Ledger


def account_of(ledger: Ledger, login: str) -> Account | None:
    key = ledger.key_names.get(login.upper())
    return ledger.account_names.get(login.upper()) if key is None else ledger.account(key.account)


def allows(key: KeySet, host: str) -> bool:
    """Whether the key may be used from that IP address."""
    if not key.networks:
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped is not None:
        address = address.ipv4_mapped
    return any(address in ipaddress.ip_network(network) for network in key.networks)

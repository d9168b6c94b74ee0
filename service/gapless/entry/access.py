"""Which key a login is, and whether it may have a session. The account service has checked only the secret."""

from gapless.domain import keys, kinds, logins, snapshot
from gapless.domain.account import Account
from gapless.domain.changes import KeySet
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.entry.session import Ending, Session
from gapless_protocol import mold

REVOKED = "the key is revoked"
NOT_EVERYWHERE = "the key has not reached every partition yet"
Denial = tuple[Ending, str] | None


def read_keys(ledger: Ledger, state: bytes) -> Account:
    """The account of a snapshot with its settings and keys, and nothing else. Raises SnapshotError."""
    account = Account(0)
    at = snapshot.load_account_part(ledger, account, state, 0, 0)
    while at + reports.HEADER_SIZE <= len(state):
        kind = reports.header_kind(state, at)
        if kind == kinds.KEY_STATE:
            at = snapshot.load_account_part(ledger, account, state, at, 1)
        elif kind == kinds.FINISHED_IDS:
            at = mold.block_end(state, at)
        else:
            break
    return account


def choose_key(session: Session, account: Account) -> Denial:
    """`account` is the snapshot's, which may be old; `denial` has the last word."""
    key = _named_key(session, account)
    if key is None:
        if session.key_kind == "ouch" or not session.is_client:
            return None
        return Ending.DENIED, f"this port takes a key of kind {session.key_kind}, and not an account's password"
    if key.kind != session.key_kind:
        return Ending.DENIED, f"the key is of kind {key.kind}, and this port takes {session.key_kind}"
    session.key_number = key.key
    if key.read_only:  # a takeover would disconnect the keys that trade, and so could cancel their orders
        session.takes_over = False
    return denial(session, account)


def denial(session: Session, account: Account) -> Denial:
    if session.key_number < keys.FIRST_KEY:
        # A snapshot from before the key was made must not give it the rights of the account's own login.
        return None if _named_key(session, account) is None else (Ending.UNAVAILABLE, NOT_EVERYWHERE)
    key = account.stream(session.key_number).key if session.key_number <= account.last_key else None
    return (Ending.UNAVAILABLE, NOT_EVERYWHERE) if key is None else key_denial(session, key)


def key_denial(session: Session, key: KeySet) -> Denial:
    if key.revoked:
        return Ending.DENIED, REVOKED
    host = session.peer.rpartition(":")[0]
    # A web key's session serves many addresses, so the web role checks each request's.
    if key.kind != "web" and not logins.allows(key, host):
        return Ending.DENIED, f"the key may not be used from {host}"
    return None


def _named_key(session: Session, account: Account) -> KeySet | None:
    name = session.username.upper()
    for key in account.key_specs():
        if key.name.upper() == name:
            return key
    return None

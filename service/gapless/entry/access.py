"""Which key a login is, and whether it may have a session. The account service has checked only the secret."""

from gapless.domain import keys, kinds, logins, snapshot
from gapless.domain.account import Account
from gapless.domain.changes import AccountSet, KeySet
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.entry.session import Ending, Session
from gapless_protocol import mold

REVOKED = "the key is revoked"
NOT_EVERYWHERE = "the key has not reached every partition yet"
SUSPENDED_FIRM = "the firm is suspended"
NO_CUSTOMER = "the firm has no account of that name"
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
    session.account_name = account.spec.name
    if session.customer:
        return _choose_firm_stream(session, account)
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


def choose_firm_key(session: Session, firm: Account) -> Denial:
    """For a login that names a customer, before that account is looked up. `firm` is no older than the login."""
    key = _named_key(session, firm)
    if key is None or not key.for_firm or key.read_only or key.kind != session.key_kind:
        return Ending.DENIED, "only a firm's trading key can name an account"
    session.firm_key = key
    return firm_denial(session, firm.spec) or firm_denial(session, key)


def firm_denial(session: Session, change: AccountSet | KeySet) -> Denial:
    """What a firm's new settings, or those of one of its keys, mean for a session that may act for a customer."""
    key = session.firm_key
    if key is None or key.account != change.account:
        return None
    if isinstance(change, AccountSet):
        return (Ending.DENIED, SUSPENDED_FIRM) if change.suspended else None
    if change.key != key.key:
        return None
    if key.kind == "web" and change != key and not change.revoked:  # the web role learns of its networks at a login
        return Ending.UNAVAILABLE, "the key has changed"
    return key_denial(session, change)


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


def _choose_firm_stream(session: Session, account: Account) -> Denial:
    """Leaving the firm revokes the stream, so that an old snapshot lets nobody in."""
    if session.firm_key is not None and account.spec.name.upper() == session.customer.upper():
        for key in account.key_specs():
            if (key.firm, key.kind, key.revoked) == (session.firm_key.account, session.key_kind, False):
                session.key_number = key.key
                return None
    return Ending.DENIED, NO_CUSTOMER


def _named_key(session: Session, account: Account) -> KeySet | None:
    name = session.username.upper()
    for key in account.key_specs():
        if key.name.upper() == name and not key.firm:
            return key
    return None

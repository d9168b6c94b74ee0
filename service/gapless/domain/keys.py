"""An account's keys. Each is one way in, and has a numbered stream of requests and reports of its own."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from gapless.domain import kinds
from gapless.domain.changes import KeySet
from gapless.domain.client_ids import ClientIds
from gapless_protocol import codes

OWN_LOGIN: Final = 0  # the account's name and password
SIDE_SESSION: Final = 1  # the same credentials, for tools that must not disturb a running program
FIRST_KEY: Final = 2  # that a KeySet makes
WITH_DETAILS: Final = 1 << 31  # in a header's route


def route(account: i64, key_number: i64) -> i64:
    """As a header has them. This also names a stream to the archiver."""
    return key_number << 20 | account


def account_in(stream: i64) -> i64:
    return stream & 0xFFFFF


def key_in(stream: i64) -> i64:
    return stream >> 20


@mypyc_attr(acyclic=True)
class Stream:
    def __init__(self, key_number: i64) -> None:
        self.key_number = key_number
        self.last_ref: i64 = 0
        self.sent: i64 = 0  # its numbered reports of this day
        self.disabled = False  # by its own Disable Order Entry
        self.is_connected = False
        # The order path reads these copies of `key`, because they are native.
        self.is_ouch = True
        self.is_web = False  # many connections share such a key, so the engine numbers its orders
        self.is_read_only = False
        self.cancels_on_disconnect = False
        self.key: KeySet | None = None  # the two streams that every account has need none
        self.client_ids: ClientIds | None = None  # of a FIX or web key
        # A FIX key's numbers go on from day to day; see gapless.ports.fix.marks.
        self.mark = b""
        self.earlier_sent: i64 = 0  # with `sent`, the number of its last message
        self.earlier_refs: i64 = 0  # the sum of each earlier day's `last_ref`

    def set_key(self, key: KeySet) -> None:
        self.key = key
        self.is_ouch = key.kind == "ouch"
        self.is_web = key.kind == "web"
        if self.client_ids is None and not self.is_ouch:
            self.client_ids = ClientIds()
        self.is_read_only = key.read_only or key.revoked
        self.cancels_on_disconnect = key.cancel_on_disconnect

    def count(self, report: i64) -> None:
        if kinds.is_for_client(report) or (not self.is_ouch and kinds.is_aside(report)):
            self.sent += 1

    def take_mark(self, count: i64, resets: bool, mark: bytes) -> None:
        if resets:
            self.earlier_sent = -self.sent
        self.sent += count
        self.mark = mark

    def is_resend(self, ref: i64) -> bool:
        return ref <= self.last_ref and not self.is_web

    def use_ref(self, ref: i64) -> None:
        if (ref > self.last_ref or (self.is_web and ref > 0)) and ref < codes.FIRST_CARRIED_REF:
            self.last_ref = ref

    def has_used(self, client_id: bytes) -> bool:
        return self.client_ids is not None and len(client_id) > 0 and self.client_ids.find(client_id) != 0

    def start_numbering(self) -> None:
        """For a new day. FIX clients may then use their ids again; a web client's retry knows nothing of days."""
        if not self.is_ouch and not self.is_web:
            self.earlier_sent += self.sent
            self.earlier_refs += self.last_ref
        self.last_ref = 0
        self.sent = 0
        if self.client_ids is not None and not self.is_web:
            self.client_ids.forget_finished()

"""What the archiver answers, without the sockets."""

from gapless.domain import logins, snapshot
from gapless.errors import Refusal
from gapless.journal import continuity, storage
from gapless.journal.files import PrunedError
from gapless.journal.history import PAGE_BYTES, History
from gapless.journal.state_size import items_in
from gapless.rpc.archiver import (
    AccountPage,
    AccountSnapshot,
    GetAccountPage,
    GetAccountSnapshot,
    GetPage,
    GetSnapshot,
    Locate,
    Location,
    Page,
)
from gapless.rpc.call import WithBlob
from gapless.runtime import forked
from gapless.stream import names
from gapless.stream.seals import RequestAuthenticator, Seal
from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout


class Archive:
    """Every answer is as fresh as the commit mark."""

    def __init__(self, history: History, secret: bytes, datagram_bytes: int, is_encrypted: bool = False) -> None:
        self.history = history
        self.ledger = history.ledger
        self.authenticator = RequestAuthenticator(secret, is_encrypted)
        self.rerequests = 0
        self._seal = Seal(secret, "report", is_encrypted)
        self._blocks_bytes = datagram_bytes - self._seal.overhead_bytes - layout.HEADER_SIZE

    def on_request(self, datagram: bytes, address: tuple[str, int], now_ns: int) -> bytes:
        """The one datagram to send back, if any."""
        request, challenge = self.authenticator.admit(datagram, address, now_ns)
        if not request:
            return challenge
        first_seq = layout.header_sequence(request, 0)
        if not 0 < first_seq < mold.MAX_SEQUENCE:
            return b""
        last_seq = first_seq + min(layout.header_count(request, 0), mold.MAX_COUNT) - 1
        if last_seq > self.ledger.seq:
            self.history.catch_up()
        try:
            blocks, last_seq = self.history.page(first_seq, last_seq, self._blocks_bytes)
        except Refusal:
            return b""  # the subscriber's next step is a page, whose answer has room for the reason
        self.rerequests += 1
        session = names.stream_session(self.ledger.position())
        return self._seal.close(mold.header(session, first_seq, last_seq - first_seq + 1) + blocks)

    def page(self, call: GetPage) -> Page:
        self.history.catch_up()
        head, after = self.ledger.position(), call.after
        if after.identity == head.identity and (after.term, after.seq) > (head.term, head.seq):
            raise Refusal("this archiver is behind; it is a standby's, or a deposed leader's")
        if not self.ledger.includes(after):
            lost = f"report {after.seq} of stream {after.identity} is not in the journal"
            if continuity.is_accounted_for(self.ledger, after):
                return Page(head, lost)
            self.history.marks[storage.CONTRADICTED] = 1
            lost += f", so the engine's journal is a new one, an older copy or another exchange's; {continuity.REMEDY}"
            return Page(head, lost, is_unexplained=True)
        try:
            return Page(head, blob=self.history.page(after.seq + 1, head.seq, PAGE_BYTES)[0])
        except PrunedError as error:
            return Page(head, str(error))

    def account_page(self, call: GetAccountPage) -> AccountPage:
        if call.last_seq > self.ledger.seq:
            self.history.catch_up()
        blocks, through_seq = self.history.account_page(call.account, call.after_seq, call.last_seq)
        return AccountPage(through_seq, blob=blocks)

    def locate(self, call: Locate) -> Location:
        self.history.catch_up()
        if call.session == self.ledger.last_session != self.ledger.session:
            return Location(*self.history.locate_in_last_day(call.account, call.message))
        if call.session != self.ledger.session:
            raise Refusal(f"session {call.session} has ended")
        return Location(*self.history.locate(call.account, call.message))

    async def account(self, call: GetAccountSnapshot) -> AccountSnapshot:
        self.history.catch_up()
        if (account := logins.account_of(self.ledger, call.username)) is None:
            raise Refusal(f"the journal has no account {call.username!r}")
        position = self.history.young.build_all().position()
        state = await forked.serialize(lambda: snapshot.dump_account(account), account.orders.count)
        return AccountSnapshot(position, blob=state)

    async def snapshot_aside(self, call: GetSnapshot) -> WithBlob:
        """Like `snapshot`, but a large one holds up no other call."""
        self.history.catch_up()
        items = 0 if call.partial else items_in(self.history.young.build_all())
        return WithBlob(blob=await forked.serialize(lambda: self._dump(call), items))

    def snapshot(self, call: GetSnapshot) -> WithBlob:
        self.history.catch_up()
        return WithBlob(blob=self._dump(call))

    def _dump(self, call: GetSnapshot) -> bytes:
        return snapshot.dump_venue(self.ledger) if call.partial else snapshot.dump(self.history.young.build_all())

"""What the archiver answers, without the sockets."""

from typing import Any

from gapless.domain import snapshot
from gapless.domain.states import Position
from gapless.errors import Refusal
from gapless.journal.files import PrunedError
from gapless.roles.archiver.history import PAGE_BYTES, History
from gapless.stream import names
from gapless.stream.seals import TAG_BYTES, Doorman, Seal
from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout

Answer = tuple[dict[str, Any], bytes]


class Archive:
    """Every answer is as fresh as the commit mark."""

    def __init__(self, history: History, secret: bytes, datagram_bytes: int) -> None:
        self.history = history
        self.ledger = history.ledger
        self.doorman = Doorman(secret)
        self.rerequests = 0
        self._seal = Seal(secret, "report")
        self._blocks_bytes = datagram_bytes - TAG_BYTES - layout.HEADER_SIZE

    def on_request(self, datagram: bytes, address: tuple[str, int], now_ns: int) -> bytes:
        """The one datagram to send back, if any."""
        request, challenge = self.doorman.admit(datagram, address, now_ns)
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

    def page(self, after: Position) -> Answer:
        """The reports after a consumer's position, unless that is `lost`."""
        self.history.catch_up()
        head = self.ledger.position()
        if after.identity == head.identity and (after.term, after.seq) > (head.term, head.seq):
            raise Refusal("this archiver is behind; it is a standby's, or a deposed leader's")
        if not self.ledger.includes(after):
            return {"head": head, "lost": f"report {after.seq} of stream {after.identity} is not in the journal"}, b""
        try:
            return {"head": head, "lost": ""}, self.history.page(after.seq + 1, head.seq, PAGE_BYTES)[0]
        except PrunedError as error:
            return {"head": head, "lost": str(error)}, b""

    def account_page(self, account: int, after_seq: int, last_seq: int) -> Answer:
        if last_seq > self.ledger.seq:
            self.history.catch_up()
        blocks, through_seq = self.history.account_page(account, after_seq, last_seq)
        return {"through_seq": through_seq}, blocks

    def locate(self, account: int, session: str, message: int) -> Answer:
        """Where to start a replay from a SoupBinTCP sequence number."""
        self.history.catch_up()
        if session != self.ledger.session:
            raise Refusal(f"session {session} has ended")
        after_seq, sent = self.history.locate(account, message)
        return {"after_seq": after_seq, "sent": sent}, b""

    def account(self, username: str) -> Answer:
        """What a login needs, for an account service that keeps no ledger of its own."""
        self.history.catch_up()
        if (account := self.ledger.account_names.get(username.upper())) is None:
            raise Refusal(f"the journal has no account {username!r}")
        return {"position": self.ledger.position()}, snapshot.dump_account(account)

    def snapshot(self, partial: bool) -> Answer:
        self.history.catch_up()
        return {}, snapshot.dump_venue(self.ledger) if partial else snapshot.dump(self.ledger)

"""Sends a client the messages that it missed, a page at a time and no faster than it reads."""

from collections.abc import Callable
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.entry.partition import Partition
from gapless.entry.services import UNREADABLE
from gapless.entry.session import OPEN, Session
from gapless.ports.ouch.replies import write_reply
from gapless_protocol import mold
from gapless_protocol.soup_server import SoupServer

UNSENT_BYTES: Final = 65_536  # above this, the next page waits


@final
class Replay:
    """From `first_message` to the present, or to the end of the last day. `done` takes why that failed, or nothing."""

    def __init__(
        self, partition: Partition, session: Session, soup: SoupServer, first_message: i64, done: Callable[[str], None]
    ) -> None:
        self.partition = partition
        self.session = session
        self.soup = soup
        self.first_message = first_message
        self.done = done
        ledger = partition.ledger
        self.day_name = ledger.last_session if session.reads_past else ledger.session
        self.last_seq = ledger.day_first_seq - 1 if session.reads_past else ledger.seq
        self.seq: i64 = 0  # how far it has read
        self.message: i64 = 0
        self.is_fetching = True

    def start(self) -> None:
        self.partition.services.locate(self, self.session.route(), self.day_name, self.first_message, self._on_located)

    def is_waiting(self) -> bool:
        return self.session.state == OPEN

    def on_page(self, blocks: bytes, through_seq: int) -> None:
        if not self.is_waiting():
            return
        out = BytesWriter()
        at: i64 = 0
        while at < len(blocks):
            is_own = reports.header_key(blocks, at) == self.session.key_number
            if is_own and kinds.is_for_client(reports.header_kind(blocks, at)):
                self.message += 1
                if self.message >= self.first_message:
                    write_reply(out, blocks, at, self.partition.ledger.id_base)
                    self.partition.replayed_messages += 1
            at = mold.block_end(blocks, at)
        if len(out):
            self.soup.send(out.getvalue(), self.partition.now_ns)
        self.seq = through_seq
        self.is_fetching = False
        self.advance()

    def on_unreadable(self) -> None:
        self.done(UNREADABLE)

    def advance(self) -> None:
        if self.is_fetching or self.soup.transport.get_write_buffer_size() > UNSENT_BYTES:
            return
        if self.seq < self.last_seq:
            self.is_fetching = True
            self.partition.services.fetch_account_page(self, self.session.route(), self.seq, self.last_seq)
        else:
            self.done("")

    def _on_located(self, after_seq: int, sent: int) -> None:
        if sent < self.first_message:
            self.message = sent
            self.on_page(b"", after_seq)
        elif self.is_waiting():
            self.done(f"messages before {sent + 1} were pruned; log in at that number or a later one, or at 0")

"""Gives a role every report once, in order: from datagrams, re-requests, and pages fetched over TCP."""

from typing import Final, Protocol, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain.states import Position
from gapless.stream import names
from gapless.stream.seals import COOKIE_BYTES, Seal
from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout
from gapless_protocol.reorder import NEVER, Reorderer, Sink

FAR_BEHIND: Final = 2_048  # reports; one datagram a round trip would be too slow
UNANSWERED_RETRY_NS: Final = 60_000_000  # re-requests have backed off this far, so try TCP as well
SILENCE_NS: Final = 2_000_000_000
FETCH_PAUSE_NS: Final = 50_000_000
SUBSCRIBE_INTERVAL_NS: Final = 1_000_000_000


class Port(Protocol):
    def request(self, datagram: bytes) -> None:
        """Sends the datagram to the archiver."""

    def subscribe(self, datagram: bytes) -> None:
        """Sends the datagram to the engine."""

    def fetch(self, position: Position) -> None:
        """Asks the archiver what follows. Ends in `on_page` or `on_fetch_failed`, unless history has diverged."""


@final
class Subscriber:
    """Trusts a term's datagrams only once the archiver has confirmed that our position is part of its history."""

    def __init__(
        self, secret: bytes, sink: Sink, port: Port, start: Position, ring_size: i64, unicast: bool, now_ns: i64
    ) -> None:
        self.port = port
        self.secret = secret
        self.is_encrypted = False
        self.reports = Seal(secret, "report")
        self.requests = Seal(secret, "request")
        self.challenges = Seal(secret, "challenge")
        self.reorderer = Reorderer(sink, start.seq + 1, ring_size)
        self.term = start
        self.session = b""
        self.cookie = bytes(COOKIE_BYTES)
        self.subscribe_due_ns: i64 = 0 if unicast else NEVER
        self.heard_ns = now_ns
        self.wants_page = True
        self.fetch_allowed_ns: i64 = 0  # NEVER while a fetch is under way
        self.datagrams: i64 = 0
        self.malformed: i64 = 0  # stray, truncated, forged, or sealed with another secret
        self.foreign: i64 = 0  # sealed with our secret, but of another exchange or term
        self.rerequests: i64 = 0
        self.pages: i64 = 0

    def set_encrypted(self, is_encrypted: bool) -> None:
        """It takes and sends one kind of datagram, never both."""
        if is_encrypted != self.is_encrypted:
            self.is_encrypted = is_encrypted
            self.reports = Seal(self.secret, "report", is_encrypted)
            self.requests = Seal(self.secret, "request", is_encrypted)
            self.challenges = Seal(self.secret, "challenge", is_encrypted)

    def position(self) -> Position:
        return Position(self.term.identity, self.term.partition, self.term.term, self.reorderer.next_seq - 1)

    def is_silent(self, now_ns: i64) -> bool:
        return now_ns - self.heard_ns >= SILENCE_NS

    def on_datagram(self, datagram: bytes, now_ns: i64) -> None:
        body = self._open(datagram, now_ns)
        if len(body):
            seq = layout.header_sequence(body, 0)
            self.reorderer.offer(body, layout.HEADER_SIZE, len(body), seq, layout.header_count(body, 0), now_ns)

    def on_run(self, datagrams: list[bytes], now_ns: i64) -> None:
        """Neighbours are delivered as one, since a sink that can look far ahead misses the cache less."""
        blocks = BytesWriter()
        first_seq: i64 = 0
        next_seq: i64 = 0
        for datagram in datagrams:
            body = self._open(datagram, now_ns)
            if len(body):
                seq = layout.header_sequence(body, 0)
                if seq != next_seq:
                    self._offer(blocks, first_seq, next_seq, now_ns)
                    first_seq = seq
                blocks.write(body[layout.HEADER_SIZE :])
                next_seq = seq + layout.header_count(body, 0)
        self._offer(blocks, first_seq, next_seq, now_ns)

    def on_page(self, head: Position, first_seq: i64, blocks: bytes, now_ns: i64) -> None:
        """`head` is the archiver's own position."""
        reorderer = self.reorderer
        session = names.stream_session(head)
        if session != self.session:
            if reorderer.next_seq != first_seq:
                # The old term's datagrams took us past what was confirmed; ask again.
                self.fetch_allowed_ns = now_ns
                self.wants_page = True
                self.session = b""
                return
            reorderer.restart(first_seq)
            self.session = session
            self.term = head
        self.pages += 1
        size: i64 = len(blocks)
        reorderer.announced_seq = max(reorderer.announced_seq, i64(head.seq) + 1)
        reorderer.offer(blocks, 0, size, first_seq, mold.fit_blocks(blocks, 0, size, size)[1], now_ns)
        self.wants_page = reorderer.next_seq <= head.seq
        self.fetch_allowed_ns = now_ns if size else now_ns + FETCH_PAUSE_NS

    def on_fetch_failed(self, now_ns: i64) -> None:
        self.wants_page = True
        self.fetch_allowed_ns = now_ns + FETCH_PAUSE_NS

    def subscribe_soon(self) -> None:
        if self.subscribe_due_ns != NEVER:
            self.subscribe_due_ns = 0

    def needs_poll_soon(self) -> bool:
        return self.wants_page or self.reorderer.request_due_ns != NEVER

    def poll(self, now_ns: i64) -> None:
        """Call after each burst of datagrams, and on a timer."""
        reorderer = self.reorderer
        if now_ns >= self.subscribe_due_ns:
            self.subscribe_due_ns = now_ns + SUBSCRIBE_INTERVAL_NS
            self.port.subscribe(self._request(0))
        missing = reorderer.take_request(now_ns) if len(self.session) else i64(0)
        if missing:
            far_behind = missing > FAR_BEHIND or reorderer.behind() > 8 * FAR_BEHIND
            if far_behind or reorderer.retry_ns > UNANSWERED_RETRY_NS:
                self.wants_page = True
            if not far_behind:
                self.rerequests += 1
                self.port.request(self._request(missing))
        if now_ns >= self.fetch_allowed_ns and (self.wants_page or self.is_silent(now_ns)):
            self.fetch_allowed_ns = NEVER
            self.port.fetch(self.position())

    def _open(self, datagram: bytes, now_ns: i64) -> bytes:
        """Its body, if that has reports or a heartbeat of our term."""
        if len(datagram) == COOKIE_BYTES + self.challenges.overhead_bytes:  # shorter than any other datagram
            self._on_challenge(datagram, now_ns)
            return b""
        body = self.reports.open(datagram)
        # The report stream has no End of Session, so its special count must not be read as a real one.
        if not mold.is_well_formed(body, len(body)) or layout.header_count(body, 0) == mold.END_OF_SESSION:
            self.malformed += 1
        elif len(self.session) and body.startswith(self.session):
            self.datagrams += 1
            self.heard_ns = now_ns
            return body
        else:
            self.foreign += 1 if len(self.session) else 0
            self.wants_page = True
        return b""

    def _offer(self, blocks: BytesWriter, first_seq: i64, next_seq: i64, now_ns: i64) -> None:
        if first_seq:
            self.reorderer.offer(blocks.getvalue(), 0, len(blocks), first_seq, next_seq - first_seq, now_ns)
            blocks.truncate(0)

    def _on_challenge(self, datagram: bytes, now_ns: i64) -> None:
        cookie = self.challenges.open(datagram)
        if not cookie:
            self.malformed += 1
        elif cookie != self.cookie:
            self.cookie = cookie
            if self.reorderer.request_due_ns != NEVER:
                self.reorderer.request_due_ns = now_ns
            self.subscribe_soon()

    def _request(self, count: i64) -> bytes:
        header = mold.header(names.stream_session(self.term).ljust(10), self.reorderer.next_seq, count)
        return self.requests.close(header + self.cookie)

"""Packs reports into sealed datagrams, and says when a heartbeat is due."""

from typing import Final, final

from mypy_extensions import i64

from gapless.stream.seals import Seal
from gapless_protocol import mold

FIRST_HEARTBEAT_NS: Final = 2_000_000
LAST_HEARTBEAT_NS: Final = 500_000_000


@final
class Publisher:
    def __init__(
        self, secret: bytes, session: bytes, next_seq: i64, datagram_bytes: i64, is_encrypted: bool = False
    ) -> None:
        self.seal = Seal(secret, "report", is_encrypted)
        self.session = session
        self.next_seq = next_seq
        self.body_bytes = datagram_bytes - self.seal.overhead_bytes
        self.heartbeat_due_ns: i64 = 0
        self.heartbeat_pause_ns: i64 = FIRST_HEARTBEAT_NS

    def publish(self, reports: bytes, last_seq: i64, now_ns: i64) -> list[bytes]:
        bodies = mold.datagrams(self.session, self.next_seq, reports, self.body_bytes)
        self.next_seq = last_seq + 1
        # Heartbeats come quickly after a report, because only they reveal that the last datagram was lost.
        self.heartbeat_pause_ns = FIRST_HEARTBEAT_NS
        self.heartbeat_due_ns = now_ns + FIRST_HEARTBEAT_NS
        # Datagrams of one size can be sent and received many at a time.
        last = len(bodies) - 1
        return [self.seal.close(body, int(self.body_bytes) if at < last else 0) for at, body in enumerate(bodies)]

    def heartbeats(self, now_ns: i64) -> list[bytes]:
        if now_ns < self.heartbeat_due_ns:
            return []
        self.heartbeat_pause_ns = min(2 * self.heartbeat_pause_ns, LAST_HEARTBEAT_NS)
        self.heartbeat_due_ns = now_ns + self.heartbeat_pause_ns
        return [self.seal.close(mold.header(self.session, self.next_seq, 0))]

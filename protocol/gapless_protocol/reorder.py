"""Turns numbered messages that arrive late, twice or never into one gapless stream."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from gapless_protocol import mold

REORDER_DELAY_NS: Final = 1_000_000
FIRST_RETRY_NS: Final = 4_000_000
LAST_RETRY_NS: Final = 250_000_000
NEVER: Final = (1 << 62) - 1


@mypyc_attr(allow_interpreted_subclasses=True)
class Sink:
    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        """Takes the blocks in data[start:end], which follow the last delivery without a hole."""
        raise NotImplementedError


@final
class Ring:
    """Messages by sequence number, at `seq & (size - 1)`. A slot points into the bytes that brought it."""

    def __init__(self, size: i64) -> None:
        if size < 1 or size & (size - 1):
            raise ValueError(f"a ring's size is a power of two, not {size}")
        self.size = size
        self.chunks = vec[bytes]([b""] * int(size))
        self.offsets = vec[i64]([0] * int(size))

    def put(self, seq: i64, data: bytes, at: i64) -> None:
        slot = seq & (self.size - 1)
        self.chunks[slot] = data
        self.offsets[slot] = at

    def chunk(self, seq: i64) -> bytes:
        return self.chunks[seq & (self.size - 1)]

    def offset(self, seq: i64) -> i64:
        return self.offsets[seq & (self.size - 1)]


@final
class Reorderer:
    """Releases messages in strict sequence, keeps early ones in a ring, and paces the re-requests."""

    def __init__(self, sink: Sink, next_seq: i64, ring_size: i64) -> None:
        self.sink = sink
        self.ring = Ring(ring_size)
        self.next_seq = next_seq
        self.announced_seq = next_seq  # the sender's next number, as far as we know
        self.waiting: i64 = 0
        self.gaps: i64 = 0
        self.duplicates: i64 = 0
        self.request_due_ns: i64 = NEVER
        self.requested_seq: i64 = 0
        self.retry_ns: i64 = FIRST_RETRY_NS

    def behind(self) -> i64:
        return self.announced_seq - self.next_seq

    def offer(self, data: bytes, start: i64, end: i64, seq: i64, count: i64, now_ns: i64) -> None:
        """Takes `count` well-formed blocks, the first of which is number `seq`. A heartbeat has none."""
        if seq > self.announced_seq:
            self.gaps += 1
        after = seq + count
        self.announced_seq = max(self.announced_seq, after)
        if after <= self.next_seq:
            self.duplicates += count
        elif seq <= self.next_seq:
            self._release(data, start, end, seq, after)
        else:
            self._keep(data, start, seq, min(after, self.next_seq + self.ring.size))
        if self.next_seq == self.announced_seq:
            self.request_due_ns = NEVER
            self.requested_seq = 0
        elif self.request_due_ns == NEVER:
            self.request_due_ns = now_ns + REORDER_DELAY_NS
        elif 0 < self.requested_seq < self.next_seq:
            # A reply filled one hole. The next hole has already waited, so request it now.
            self.request_due_ns = now_ns

    def take_request(self, now_ns: i64) -> i64:
        """How many messages to ask for now, from `next_seq` on; 0 if nothing is due."""
        if now_ns < self.request_due_ns:
            return 0
        # Every packet after a hole reveals the same hole, so a request is repeated only after a delay.
        repeated = self.requested_seq == self.next_seq
        self.retry_ns = min(2 * self.retry_ns, LAST_RETRY_NS) if repeated else FIRST_RETRY_NS
        self.request_due_ns = now_ns + self.retry_ns
        self.requested_seq = self.next_seq
        most = min(self.behind(), mold.MAX_COUNT)
        if self.waiting == 0:
            return most
        missing: i64 = 1
        while missing < most and len(self.ring.chunk(self.next_seq + missing)) == 0:
            missing += 1
        return missing

    def restart(self, next_seq: i64) -> None:
        """Forgets what arrived early, and goes on at `next_seq`."""
        self._discard(self.next_seq, self.next_seq + self.ring.size)
        self.next_seq = next_seq
        self.announced_seq = next_seq
        self.request_due_ns = NEVER
        self.requested_seq = 0

    def _release(self, data: bytes, start: i64, end: i64, seq: i64, after: i64) -> None:
        first = self.next_seq
        if seq < first:
            self.duplicates += first - seq
            start = mold.fit_blocks(data, start, end, first - seq)[0]
        self._discard(first, after)
        self.next_seq = after
        self.sink.deliver(data, start, end, first)
        while self.waiting and len(self.ring.chunk(self.next_seq)):
            self._release_kept_run()

    def _release_kept_run(self) -> None:
        first = self.next_seq
        data = self.ring.chunk(first)
        start = self.ring.offset(first)
        end = start
        while self.ring.chunk(self.next_seq) is data and self.ring.offset(self.next_seq) == end:
            end = mold.block_end(data, end)
            self._discard(self.next_seq, self.next_seq + 1)
            self.next_seq += 1
        self.sink.deliver(data, start, end, first)

    def _keep(self, data: bytes, at: i64, seq: i64, after: i64) -> None:
        while seq < after:
            if len(self.ring.chunk(seq)):
                self.duplicates += 1
            else:
                self.ring.put(seq, data, at)
                self.waiting += 1
            at = mold.block_end(data, at)
            seq += 1

    def _discard(self, seq: i64, after: i64) -> None:
        while self.waiting and seq < after:
            if len(self.ring.chunk(seq)):
                self.ring.put(seq, b"", 0)
                self.waiting -= 1
            seq += 1

"""ITCH over MoldUDP64, with no socket and no clock of its own: datagrams, heartbeats and answers to re-requests."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from ipaddress import IPv4Address, IPv4Network

from gapless.roles.feed.message_store import MessageStore
from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout

HEARTBEAT_S = 1.0
FIRST_HEARTBEAT_S = 0.1  # soon after a burst, in case its last datagram was lost
WINDOW_S = 0.1
ASKERS_PER_WINDOW = 1_024
LOOPBACK_FACTOR = 10  # loopback gets a higher rate, since its address cannot be forged from outside
MAX_DELAYED = 2_048
MAX_DELAYED_PER_ASKER = 256
END_REPEATS = 3
PAYLOAD_BYTES = mold.ETHERNET_DATAGRAM_BYTES - layout.HEADER_SIZE


class Sender:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.send = send
        self.to_drop = 0  # messages; a sandbox's gap on demand
        self.heartbeat_due_s = 0.0

    def publish(self, store: MessageStore, blocks: bytes, count: int, now_s: float) -> None:
        start, dropped = mold.fit_blocks(blocks, 0, len(blocks), self.to_drop)
        self.to_drop -= dropped
        seq = store.count - count + 1 + dropped
        for datagram in mold.datagrams(store.session.encode(), seq, blocks[start:], mold.ETHERNET_DATAGRAM_BYTES):
            self.send(datagram)
        self.heartbeat_due_s = now_s + FIRST_HEARTBEAT_S

    def end_session(self, store: MessageStore) -> None:
        for _ in range(END_REPEATS):
            self.send(mold.header(store.session.encode(), store.count + 1, mold.END_OF_SESSION))

    def on_timer(self, store: MessageStore, now_s: float, next_timer_s: float) -> None:
        if next_timer_s > self.heartbeat_due_s:
            self.heartbeat_due_s = now_s + HEARTBEAT_S
            self.send(mold.header(store.session.encode(), store.count + 1, mold.END_OF_SESSION if store.ended else 0))


class Rewinder:
    """Answers re-requests, with limits on who and how often: an address can be forged, and answers are 70 times larger.

    A request past the rate waits for the next window, since some clients wait a second before they ask again.
    """

    def __init__(self, stores: Mapping[str, MessageStore], networks: list[IPv4Network], per_s: int) -> None:
        self.stores = stores
        self.networks = networks
        self.allowance = max(1, int(per_s * WINDOW_S))
        self.outcomes = dict.fromkeys(("answered", "delayed", "malformed", "forbidden", "throttled", "unknown"), 0)
        self.window_end_s = 0.0
        self.delayed: deque[tuple[bytes, tuple[str, int]]] = deque()
        self._asked: Counter[tuple[str, int]] = Counter()

    def answer(self, request: bytes, source: tuple[str, int], now_s: float) -> bytes:
        """Empty for no answer now: MoldUDP64 has no way to refuse."""
        outcome = "malformed" if len(request) != layout.HEADER_SIZE else self._objection(source, now_s)
        if outcome == "delayed":
            self.delayed.append((request, source))
        reply = b"" if outcome else self._reply(request)
        self.outcomes[outcome or ("answered" if reply else "unknown")] += 1
        return reply

    def answer_delayed(self, now_s: float) -> list[tuple[bytes, tuple[str, int]]]:
        """The answers that are due, each with its target."""
        waiting, self.delayed = self.delayed, deque()
        return [(reply, source) for request, source in waiting if (reply := self.answer(request, source, now_s))]

    def _objection(self, source: tuple[str, int], now_s: float) -> str:
        if now_s >= self.window_end_s:
            self.window_end_s = now_s + WINDOW_S
            self._asked.clear()
        host, port = source
        # The readers on this host share an address, so their ports tell them apart.
        is_local = host.startswith("127.")
        asker = host, port if is_local else 0
        if asker not in self._asked:
            if not is_local and not any(IPv4Address(host) in network for network in self.networks):
                return "forbidden"
            if len(self._asked) >= ASKERS_PER_WINDOW:
                return "throttled"
        self._asked[asker] += 1
        excess = self._asked[asker] - self.allowance * (LOOPBACK_FACTOR if is_local else 1)
        if excess <= 0:
            return ""
        return "delayed" if excess <= MAX_DELAYED_PER_ASKER and len(self.delayed) < MAX_DELAYED else "throttled"

    def _reply(self, request: bytes) -> bytes:
        session = layout.header_session(request, 0)
        seq, wanted = layout.header_sequence(request, 0), layout.header_count(request, 0)
        store = self.stores.get(session.decode("latin-1"))
        if store is None or wanted == 0 or not 0 < seq <= store.count:
            return b""
        if seq < store.oldest.seq:
            return mold.header(session, store.oldest.seq, 0)  # no messages, and the first that can be had
        blocks, count = store.read(store.offset(seq), PAYLOAD_BYTES, wanted)
        return mold.header(session, seq, count) + blocks

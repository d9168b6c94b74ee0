"""The feed's TCP services: ITCH from any sequence number, GLIMPSE snapshots, and lookups."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass
from weakref import WeakSet

from gapless.errors import Refusal
from gapless.journal.state_size import items_in
from gapless.roles.feed.connections import FeedConnection, ReaderRegistry
from gapless.roles.feed.market import Market
from gapless.roles.feed.message_store import MessageStore
from gapless.runtime import forked
from gapless.runtime.log import log
from gapless_protocol import codes, soup
from gapless_protocol.codecs import lookup
from gapless_protocol.marketdata import depth
from gapless_protocol.marketdata.framing import to_packets
from gapless_protocol.marketdata.lookup import MAX_IN_FLIGHT
from gapless_protocol.soup_server import END_OF_SESSION, HEARTBEAT
from gapless_protocol.text import unpack_name

TURN_BYTES = 64 << 10
SNAPSHOT_S = 120.0  # to read one
SNAPSHOTS_HELD = 4
REUSE_PER_COST = 20
LOOKUP_SHAPES = (lookup.REQUEST_SIZE, b"L"), (lookup.LONG_REQUEST_SIZE, b"l")


class LiveReaders(set["ItchConnection"]):
    """Those who are level with the store. One that falls behind goes back to reading the store."""

    def publish(self, store: MessageStore, blocks: bytes) -> None:
        packets = to_packets(blocks) if self else b""
        for reader in list(self):
            if reader.can_send():
                reader.offset = store.size
                reader.send(packets)
            else:
                self.remove(reader)

    def end_session(self) -> None:
        while self:
            self.pop().finish(END_OF_SESSION)


def _pruned(store: MessageStore) -> str:
    return f"messages before {store.oldest.seq} were pruned; start from a GLIMPSE snapshot"


class ItchConnection(FeedConnection):
    """Heartbeats come only when it has everything, the first of them at once, so that it knows when it is level."""

    store: MessageStore

    def __init__(self, registry: ReaderRegistry, market: Market, live: LiveReaders) -> None:
        super().__init__(registry)
        self.market = market
        self.live = live
        self.offset = 0

    def log_in(self, login: soup.Login) -> None:
        store = self.market.stores.get(login.session or self.market.session)
        if store is None:
            self.reject_session(self.market.session)
            return
        seq = login.sequence if 0 < login.sequence <= store.count else store.count + 1
        if seq < store.oldest.seq:
            self.finish(soup.login_rejected(codes.SESSION_UNAVAILABLE, _pruned(store)))
            return
        self.store, self.offset = store, store.offset(seq)
        self.accept(store.session, seq)

    def take_turn(self) -> bool:
        if self.market.stores.get(self.store.session) is not self.store:
            self.dismiss(f"session {self.store.session} is no longer served")
        elif self.offset < self.store.oldest.offset:
            self.finish(soup.debug(_pruned(self.store)))
            return False
        elif self.offset < self.store.size:
            blocks, _ = self.store.read(self.offset, TURN_BYTES)
            self.offset += len(blocks)
            self.send(to_packets(blocks))
            if self.offset < self.store.size:
                return True
        if self.store.ended:
            self.finish(END_OF_SESSION)
        else:
            self.live.add(self)
            self.send(HEARTBEAT)
        return False

    def gets_heartbeats(self) -> bool:
        return self in self.live

    def connection_lost(self, exc: Exception | None) -> None:
        self.live.discard(self)
        super().connection_lost(exc)


@dataclass(eq=False)
class Snapshot:
    session: str
    seq: int
    packets: bytes = b""  # stays empty if it cannot be built
    reusable_until_s: float = math.inf
    building: asyncio.Task[None] | None = None


class Snapshots:
    """An older snapshot is as correct as a new one, as it says where to go on. So a costly one is shared."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.built = 0
        self._held: WeakSet[Snapshot] = WeakSet()
        self._newest: Snapshot | None = None

    def get(self) -> Snapshot:
        store, newest, started_s = self.market.store, self._newest, time.monotonic()
        if newest is not None and newest.session == store.session and newest.seq + 1 >= store.oldest.seq:
            is_cheap = len(newest.packets) <= TURN_BYTES
            is_recent = started_s < newest.reusable_until_s or len(self._held) >= SNAPSHOTS_HELD
            if newest.building or (newest.packets and (newest.seq == store.count or (is_recent and not is_cheap))):
                return newest
        self._newest = newest = Snapshot(store.session, store.count)
        newest.building = asyncio.create_task(self._build(newest))
        self._held.add(newest)
        self.built += 1
        return newest

    async def _build(self, snapshot: Snapshot) -> None:
        market, started_s = self.market, time.monotonic()
        try:
            market.settle()  # here, since a child process must write to no file
            if market.session == snapshot.session:
                snapshot.packets = await forked.serialize(
                    lambda: to_packets(market.snapshot()), items_in(market.ledger)
                )
        except Refusal as refusal:
            log.error("cannot build a snapshot", cause=str(refusal))
        finally:
            now_s = time.monotonic()
            snapshot.building, snapshot.reusable_until_s = None, now_s + REUSE_PER_COST * (now_s - started_s)


class GlimpseConnection(FeedConnection):
    def __init__(self, registry: ReaderRegistry, snapshots: Snapshots) -> None:
        super().__init__(registry)
        self.snapshots = snapshots
        self.snapshot: Snapshot | None = None
        self.offset = 0

    def log_in(self, login: soup.Login) -> None:
        session = self.snapshots.market.session
        if login.session in ("", session):
            self.snapshot = self.snapshots.get()
            if self.snapshot.building:
                self.snapshot.building.add_done_callback(lambda _: self.registry.enqueue(self))
            self.accept(session, 1)
            self.deadline_s = time.monotonic() + SNAPSHOT_S
        else:
            self.reject_session(session)

    def take_turn(self) -> bool:
        if self.snapshot is None or self.snapshot.building:
            return False
        if not self.snapshot.packets:
            self.snapshot = None
            self.dismiss("the snapshot could not be built; ask again")
        else:
            self.send(self.snapshot.packets[self.offset : self.offset + TURN_BYTES])
            self.offset += TURN_BYTES
            if self.offset >= len(self.snapshot.packets):
                self.snapshot = None
                self.finish(END_OF_SESSION)
        return self.snapshot is not None

    def gets_heartbeats(self) -> bool:
        return False  # a turn may end inside a packet


class LookupConnection(FeedConnection):
    def __init__(self, registry: ReaderRegistry, market: Market, delay_s: float) -> None:
        super().__init__(registry)
        self.market = market
        self.delay_s = delay_s
        self.requests: deque[bytes] = deque()
        self.delayed = 0

    def log_in(self, login: soup.Login) -> None:
        self.accept(self.market.session, 1)

    def on_request(self, payload: bytes) -> None:
        if (len(payload), payload[:1]) not in LOOKUP_SHAPES:
            self.dismiss(
                f"a lookup is {lookup.REQUEST_SIZE} bytes that start with L, or {lookup.LONG_REQUEST_SIZE} with l"
            )
        elif len(self.requests) + self.delayed >= MAX_IN_FLIGHT:
            self.dismiss(f"more than {MAX_IN_FLIGHT} lookups await their replies")
        else:
            self.requests.append(payload)
            self.registry.enqueue(self)

    def take_turn(self) -> bool:
        if self.requests:
            request = self.requests.popleft()
            code = lookup.request_symbol(request, 0)
            if request[0] == lookup.LONG_REQUEST:
                code = self.market.code_of(unpack_name(lookup.long_request_symbol(request, 0)))
            found = self.market.depth(code)
            reply = soup.packet(codes.UNSEQUENCED, depth.encode(found, lookup.request_id(request, 0)))
            self.delayed += 1
            asyncio.get_running_loop().call_later(self.delay_s, self._reply, reply)
        return bool(self.requests)

    def _reply(self, reply: bytes) -> None:
        self.delayed -= 1
        self.send(reply)

"""The feed role: follows the reports, and opens its ports once it has caught up."""

import asyncio
import secrets
import socket
import time

from msgspec.structs import replace

from gapless.config.fields import split_address
from gapless.config.settings import Settings
from gapless.errors import Refusal
from gapless.roles.feed import connections, ports
from gapless.roles.feed.addresses import mold_group
from gapless.roles.feed.directory import FeedDirectory
from gapless.roles.feed.market import Market, Progress
from gapless.roles.feed.market_calls import MarketCalls
from gapless.roles.feed.message_store import MessageStore
from gapless.roles.feed.mold_server import FIRST_HEARTBEAT_S, Rewinder, Sender
from gapless.roles.feed.trade_keeper import TradeKeeper
from gapless.rpc.archiver import archiver_client
from gapless.rpc.feed import FEED, CatchUp, DropMessages, Gap, Published
from gapless.rpc.server import Handlers, serve
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role
from gapless.runtime.shared_memory import SharedMemoryServer
from gapless.stream import names, sockets
from gapless.stream.follower import RETRY_S, Follower, can_follow, fetch_ledger

CHECKPOINT_POLL_S = 0.5
CATCH_UP_POLL_S = 0.001
CATCH_UP_TIMEOUT_S = 25.0
MAX_DROPPED = 1_000_000_000


async def start(role: Role) -> None:
    settings = role.home.settings.feed
    metrics = role.serve_metrics(settings.metrics)
    directory = FeedDirectory(role.home.feed, settings.kept_sessions, settings.checkpoint_reports)
    market = await _open_market(role, directory)
    translator = market.translator
    keeper = TradeKeeper(role.home, market.ledger, translator)
    follower = Follower(role, keeper.collector, market.ledger.position(), urgent=False, after_burst=translator.flush)
    follower.add_metrics(metrics)
    market.is_engine_silent = lambda: follower.subscriber.is_silent(time.monotonic_ns())
    role.spawn(_keep_files(role.home.settings, directory, market))
    # Messages made while catching up may have been sent before, so they are not sent. Readers can request them.
    await follower.caught_up.wait()
    while not market.session:
        await asyncio.sleep(RETRY_S)
    handlers: Handlers = {}
    if role.home.settings.web.enabled:
        handlers = MarketCalls(market, follower, keeper, role.home.settings).handlers
        metrics.gauge("feed_stored_sequence", "The last report in the store of trades", lambda: keeper.committed_seq)
        role.spawn(keeper.run())
        role.every(CHECKPOINT_POLL_S, keeper.watch_memory)
        role.on_stop.push_async_callback(keeper.stop)
    await FeedServer(role, market, metrics).open(handlers)


async def _open_market(role: Role, directory: FeedDirectory) -> Market:
    archiver = archiver_client(role.home)

    market = await directory.resume(lambda position: can_follow(archiver, position))
    if market is None:
        # The day's messages cannot be rebuilt, so what follows needs a new session name.
        market = Market(directory.disk, await fetch_ledger(archiver, partial=False), Progress())
        market.translator.open_session(names.new_session(secrets.randbelow), False)
        await directory.save(market)
        log.warning("new feed session", session=market.session, cause="no checkpoint, and the journal was pruned")
    archiver.close()
    return market


async def _keep_files(settings: Settings, directory: FeedDirectory, market: Market) -> None:
    saved_s = time.monotonic()
    while True:
        await asyncio.sleep(CHECKPOINT_POLL_S)
        if not market.session:
            continue
        market.store.bound(settings.feed.file_kb * 1024)
        is_old = time.monotonic() - saved_s >= settings.archiver.pruning_interval_s()
        if directory.is_due(market) or (is_old and market.ledger.seq > directory.saved_seq):
            saved_s = time.monotonic()
            try:
                await directory.save(market)
            except OSError as error:
                raise Refusal(f"the feed cannot write a checkpoint in {directory.path}: {error.strerror}") from None


class FeedServer:
    """The public sockets."""

    def __init__(self, role: Role, market: Market, metrics: Metrics) -> None:
        self.role = role
        self.market = market
        self.settings = settings = role.home.settings.feed
        self.has_group = bool(mold_group(role.home.settings))
        self.registry = connections.ReaderRegistry(settings.max_readers)
        self.shared_memory = SharedMemoryServer(role, metrics, polls=False)
        self.live = ports.LiveReaders()
        self.snapshots = ports.Snapshots(market)
        self.rewinder = Rewinder(market.stores, settings.networks(), settings.requests_per_s)
        self.sender = Sender(lambda datagram: self._send(self._group_sendto, datagram, self._group))
        self.messages = market.store.count  # scrapes come on another thread, and must not look into the market
        self.datagrams = 0
        self.send_errors = 0
        self._delay_timer: asyncio.TimerHandle | None = None
        metrics.gauge("sequence", "The last report that this role has applied", lambda: market.ledger.seq)
        metrics.gauge("feed_messages", "ITCH messages of this session", lambda: self.messages)
        metrics.gauge("feed_readers", "TCP connections", lambda: len(self.registry.readers))
        metrics.counter("feed_dismissed_readers", "TCP connections refused or cut off", lambda: self.registry.dismissed)
        metrics.counter("feed_snapshots", "GLIMPSE snapshots built", lambda: self.snapshots.built)
        metrics.counter("feed_sent_datagrams", "Datagrams sent, answers included", lambda: self.datagrams)
        metrics.counter("feed_send_errors", "Datagrams that the system refused to send", lambda: self.send_errors)
        metrics.counters("feed_rerequests", "Re-requests received", "outcome", lambda: self.rewinder.outcomes)

    async def open(self, handlers: Handlers) -> None:
        role, settings, market = self.role, self.settings, self.market
        if self.has_group:
            self._open_group()
        with role.binding(settings.requests) as address:
            requests = sockets.bound_socket(address)
        role.loop.add_reader(requests, self._answer_requests, requests)
        market.on_messages, market.on_session_end = self._publish, self._end_session
        delay_s = settings.lookup_delay_ms / 1000
        for address_text, new_connection in (
            (settings.soup, lambda: ports.ItchConnection(self.registry, market, self.live)),
            (settings.glimpse, lambda: ports.GlimpseConnection(self.registry, self.snapshots)),
            (settings.lookups, lambda: ports.LookupConnection(self.registry, market, delay_s)),
        ):
            await role.listen(address_text, new_connection)
            self.shared_memory.listen(address_text, new_connection)
        role.every(connections.TICK_S, self.registry.tick)
        if role.home.settings.sandbox:
            handlers = {**handlers, DropMessages: self._drop, CatchUp: self._catch_up}
        if handlers:
            await serve(role, settings.control, FEED, handlers)

    def _open_group(self) -> None:
        stream = self.role.home.settings.stream
        host, port = split_address(self.settings.group)
        try:
            self._group = socket.gethostbyname(host), port
            interface = socket.gethostbyname(self.settings.interface or stream.interface)
            sender = sockets.multicast_sender(replace(stream, interface=interface))
            self._group_sendto = sockets.sending_to(sender, self._group)
        except (OSError, Refusal):
            raise Refusal(
                f"the feed cannot send to {self.settings.group} through {self.settings.interface or stream.interface}; "
                "check feed.group, and set feed.interface to an address of this host"
            ) from None
        self.role.every(FIRST_HEARTBEAT_S / 2, self._beat)

    def _beat(self) -> None:
        now_s = time.monotonic()
        self.sender.on_timer(self.market.store, now_s, now_s + FIRST_HEARTBEAT_S / 2)

    def _publish(self, store: MessageStore, blocks: bytes, count: int) -> None:
        if self.has_group:
            self.sender.publish(store, blocks, count, time.monotonic())
        self.messages = store.count
        self.live.publish(store, blocks)

    def _end_session(self, store: MessageStore) -> None:
        if self.has_group:
            self.sender.end_session(store)
        self.live.end_session()

    def _answer_requests(self, requests: socket.socket) -> None:
        now_s, forbidden = time.monotonic(), self.rewinder.outcomes["forbidden"]
        for request, source in sockets.waiting_datagrams(requests):
            if reply := self.rewinder.answer(request, source, now_s):
                self._send(requests.sendto, reply, source)
            elif forbidden != (forbidden := self.rewinder.outcomes["forbidden"]):
                log.warning("re-request ignored", peer=source[0], cause="it is not in feed.request_networks")
        self._await_next_window(requests)

    def _answer_delayed(self, requests: socket.socket) -> None:
        self._delay_timer = None
        for reply, source in self.rewinder.answer_delayed(time.monotonic()):
            self._send(requests.sendto, reply, source)
        self._await_next_window(requests)

    def _await_next_window(self, requests: socket.socket) -> None:
        if self.rewinder.delayed and self._delay_timer is None:
            # The loop's timers count whole milliseconds, and may come a little early.
            wait_s = self.rewinder.window_end_s - time.monotonic() + 0.002
            self._delay_timer = self.role.loop.call_later(wait_s, self._answer_delayed, requests)

    def _send(self, sendto: sockets.SendTo, datagram: bytes, target: tuple[str, int]) -> None:
        try:
            sendto(datagram, target)
            self.datagrams += 1
        except OSError as error:
            self.send_errors += 1
            log.warning("datagram not sent", target=target, cause=error.strerror)

    async def _catch_up(self, call: CatchUp) -> Published:
        market, deadline_s = self.market, time.monotonic() + CATCH_UP_TIMEOUT_S
        while market.ledger.seq < call.report_seq:
            if time.monotonic() > deadline_s:
                raise Refusal(f"the feed is still {call.report_seq - market.ledger.seq:,} reports behind")
            await asyncio.sleep(CATCH_UP_POLL_S)
        market.translator.flush()
        return Published(market.session, market.store.count, sum(self.rewinder.outcomes.values()))

    def _drop(self, call: DropMessages) -> Gap:
        if not self.has_group:
            raise Refusal("no MoldUDP64 is sent to open a gap in; set feed.group to your reader's HOST:PORT")
        if not 0 <= call.messages <= MAX_DROPPED:
            raise Refusal(f"the number of messages to drop is {call.messages}; allowed: 0 to {MAX_DROPPED}")
        self.sender.to_drop = call.messages
        return Gap(self.market.session, self.market.store.count + 1)

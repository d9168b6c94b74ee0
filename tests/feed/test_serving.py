"""Re-requests, turns and checkpoints, without sockets."""

from ipaddress import IPv4Network

import pytest

from gapless.roles.feed import connections, ports
from gapless.roles.feed.directory import FeedDirectory
from gapless.roles.feed.mold_server import Rewinder, Sender
from gapless_protocol import codes, mold, soup
from gapless_protocol.codecs import mold as layout
from gapless_protocol.marketdata.framing import to_packets
from tests.feed.venue import Venue

LOCAL = "127.0.0.1", 4000


@pytest.fixture
def venue(tmp_path):
    venue = Venue(tmp_path)
    venue.trade_at_random(400, events=False)
    return venue


def request(seq=1, count=1, session=b"SESSION001"):
    return mold.header(session, seq, count)


def test_rerequests_give_the_whole_session_in_full_datagrams(venue):
    rewinder, store = Rewinder(venue.market.stores, [], 10_000), venue.market.store
    seq, blocks = 1, b""
    while reply := rewinder.answer(request(seq, 0xFFFF), LOCAL, 0):
        assert mold.is_well_formed(reply, len(reply))
        seq, blocks = seq + layout.header_count(reply, 0), blocks + reply[layout.HEADER_SIZE :]
        assert 1420 < len(reply) <= 1472 or seq > store.count
    assert blocks == store.paths[0].read_bytes()
    for bad in (request(0), request(-1), request(2**62), request(1, 0), request(session=b"\xff" * 10), request()[1:]):
        assert rewinder.answer(bad, LOCAL, 0) == b""


def test_only_allowed_networks_are_answered_and_each_address_only_so_often(venue):
    rewinder = Rewinder(venue.market.stores, [IPv4Network("192.0.2.0/24")], 100)

    def answers(sources, now_s):
        return sum(bool(rewinder.answer(request(), source, now_s)) for source in sources)

    assert answers([("198.51.100.1", 9)] * 5, 0) == 0
    assert answers([("192.0.2.1", port) for port in range(50)], 0) == 10
    assert answers([LOCAL] * 101 + [("127.0.0.1", 4001), ("192.0.2.2", 9)], 0.05) == 102
    assert [len(rewinder.answer_delayed(now_s)) for now_s in (0.09, 0.1, 0.25, 0.4, 0.55, 0.7)] == [
        0,
        11,
        10,
        10,
        10,
        0,
    ]
    answers([("192.0.2.1", 9)] * 1000, 1)
    assert (len(rewinder.delayed), rewinder.outcomes["throttled"]) == (256, 734)


def test_dropped_messages_leave_a_gap_that_a_heartbeat_shows(venue):
    sent = []
    sender = Sender(
        lambda datagram: sent.append((layout.header_sequence(datagram, 0), layout.header_count(datagram, 0)))
    )
    venue.market.on_messages = lambda store, blocks, count: sender.publish(store, blocks, count, 0)
    first, sender.to_drop = venue.market.store.count + 1, 3
    for _ in range(2):
        venue.order(2, codes.BUY, 1, 100)
    for now_s in (0.01, 0.1, 0.5):
        sender.on_timer(venue.market.store, now_s, now_s + 0.05)
    for _ in range(2):
        venue.order(2, codes.BUY, 1, 100)
    assert sent == [(first + 2, 0), (first + 3, 1)]


class Transport:
    def __init__(self):
        self.written = b""

    def write(self, data):
        self.written += data

    def is_closing(self):
        return False


async def test_a_reader_that_stops_reading_costs_no_memory_and_misses_nothing(venue, monkeypatch):
    monkeypatch.setattr(ports, "TURN_BYTES", 1000)
    live = ports.LiveReaders()
    venue.market.on_messages = lambda store, blocks, count: live.publish(store, blocks)
    reader = ports.ItchConnection(connections.ReaderRegistry(4), venue.market, live)
    reader.transport = transport = Transport()
    reader.data_received(soup.login_request("", ""))
    for _ in range(2):
        while reader.take_turn():
            venue.trade_at_random(3, events=False)
        venue.trade_at_random(50, events=False)
        heard = transport.written.replace(soup.packet(codes.SERVER_HEARTBEAT), b"")
        assert heard == soup.login_accepted("SESSION001", 1) + to_packets(venue.market.store.paths[0].read_bytes())
        reader.pause_writing()
        size = len(transport.written)
        venue.trade_at_random(200, events=False)
        assert len(transport.written) == size
        reader.resume_writing()


async def test_a_restart_takes_the_newest_checkpoint_that_history_still_has(venue, tmp_path):
    directory, saved = FeedDirectory(tmp_path, 2, 1), []
    for session in ("SESSION002", "SESSION003", "SESSION004"):
        venue.next_day(session)
        await directory.save(venue.market)
        saved.append(venue.market.progress())
    assert sorted(path.stem for path in tmp_path.glob("SESSION*")) == ["SESSION003"] * 2 + ["SESSION004"] * 2

    async def resumed(last_seq):
        async def can_follow(position):
            return position.seq <= last_seq

        return await directory.resume(can_follow)

    assert (await resumed(venue.ledger.seq)).progress() == saved[-1]
    assert (await resumed(venue.ledger.seq - 1)).progress() == saved[-2]
    assert (await resumed(0)).ledger.seq == 0
    assert await resumed(-1) is None

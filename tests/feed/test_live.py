"""The feed role of a running exchange, and readers on real sockets."""

import asyncio
import dataclasses
import json
import operator
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from gapless.config.fields import split_address
from gapless.errors import Refusal
from gapless.journal import continuity, run_state
from gapless.journal.disk import Directory
from gapless.roles.feed.addresses import reader_addresses
from gapless.rpc.archiver import archiver_client
from gapless.rpc.client import Client
from gapless.rpc.feed import FEED, DropMessages
from gapless.stream.follower import fetch_ledger
from gapless_protocol import codes, mold, soup
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import files, reader
from gapless_protocol.marketdata.books import Observer
from gapless_protocol.marketdata.connection import FeedError, SessionGoneError, connect
from gapless_protocol.marketdata.lookup import LookupClient, UnknownSymbolError
from gapless_protocol.marketdata.reader import FeedReader
from tests import wire
from tests.exchange import GAPLESS, eventually, needs_multicast
from tests.feed.venue import free_address, mold_settings

pytestmark = pytest.mark.long


class Venue:
    def __init__(self, make_exchange, settings=(), **feed):
        self.exchange = make_exchange(feed={"enabled": True, **mold_settings(), **feed}, **dict(settings)).up()
        self.addresses = reader_addresses(self.exchange.settings)
        self.directory = self.exchange.path / "feed"
        self.trader = self.exchange.trader("ALICE", USD=10**10, AAPL=10**9)
        self.random = random.Random(1)
        self.ref = 0

    def only(self, *names):
        unused = {"group", "requests", "soup", "glimpse"} - set(names)
        return dataclasses.replace(self.addresses, **dict.fromkeys(unused, ""))

    def trade(self, count, **fields):
        packets = []
        for _ in range(count):
            self.ref += 1
            side, away = self.random.choice("BS"), self.random.randint(-3, 20) * 100
            price = 1_000_000 + (away if side == "S" else -away)
            packets += [wire.enter(self.ref, side, self.random.randint(1, 200), price, **fields)]
            packets += [wire.cancel(self.random.randint(1, self.ref))] * (self.ref % 2)
        self.trader.send(*packets)
        self.trader.drain()

    async def reaches_the_engine(self, following):
        # Equal books are not enough: the last messages may add an order and take it away again.
        await following.until_reached(*await self.exchange.sync_feed(), timeout_s=30)
        archiver = archiver_client(self.exchange.home)
        ledger = await fetch_ledger(archiver, partial=False)
        archiver.close()
        shown = Counter()
        for order in ledger.account_names["ALICE"].open_orders():
            shown[order.side == codes.BUY, Decimal(order.price) / 10_000] += order.shown
        bids = sorted(((price, shares) for (buys, price), shares in shown.items() if buys), reverse=True)
        asks = sorted((price, shares) for (buys, price), shares in shown.items() if not buys)
        assert bids
        async with asyncio.timeout(30):
            await following.until(
                lambda: following.live and following.books.get("AAPL") and following.quotes("AAPL", 99) == (bids, asks)
            )
        assert following.books.anomalies == 0
        return True

    def tape(self, session):
        return (self.directory / f"{session}.itch").read_bytes()


class Recorder(Observer):
    def __init__(self):
        self.sessions = {}

    def started(self, session, seq):
        self.current = self.sessions[session] = []

    def message(self, data, at, seq):
        self.current.append(data[at : mold.block_end(data, at)])


@pytest.fixture
def venue(make_exchange):
    return Venue(make_exchange)


async def test_each_way_of_reading_gives_the_recorded_bytes_across_a_gap_and_a_new_day(venue):
    venue.trade(300)
    heard = Recorder(), Recorder()
    async with (
        FeedReader(venue.only("group", "requests"), heard[0]) as by_mold,
        FeedReader(venue.only("soup"), heard[1]) as by_soup,
    ):
        assert await venue.reaches_the_engine(by_mold)
        control = Client(venue.exchange.home.secret, FEED, venue.exchange.settings.feed.control)
        with pytest.raises(Refusal, match="allowed: 0 to"):
            await control.call(DropMessages(-1))
        gaps = by_mold.order.gaps
        await control.call(DropMessages(10_000))
        venue.trade(100, appendage=wire.tag(codes.TAG_UNTIL_CANCELED, "Y"))
        assert await venue.reaches_the_engine(by_mold)
        assert by_mold.order.gaps > gaps
        await control.call(DropMessages(0))
        control.close()
        first = by_mold.session
        venue.exchange.api("POST", "/v1/day/end", {})
        async with FeedReader(venue.only("soup", "glimpse")) as overnight, asyncio.timeout(30):
            for following in (by_mold, by_soup):
                await following.until(lambda following=following: following.books.event == ord("C"))
            for following in (by_mold, by_soup, overnight):
                await following.until(lambda following=following: following.books.get("AAPL"))
                assert await venue.reaches_the_engine(following)
            venue.exchange.api("POST", "/v1/day/start", {})
            await overnight.until(lambda: overnight.live and overnight.session != first)
        for following, recorder in zip((by_mold, by_soup), heard, strict=True):
            await following.until(lambda following=following: following.session not in ("", first))
            assert await venue.reaches_the_engine(following)
            assert len(recorder.sessions) == 2
            for session, blocks in recorder.sessions.items():
                assert b"".join(blocks) == venue.tape(session)
    async with connect(venue.addresses.soup, first, len(heard[0].sessions[first])) as late:
        kind, last = await late.receive()
        assert (kind, chr(itch.event_code(last, 0))) == (codes.SEQUENCED, "C")
        assert await late.receive() == (codes.END_OF_SESSION, b"")
    with pytest.raises(SessionGoneError):
        await connect(venue.addresses.soup, "LASTYEAR").__aenter__()


async def test_a_late_joiner_with_a_fifth_of_its_datagrams_lost_ends_with_the_same_book(venue, monkeypatch):
    chance, lost, take = random.Random(2), [], FeedReader.on_datagram

    def lossy(self, datagram, is_group):
        (lost.append(is_group) if chance.random() < 0.2 else take(self, datagram, is_group))

    monkeypatch.setattr(FeedReader, "on_datagram", lossy)
    venue.trade(1000)
    trading = asyncio.get_running_loop().run_in_executor(None, lambda: [venue.trade(100) for _ in range(20)])
    heard = Recorder()
    async with FeedReader(venue.only("group", "requests", "glimpse"), heard) as late:
        await trading
        while set(lost) != {True, False}:  # published ones, and answers to re-requests
            venue.trade(100)
            assert await venue.reaches_the_engine(late)
        assert await venue.reaches_the_engine(late)
        assert len(heard.current) < late.books.seq


@needs_multicast
@pytest.mark.skipif(not shutil.which("nft"), reason="needs nftables to lose packets in the kernel")
async def test_a_late_joiner_survives_real_loss_of_a_fifth(venue):
    ports = ", ".join(str(split_address(address)[1]) for address in (venue.addresses.group, venue.addresses.requests))
    rules = "; ".join(f"udp {end} {{ {ports} }} numgen random mod 100 < 20 drop" for end in ("sport", "dport"))
    table = f"table inet feedloss {{ chain input {{ type filter hook input priority 0; {rules}; }}; }}"
    if subprocess.run(["nft", table]).returncode:
        pytest.skip("nftables refused the rule")
    try:
        venue.trade(1000)
        async with FeedReader(venue.only("group", "requests", "glimpse")) as late:
            while late.order.gaps < 5:
                await asyncio.to_thread(venue.trade, 200)
            assert await venue.reaches_the_engine(late)
    finally:
        subprocess.run(["nft", "delete table inet feedloss"], check=True)


@needs_multicast
@pytest.mark.skipif(not shutil.which("nft"), reason="needs nftables to make a send fail")
async def test_a_failed_send_is_counted_and_closes_neither_stream(venue):
    exchange, heard = venue.exchange, Recorder()
    ports = ", ".join(str(split_address(group)[1]) for group in (venue.addresses.group, exchange.settings.stream.group))
    # Dropped on its way out, a datagram makes its `sendto` fail.
    chain = f"chain output {{ type filter hook output priority 0; udp dport {{ {ports} }} drop; }}"
    senders = {"engine": "gapless_stream", "feed": "gapless_feed"}

    def counts(name):
        return [exchange.metric(role, f"{prefix}_{name}_total") for role, prefix in senders.items()]

    venue.trade(50)
    async with FeedReader(venue.only("group", "requests"), heard) as following:
        assert await venue.reaches_the_engine(following)
        if subprocess.run(["nft", f"table inet failedsend {{ {chain}; }}"]).returncode:
            pytest.skip("nftables refused the rule")
        try:
            await asyncio.to_thread(venue.trade, 1)
            await asyncio.to_thread(eventually, lambda: all(counts("send_errors")))
        finally:
            subprocess.run(["nft", "delete table inet failedsend"], check=True)
        sent = counts("sent_datagrams")
        await asyncio.to_thread(venue.trade, 9)
        assert await venue.reaches_the_engine(following)
        await asyncio.to_thread(eventually, lambda: all(map(operator.gt, counts("sent_datagrams"), sent)))
    assert venue.tape(following.session).startswith(b"".join(heard.current))
    assert "role ended" not in exchange.log()


async def test_numbers_and_bytes_survive_a_kill_and_the_loss_of_the_feeds_files(make_exchange):
    venue = Venue(make_exchange, checkpoint_reports=1)
    heard = Recorder()
    async with FeedReader(venue.addresses, heard, first_seq=1) as following:

        def tear_checkpoints():
            for path in venue.directory.glob("*.checkpoint"):
                path.write_bytes(path.read_bytes()[:-1])

        def cut_tape():
            (venue.directory / f"{following.session}.itch").write_bytes(b"")

        for mishap in (lambda: None, tear_checkpoints, cut_tape):
            venue.trade(200)
            eventually(lambda: list(venue.directory.glob("*.checkpoint")))
            venue.exchange.kill("feed", signal.SIGSTOP)
            mishap()
            venue.trade(50)
            venue.exchange.kill("feed")
            assert await venue.reaches_the_engine(following)
            assert {session: b"".join(blocks) for session, blocks in heard.sessions.items()} == {
                following.session: venue.tape(following.session)
            }
            discarded = "checkpoint discarded" in venue.exchange.log()
            assert discarded == (mishap in (tear_checkpoints, cut_tape))


async def test_with_neither_checkpoint_nor_whole_journal_the_feed_starts_a_new_session(make_exchange):
    venue = Venue(make_exchange, {"engine": {"segment_kb": 16}, "archiver": {"checkpoint_reports": 100}})
    journal = venue.exchange.home.journal
    async with FeedReader(venue.addresses) as following:
        for _ in range(10):
            venue.trade(50)
        assert await venue.reaches_the_engine(following)
        first = following.session
        eventually(lambda: list(journal.glob("*.checkpoint")))
        venue.exchange.down()
        shutil.rmtree(venue.directory)
        min(journal.glob("*.segment")).unlink()
        venue.trader = venue.exchange.up().login("ALICE", sequence=0)
        venue.trade(50)
        assert await venue.reaches_the_engine(following)
        second = following.session
        assert first == venue.trader.session != second
        venue.exchange.kill("feed")
        venue.trade(50)
        assert await venue.reaches_the_engine(following)
        assert following.session == second


async def test_when_history_is_lost_a_reader_gets_a_new_session_and_the_surviving_book(make_exchange, tmp_path):
    venue = Venue(make_exchange, checkpoint_reports=1)
    exchange, journal = venue.exchange, venue.exchange.home.journal
    venue.trade(100)
    exchange.down()
    shutil.copytree(journal, tmp_path / "older")
    venue.trader = exchange.up().login("ALICE", sequence=0)
    async with FeedReader(venue.addresses) as following:
        venue.trade(100)
        assert await venue.reaches_the_engine(following)
        lost = following.session
        exchange.down()
        shutil.rmtree(journal)
        (tmp_path / "older").rename(journal)
        continuity.engine_file(exchange.home).unlink()  # a power failure leaves no record of a clean stop
        state = run_state.load(Directory(journal))
        state.unsynced_in_boot = "an earlier boot"
        run_state.save(Directory(journal), state)
        session = exchange.up().login("ALICE").session
        assert await venue.reaches_the_engine(following)
        assert lost != following.session == session


async def test_silence_is_told_in_words_and_tcp_takes_over(venue, monkeypatch):
    monkeypatch.setattr(reader, "SILENCE_S", 1.3)
    elsewhere = free_address()
    venue.trade(50)
    async with (
        FeedReader(dataclasses.replace(venue.only("group", "requests", "glimpse"), group=elsewhere)) as deaf,
        FeedReader(dataclasses.replace(venue.addresses, group=free_address())) as helped,
    ):
        await deaf.until(lambda: f"nothing has arrived from {elsewhere} on interface 127.0.0.1" in deaf.problem)
        with pytest.raises(FeedError, match="multicast does not reach this host"):
            await deaf.until_live(0.01)
        venue.trade(50)
        assert await venue.reaches_the_engine(helped)
        assert helped.problem.endswith("so TCP is used")


async def test_a_server_that_ends_its_session_and_offers_it_again_is_read_once(venue):
    async with FeedReader(dataclasses.replace(venue.only("soup"), soup=venue.addresses.glimpse)) as misled:
        await misled.until(lambda: "has ended session" in misled.problem)
        assert not misled.live


async def test_a_lookup_is_taken_at_once_and_sent_late(make_exchange):
    venue = Venue(make_exchange, lookup_delay_ms=1_500)
    venue.trade(200)
    async with FeedReader(venue.addresses) as following, LookupClient(venue.addresses.lookups) as client:
        assert await venue.reaches_the_engine(following)
        found = await client.lookup("AAPL")
        assert (found.session, found.seq, found.phase) == (following.session, following.books.seq, "trading")
        assert [rung[:3] for rung in found.bids] == following.books.get("AAPL").bids.top()
        assert found.reference[:6] == ("AAPL", "USD", 0, 4, 1, 100)
        assert found.trades.low_price <= found.trades.last_price <= found.trades.high_price
        asked = [asyncio.create_task(client.lookup(symbol)) for symbol in ("AAPL", "MSFT") * 600]
        await venue.exchange.sync_feed()  # the feed answers this after it has taken the first lookup
        assert not asked[0].done()
        venue.trade(10)
        answers = await asyncio.gather(*asked)
        assert [answer.symbol for answer in answers] == ["AAPL", "MSFT"] * 600
        assert answers[0] == found
        assert answers[-1].seq > found.seq
        with pytest.raises(UnknownSymbolError, match="NOPE"):
            await client.lookup("NOPE")
        venue.exchange.kill("feed")
        with pytest.raises(FeedError, match=venue.addresses.lookups):
            await client.lookup("AAPL")
        venue.exchange.wait_ready("feed")
        assert (await client.lookup("AAPL")).trades == answers[-2].trades


async def test_readers_that_stall_or_misbehave_hurt_no_other(make_exchange):
    venue = Venue(make_exchange, max_readers=6)
    login = soup.login_request("", "")
    for address, packets, complaint in [
        (venue.addresses.soup, b"\0\0", b"has no place here"),
        (venue.addresses.soup, soup.packet(codes.LOGIN_REQUEST, b"short"), b"46 bytes, not 5"),
        (venue.addresses.soup, login + soup.packet(codes.CLIENT_HEARTBEAT) * 600, b"too many heartbeats"),
        (venue.addresses.lookups, login + soup.packet(codes.UNSEQUENCED, b"?"), b"a lookup is 13 bytes"),
    ]:
        client = wire.Client(split_address(address))
        client.send(packets)
        assert complaint in client.last_words()[-1][1]
        client.close()
    stalled = [wire.Client(split_address(venue.addresses.soup)).login("", "") for _ in range(5)]
    async with FeedReader(venue.only("soup")) as following:
        await following.until_live()
        with pytest.raises(FeedError, match="max_readers|broke"):  # noqa: RUF043
            await connect(venue.addresses.glimpse).__aenter__()
        venue.trade(2000)
        assert await venue.reaches_the_engine(following)
        tape = venue.tape(following.session)
        assert (
            b"".join(len(m := stalled[0].payload()).to_bytes(2, "big") + m for _ in range(following.books.seq)) == tape
        )
    for client in stalled:
        client.close()


def test_the_manuals_example_runs(venue, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "market-data.md").read_text()
    example = re.search("```python\n(.*?)```", manual, re.DOTALL)[1]
    venue.trader.send(wire.enter(1, "B", 300, "99.50"))
    eventually(lambda: "99.50" in venue.exchange.cli("tail", "--book").stdout)
    exec(example.replace("FeedReader()", "FeedReader(addresses)"), {"addresses": venue.addresses})
    assert capsys.readouterr().out == "[(Decimal('99.50'), 300)] []\n"


def test_tail_prints_and_records(venue, tmp_path):
    def tail(*arguments):
        done = subprocess.run([*GAPLESS, "tail", *map(str, arguments)], capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else (done.returncode, done.stderr)

    venue.trader.send(wire.enter(1, "B", 300, "99.50"), wire.enter(2, "S", 100, "99.50"))
    venue.trader.drain()
    eventually(lambda: " E " in tail(venue.exchange.path, "--no-follow"))
    day = tmp_path / "day.itch"
    recorder = subprocess.Popen([*GAPLESS, "tail", venue.addresses.soup, "--record", day])
    eventually(lambda: day.exists() and day.stat().st_size)
    assert tail(venue.exchange.path, "--book").split() == ["AAPL", "trading", "bid", "99.50", "200", "in", "1"]
    venue.exchange.api("POST", "/v1/day/end", {})
    assert recorder.wait(30) == 0
    assert files.read_books(day).event == ord("C")
    assert day.read_bytes() in [path.read_bytes() for path in venue.directory.glob("*.itch")]
    lines = [line.split()[2:] for line in tail(day, "--symbol", "aapl").splitlines()]
    assert ["A", "add", "AAPL", "ref=1", "side=B", "shares=300", "price=99.50"] in lines
    assert ["E", "executed", "AAPL", "ref=1", "shares=100", "match=1"] in lines
    assert not any("MSFT" in line for line in lines)
    assert [json.loads(line)["seq"] for line in tail(day, "--json", "--from", 3, "--count", 2).splitlines()] == [3, 4]
    assert "File exists" in tail(venue.exchange.path, "--record", day)[1]
    (tmp_path / "cut.itch").write_bytes(day.read_bytes()[:-2])
    assert f"byte {day.stat().st_size - 14}: it ends 2 bytes short" in tail(tmp_path / "cut.itch")[1]
    (tmp_path / "empty.itch").touch()
    assert "the file holds no message" in tail(tmp_path / "empty.itch")[1]
    assert "no file, no directory, and no address" in tail(tmp_path / "absent")[1]

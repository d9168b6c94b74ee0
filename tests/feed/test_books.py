import gzip
import random
import struct
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import dpkt
import pytest

from gapless_protocol import mold
from gapless_protocol.layouts.itch import MESSAGES
from gapless_protocol.marketdata import files, messages
from gapless_protocol.marketdata.book import KEPT_TRADES, RecentTrades, Trading
from gapless_protocol.marketdata.books import CACHED_ENTRIES, RECENT_ORDERS, Books, Observer
from tests.feed.venue import Venue

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"Nasdaq's captures are not in {DATA}")


def block(kind, body, locate=1):
    return struct.pack(">HcHH6x", 11 + len(body), kind, locate, 0) + body


def add(ref, side, shares, price, locate=1):
    return block(b"A", struct.pack(">qcI8sI", ref, side, shares, b"S%-7d" % locate, price), locate)


def execute(ref, shares):
    return block(b"E", struct.pack(">qIq", ref, shares, 1))


def apply(books, *blocks):
    data = b"".join(blocks)
    books.deliver(data, 0, len(data), books.seq + 1)


def decoded(path):
    return [
        messages.decode(blocks, at)
        for _, blocks in files.read_blocks(path, [].append)
        for at in messages.starts(blocks)
    ]


@pytest.mark.parametrize(("prices", "look_every"), [(20, 1), (3000, 50), (2**32 - 1, 700)])
def test_the_levels_equal_a_naive_count(prices, look_every):
    chance, books, orders = random.Random(prices), Books(), {}
    for step in range(8000):
        if orders and chance.random() < (0.3 if step % 4000 < 2000 else 0.7):
            ref = chance.choice(list(orders))
            side, price, shares = orders.pop(ref)
            taken = chance.choice((shares, chance.randint(1, shares)))
            orders.update({ref: (side, price, shares - taken)} if taken < shares else {})
            apply(books, execute(ref, taken))
        else:
            ref = chance.choice((step, chance.getrandbits(64) - 2**63))
            side, price, shares = orders[ref] = chance.choice((b"B", b"S")), chance.randint(1, prices), 2**32 - 2
            apply(books, add(ref, side, shares, price))
        if step % look_every == 0 and (look_every > 1 or step < 1500):
            for code, side in ((b"B", books.book(1).bids), (b"S", books.book(1).asks)):
                totals, counts = Counter(), Counter(price for its, price, _ in orders.values() if its == code)
                for its, price, shares in orders.values():
                    totals[price] += shares * (its == code)
                levels = [(price, totals[price], counts[price]) for price in sorted(counts, reverse=code == b"B")]
                assert (side.top(), len(side)) == (levels[:10], len(levels))
                assert side.best() == (levels[0][0] if levels else 0)
    assert books.anomalies == 0


@pytest.mark.parametrize("run", [1, 63, 64, 65, 1000])
def test_many_orders_give_the_same_book_in_runs_of_any_length(run):
    chance, books, count = random.Random(run), Books(), RECENT_ORDERS + 2 * CACHED_ENTRIES
    apply(books, *(add(ref, b"B", 2, ref % 7 + 1) for ref in range(count)))
    gone, short = chance.sample(range(count), 1000), block(b"S", b"Q")
    blocks = [one for ref in gone for one in (execute(ref, 2), *[short] * chance.randrange(3))]
    for at in range(0, len(blocks), run):
        apply(books, *blocks[at : at + run])
    left = Counter(ref % 7 + 1 for ref in set(range(count)) - set(gone))
    assert books.book(1).bids.top() == [(price, 2 * left[price], left[price]) for price in range(7, 0, -1)]
    assert (books.seq, books.anomalies) == (count + len(blocks), 0)


def test_an_order_that_lost_its_slot_to_a_later_one_is_still_known():
    books, later = Books(), 1 + RECENT_ORDERS
    apply(books, add(1, b"B", 5, 100), add(later, b"B", 7, 200), add(1, b"B", 9, 300), execute(1, 2))
    assert (books.anomalies, books.order_count, books.book(1).bids.top()) == (1, 2, [(200, 7, 1), (100, 3, 1)])
    apply(books, execute(later, 7), execute(1, 3), execute(1, 1))
    assert (books.anomalies, books.order_count, books.book(1).bids.top()) == (2, 0, [])


def test_levels_that_are_gone_take_no_memory():
    books = Books()
    for price in range(1, 5000):
        apply(books, add(price, b"B", 1, price), execute(price, 1))
    assert len(books.levels.cells) < 300


def test_each_changed_book_is_named_once_and_the_observer_hears_all_in_order():
    heard = []

    class Listener(Observer):
        def message(self, data, at, seq):
            heard.append(seq)

        def traded(self, book, price, shares, time, seq):
            heard.append((book.symbol, price, shares, seq))

    books = Books(Listener())
    apply(books, add(1, b"B", 5, 100), add(2, b"B", 5, 100, locate=2), execute(1, 2))
    assert [book.symbol for book in books.take_changed()] == ["S1", "S2"]
    assert books.take_changed() == []
    assert heard == [1, 2, ("S1", 100, 2, 3), 3]


def test_messages_that_make_no_sense_are_counted_and_harm_nothing():
    books = Books()
    apply(books, add(1, b"B", 5, 100), add(1, b"B", 9, 200), execute(7, 1), block(b"D", b"\0"), b"\0\0")
    apply(books, block(b"?", b"a later version's"))
    assert (books.seq, books.anomalies, books.book(1).bids.top()) == (6, 4, [(100, 5, 1)])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    venue = Venue(tmp_path_factory.mktemp("recorded"))
    venue.trade_at_random(300)
    return venue.market.store.paths[0].read_bytes()


@pytest.mark.parametrize("dress", [gzip.compress, lambda data: data + b"\0\0"])
def test_a_gzipped_or_terminated_file_reads_the_same(recorded, tmp_path, monkeypatch, dress):
    (tmp_path / "plain").write_bytes(recorded)
    plain = decoded(tmp_path / "plain")
    monkeypatch.setattr(files, "CHUNK_BYTES", 17)
    (tmp_path / "dressed").write_bytes(dress(recorded))
    assert decoded(tmp_path / "dressed") == plain


@pytest.mark.parametrize("dress", [bytes, gzip.compress])
def test_an_observers_error_is_not_taken_for_damage(recorded, tmp_path, dress):
    class Failing(Observer):
        def message(self, data, at, seq):
            raise EOFError("the observer's own")

    (tmp_path / "file").write_bytes(dress(recorded))
    with pytest.raises(EOFError, match="the observer's own"):
        files.read_books(tmp_path / "file", Failing())


@pytest.mark.parametrize("chunk_bytes", [17, files.CHUNK_BYTES])
def test_books_take_of_a_damaged_file_just_what_its_reader_gives(recorded, tmp_path, monkeypatch, chunk_bytes):
    def outcome(read):
        books = Books()
        try:
            read(books)
        except files.FileError as error:
            return books.seq, books.order_count, str(error)
        return books.seq, books.order_count, ""

    def by_blocks(books):
        for _, blocks in files.read_blocks(path):
            apply(books, blocks)

    monkeypatch.setattr(files, "CHUNK_BYTES", chunk_bytes)
    path, starts = tmp_path / "damaged", list(messages.starts(recorded))
    whole = recorded[: starts[30]]
    for at in [*(start + offset for start in starts[:30] for offset in range(3)), *range(starts[28], starts[30] + 1)]:
        for damaged in (whole[:at], *(whole[:at] + byte + whole[at + 1 :] for byte in (b"\0", b"\1", b"A"))):
            path.write_bytes(damaged)
            assert outcome(lambda books: files.read_into(books, path, print)) == outcome(by_blocks)


@pytest.mark.parametrize("count", [KEPT_TRADES, 2 * KEPT_TRADES + 5, 3 * KEPT_TRADES + 5, 4 * KEPT_TRADES])
def test_each_kept_trade_can_be_undone_wherever_the_ring_has_turned(count):
    recent = RecentTrades(Trading())
    for match in range(1, count + 1):
        recent.add(match, match, match, 1, 0)
    gone = count - KEPT_TRADES + 1, count - 5, count - 4, count
    assert [recent.undo(match) for match in gone] == [(match, 1) for match in gone]
    assert (recent.trading.volume, recent.trading.high_price) == (count - 4, count - 1)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_a_capture_reads_like_the_file_and_any_damage_to_it_is_refused_in_words(recorded, tmp_path, writer):
    with (tmp_path / "capture").open("wb") as file:
        capture = writer(file)
        for datagram in [b"something else", *mold.datagrams(b"SESSION001", 1, recorded, 1472)]:
            ip = dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=dpkt.udp.UDP(data=datagram, ulen=8 + len(datagram)))
            capture.writepkt(bytes(dpkt.ethernet.Ethernet(data=ip)), 0)
    assert b"".join(blocks for _, blocks in files.read_blocks(tmp_path / "capture", [].append)) == recorded
    whole, refused = (tmp_path / "capture").read_bytes(), 0
    for at in range(260):
        for name, damaged in (("cut", whole[:at]), ("bent", whole[:at] + b"\xf1" + whole[at + 1 :])):
            (tmp_path / f"{name}{at}").write_bytes(damaged)
            try:
                list(files.read_blocks(tmp_path / f"{name}{at}", [].append))
            except files.FileError:
                refused += 1
    assert refused >= 259


def test_a_truncated_or_foreign_file_is_refused_with_offset_and_cause(recorded, tmp_path):
    last = list(messages.starts(recorded))[-1]
    for content, complaint in [
        (recorded[:-3], f"byte {last}: it ends 3 bytes short"),
        (recorded[: last + 1], f"byte {last}: it ends inside a message's header"),
        (recorded + b"\0\x13A" + bytes(99), f"byte {len(recorded)}: a message of type 'A' has 36 bytes, not 19"),
        (b"34200.004,1,16113575,18,5853300,1\r\n" * 9, "byte 0: ITCH 5.0 has no message of type '2'"),
        (bytes(100), "byte 0: ITCH 5.0 has no message of type"),
        (gzip.compress(recorded)[:-40], "gzip stream is damaged or cut short"),
        (bytes.fromhex("d4c3b2a1") + bytes(5), "byte 0: the capture's record here is cut short"),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(files.FileError, match=complaint):
            files.read_books(tmp_path / "file")


@pytest.mark.parametrize("kind", MESSAGES)
def test_each_type_decodes_to_what_its_layout_parses(kind):
    layout = MESSAGES[kind][1]
    data = block(kind.encode(), bytes(random.Random(kind).choices(range(33, 256), k=layout.sizeof() - 13)))
    decoded, parsed = messages.decode(data), layout.parse(data)
    for field in layout.subcons[1:]:
        value = decoded[field.name]
        if isinstance(value, str):
            assert value.encode("latin-1") == field.build(parsed[field.name])
        else:
            assert (
                Fraction(value) * (10 ** (8 if kind == "V" else 4) if isinstance(value, Decimal) else 1)
                == parsed[field.name]
            )


def test_breaker_levels_have_eight_decimals_and_a_phase_is_unknown_until_it_is_announced():
    assert messages.decode(block(b"V", struct.pack(">3q", 300012000000, 1, 0)))["level_1"] == Decimal("3000.12")
    books = Books()
    apply(books, add(1, b"B", 5, 100))
    assert books.get("S1").phase == "unknown"


@needs_data
def test_nasdaqs_captures_decode():
    found = [message for path in DATA.glob("pcap/itch*/*.pcap") for message in decoded(path)]
    assert len(found) == 227
    assert {message["type"] for message in found} == set("ACDEFHIJLNPQSUXY")
    order = {"ref": 23508286, "side": "B", "shares": 1600, "stock": "IVOO", "price": Decimal("87.39")}
    assert {"type": "A", "name": "add", "locate": 5528, "time": 34_199_999_894_278, **order} in found
    assert files.read_books(DATA / "pcap/itch50-nasdaq/Multiple.Packets.pcap", warn=[].append).symbols


@needs_data
def test_a_cut_capture_or_one_of_another_protocol_is_refused(tmp_path):
    whole = (DATA / "pcap/itch50-nasdaq-20230822/CrossTrade.pcap").read_bytes()
    record = (len(whole) - 24) // 5
    for cut in range(1, record):
        (tmp_path / f"{cut}").write_bytes(whole[:-cut])
        with pytest.raises(files.FileError, match=f"byte {len(whole) - record}: .* cut short"):
            decoded(tmp_path / f"{cut}")
    with pytest.raises(files.FileError, match="without a MoldUDP64 packet"):
        files.read_books(next(DATA.glob("pcap/ouch50/*")))


@needs_data
def test_nasdaqs_file_and_one_without_lengths_are_read():
    assert Counter(m["type"] for m in decoded(DATA / "itch/nasdaq_first1000.itch50")) == {
        "S": 1,
        "R": 993,
        "H": 3,
        "Y": 3,
    }
    books = files.read_books(DATA / "itch/ex20101224.TEST_ITCH_50")
    # The simulated day names 117 orders that it never added, by itch-book's count too.
    assert (books.seq, books.anomalies, sorted(books.symbols)) == (12_012, 117, ["ALC", "BOB", "CHAR"])

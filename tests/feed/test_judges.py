"""Three independent ITCH programs read a recorded day. `pip install '.[judges]'` brings them."""

import datetime

import pytest

from gapless.domain import changes
from gapless_protocol.marketdata import files
from tests.feed.venue import SYMBOLS, Venue

DATE = datetime.datetime(2027, 1, 15)


@pytest.fixture(scope="module", params=[1, 2])
def day(request, tmp_path_factory):
    """A whole session's file, and the engine that it left with its good-till-cancelled orders."""
    directory = tmp_path_factory.mktemp("day")
    venue = Venue(directory, request.param)
    venue.trade_at_random(4000)
    venue.change(changes.VenueSet(), changes.PhaseSet(1, "trading"), changes.PhaseSet(2, "trading"))
    venue.trade_at_random(500, events=False)
    midday = directory / "midday.itch"
    midday.write_bytes(venue.market.store.paths[0].read_bytes())
    moments = [(midday, [venue.visible(1), venue.visible(2)])]
    venue.next_day("SESSION002")
    return [*moments, (directory / "SESSION001.itch", [venue.visible(1), venue.visible(2)])]


def test_itchfeed_parses_every_message_back_to_its_bytes(day):
    parser = pytest.importorskip("itch.parser")
    recorded = day[-1][0].read_bytes()
    parsed = [message.to_bytes() for message in parser.MessageParser().parse_stream(recorded)]
    assert b"".join(len(message).to_bytes(2, "big") + message for message in parsed) == recorded
    assert {chr(message[0]) for message in parsed} == set("SRHAECXDUPQI")


def test_meatpy_finds_the_engines_queues_and_no_priority_violation(day):
    itch50 = pytest.importorskip("meatpy.itch50")
    for path, books in day:
        for symbol, visible in zip(SYMBOLS, books, strict=True):
            processor = itch50.ITCH50MarketProcessor(symbol, DATE)
            for message in itch50.ITCH50MessageReader().read_file(str(path)):
                processor.process_message(message)
            book = processor.current_lob
            assert not book.execution_errors_buffer
            assert all(visible)
            assert visible == [
                [(level.price, [(order.order_id, order.volume) for order in level.queue]) for level in side]
                for side in (book.bid_levels, book.ask_levels)
            ]


def test_itch_book_finds_the_engines_levels_and_nothing_amiss(day):
    itch_book = pytest.importorskip("itch_book")
    for path, books in day:
        feed = itch_book.open(str(path), date=DATE.date(), price_type="fixed")
        (batch,) = feed.batches(tables=("depth",), depth=30)
        faults = ("unknown", "malformed", "missing_ref", "dup_ref", "rejected", "clamped", "crossed_books")
        assert {name: feed.stats[name] for name in faults} == dict.fromkeys(faults, 0)
        assert feed.stats["messages"] == files.read_books(path).seq
        for locate, visible in enumerate(books, 1):
            row = (batch.depth["locate"] == locate).nonzero()[0][-1]
            for name, side in zip(("bid", "ask"), visible, strict=True):
                found = [[batch.depth[f"{name}_{what}_{n:02}"][row] for what in ("px", "sz")] for n in range(30)]
                assert [level for level in found if level[1]] == [[p, sum(n for _, n in queue)] for p, queue in side]
    assert feed.stats["last_event"] == "C"


def test_all_three_read_a_long_symbol_and_its_price_decimals(tmp_path):
    parser, itch50, itch_book = map(pytest.importorskip, ("itch.parser", "meatpy.itch50", "itch_book"))
    venue = Venue(tmp_path, 1)
    listing = changes.InstrumentSet(3, "SHIB-USDT", 2, 1, 1, 10**4, code="SHIBUSDT", price_decimals=8)
    venue.change(listing)
    venue.next_day("SESSION002")
    path = tmp_path / "SESSION001.itch"
    books = files.read_books(path)
    assert books.get("SHIB-USDT").price_decimals == 8
    parsed = [message.to_bytes() for message in parser.MessageParser().parse_stream(path.read_bytes())]
    assert b"".join(message[11:15] for message in parsed if message[:1] == b"L") == b"SHIB-USDT   "
    assert len(list(itch50.ITCH50MessageReader().read_file(str(path)))) == len(parsed) == books.seq
    feed = itch_book.open(str(path), date=DATE.date(), price_type="fixed")
    list(feed.batches(tables=("depth",)))
    assert (feed.stats["messages"], feed.stats["unknown"], feed.stats["malformed"]) == (books.seq, 0, 0)

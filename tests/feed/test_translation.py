import msgspec
import pytest

from gapless.domain import changes, snapshot
from gapless.domain.ledger import Ledger
from gapless.journal.disk import Directory
from gapless.roles.feed.market import Market, Progress
from gapless_protocol import codes, mold
from gapless_protocol.codecs import itch
from gapless_protocol.layouts import lookup
from gapless_protocol.marketdata import depth, files, messages
from gapless_protocol.marketdata.books import Books
from gapless_protocol.text import pack_symbol
from tests.feed.venue import BUY, CENT, PRICE, SELL, SYMBOLS, UNTIL_CANCELED, Venue, iceberg, instrument, stop


@pytest.fixture
def venue(tmp_path):
    return Venue(tmp_path)


def since(venue, *fields):
    """What is published from now on, as each message's type and those of the fields that it has."""
    start = venue.market.store.count
    return lambda: [(m["type"], *(m[name] for name in fields if name in m)) for m in venue.published(start)]


def look_up(venue, symbol="AAPL"):
    return depth.decode(depth.encode(venue.market.depth(pack_symbol(symbol)), 7))


@pytest.mark.parametrize("seed", range(4))
def test_the_public_book_is_the_engines_visible_one_after_every_command(tmp_path, seed):
    venue = Venue(tmp_path, seed)
    for step in range(1500):
        venue.trade_at_random(1)
        if step == 700:
            venue.next_day("SESSION002")
        assert venue.agrees_with(venue.market.update_books())
    for locate in (1, 2):
        traded = venue.ledger.instrument(locate)
        assert venue.market.update_books().book(locate).trading.volume == traded.volume > 0


@pytest.mark.parametrize("seed", range(3))
def test_snapshots_and_lookups_show_the_engines_state(tmp_path, seed):
    venue = Venue(tmp_path, seed)
    provided = 0
    for _ in range(40):
        venue.trade_at_random(40)
        blocks = venue.market.snapshot()
        end = len(blocks) - itch.SNAPSHOT_END_SIZE
        assert int(itch.snapshot_end_sequence(blocks, end)) == venue.market.store.count + 1
        books = Books()
        books.load("", blocks[:end], 0)
        assert venue.agrees_with(books)
        for locate, symbol in enumerate(SYMBOLS, 1):
            found, live = look_up(venue, symbol), venue.market.update_books().get(symbol)
            assert (found.phase, found.auction) == (live.phase, live.auction)
            assert found.phase == books.get(symbol).phase
            providers = venue.ledger.instrument(locate).spec.providers
            providers = providers if len(providers) > 1 else ()
            theirs = {order.id for number in providers for order in venue.ledger.account(number).open_orders()}
            for levels, side in zip((found.bids, found.asks), venue.visible(locate), strict=True):
                assert list(levels) == [
                    (price, sum(n for _, n in queue), len(queue), sum(n for ref, n in queue if ref in theirs))
                    for price, queue in side[:10]
                ]
                provided += sum(level.provided for level in levels)
    assert provided


def test_a_restart_at_any_report_gives_the_same_bytes(tmp_path):
    (tmp_path / "again").mkdir()
    venue = Venue(tmp_path, 5)
    venue.trade_at_random(500)
    venue.next_day("SESSION002")
    venue.trade_at_random(500)
    reports = b"".join(venue.reports)
    market = Market(Directory(tmp_path / "again"), Ledger(), Progress())
    for seq, at in enumerate(messages.starts(reports), 1):
        market.translator.deliver(reports, at, mold.block_end(reports, at), seq)
        if seq % 7 == 0 or not market.ledger.day_open:
            progress = market.progress()
            market.store.append(b"\x00\x01?", 1)  # written after the checkpoint, so cut again
            market.close()
            market = Market(Directory(tmp_path / "again"), snapshot.load(snapshot.dump(market.ledger)), progress)
    assert market.progress() == venue.market.progress()
    assert market.depth(pack_symbol("AAPL")) == venue.market.depth(pack_symbol("AAPL"))
    for name in ("SESSION001.itch", "SESSION002.itch", "SESSION002.index256"):
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / name).read_bytes()


def test_hidden_orders_reserves_and_stops_stay_secret(venue):
    published = since(venue, "shares", "side")
    venue.order(2, SELL, 777, PRICE, hidden=True)
    venue.cancel(2, venue.order(2, SELL, 555, PRICE - CENT, stop(PRICE - CENT)))
    reserve = venue.order(2, codes.SELL_SHORT, 999, PRICE + CENT, iceberg(100))
    venue.cancel(2, reserve, 500)
    assert published() == [("A", 100, "S")]
    venue.order(3, BUY, 777 + 130, PRICE + CENT)
    assert published()[1:] == [("P", 777, "B"), ("E", 100), ("A", 100, "S"), ("E", 30)]


def test_a_replace_is_one_message_unless_it_trades(venue):
    venue.order(3, SELL, 10, PRICE + 2 * CENT)
    ref = venue.order(2, BUY, 50, PRICE)
    published = since(venue, "shares")
    ref = venue.order(2, BUY, 60, PRICE + CENT, old_ref=ref)
    ref = venue.order(2, BUY, 60, PRICE + 2 * CENT, old_ref=ref)
    venue.cancel(2, ref, 30)
    venue.cancel(2, ref)
    assert published() == [("U", 60), ("D",), ("E", 10), ("A", 50), ("X", 20 + 10), ("D",)]


def test_an_auction_gives_an_expected_price_and_then_one_print(venue):
    published = since(venue, "state", "reason", "paired", "imbalance", "direction", "shares", "printable")
    venue.change(changes.PhaseSet(1, "opening"))
    venue.order(2, BUY, 300, PRICE, iceberg(100))
    venue.order(3, SELL, 250, PRICE)
    venue.tick()
    assert (look_up(venue).phase, look_up(venue).auction) == ("opening", (PRICE, 100, -150))
    venue.change(changes.PhaseSet(1, "trading"))
    assert published() == [
        ("H", "Q", "OPEN"),
        ("A", 100),
        ("A", 250),
        ("I", 100, 150, "S"),
        ("C", 100, "N"),
        ("C", 250, "N"),
        ("A", 50),
        ("Q", 250),
        ("H", "T", ""),
    ]
    assert look_up(venue).trades.volume == 250


def test_a_hidden_order_moves_no_expected_price(venue):
    venue.change(changes.PhaseSet(1, "opening"))
    venue.order(3, SELL, 250, PRICE)
    published = since(venue, "paired", "imbalance")
    venue.order(2, BUY, 777, PRICE + CENT, hidden=True)
    venue.tick()
    assert (published(), look_up(venue).auction) == ([], (0, 0, 0))
    venue.order(2, BUY, 10, PRICE)
    venue.tick()
    assert published() == [("A",), ("I", 10, 240)]


def test_a_halted_venue_shows_every_stock_halted_and_then_as_it_was(venue):
    venue.change(changes.PhaseSet(2, "halted", "T1"))
    published = since(venue, "stock", "state", "reason")
    venue.change(changes.VenueSet("halted"), changes.VenueSet("open"))
    assert published() == [
        ("H", "AAPL", "H", "O1"),
        ("H", "MSFT", "H", "O1"),
        ("H", "AAPL", "T", ""),
        ("H", "MSFT", "H", "T1"),
    ]


def test_a_new_day_starts_at_1_with_the_carried_orders_in_priority(venue, tmp_path):
    for account in (3, 2, 4):
        venue.order(account, BUY, account, PRICE, UNTIL_CANCELED)
    venue.order(2, SELL, 1, PRICE)
    venue.order(2, SELL, 9, PRICE + CENT)
    venue.next_day("SESSION002")
    assert files.read_books(tmp_path / "SESSION001.itch").event == ord("C")
    assert "".join(m["type"] for m in venue.published()) == "SRRHHSSAAA"
    assert [m["shares"] for m in venue.published(7)] == [2, 2, 4]
    found = look_up(venue)
    assert (found.session, found.seq, found.trades.volume) == ("SESSION002", 10, 0)
    assert (found.reference.previous_close, found.reference.previous_volume) == (PRICE, 1)


def test_market_hours_follow_the_phases_and_the_session_ends_with_the_day(venue):
    def move(phase):
        venue.change(changes.PhaseSet(1, phase), changes.PhaseSet(2, phase))

    move("closed")
    venue.next_day("SESSION002")
    move("opening")
    venue.order(2, BUY, 5, PRICE)
    venue.order(2, BUY, 7, PRICE, UNTIL_CANCELED)
    for phase in ("trading", "closing", "closed"):
        move(phase)
    venue.change(changes.DayEnded())
    assert venue.market.store.ended
    venue.change(changes.OrdersCanceled())
    assert look_up(venue).bids == ()
    told = "".join(m["code"].lower() if m["type"] == "S" else m["type"] for m in venue.published() if m["type"] != "Q")
    assert told == "oRRHHs" + "HHAA" + "qHH" + "HH" + "HHm" + "HHeDc"


def test_a_session_from_a_checkpoint_without_market_hours_goes_on_as_it_began(venue, tmp_path):
    saved = msgspec.to_builtins(venue.market.progress())
    del saved["hours"]
    assert saved["tape_bytes"]
    ledger = snapshot.load(snapshot.dump(venue.ledger))
    venue.market = Market(Directory(tmp_path), ledger, msgspec.convert(saved, Progress))
    published = since(venue, "code")
    venue.change(changes.PhaseSet(1, "closed"), changes.PhaseSet(2, "closed"), changes.DayEnded())
    assert published() == [("H",)] * 4 + [("S", code) for code in "MEC"]


def test_a_new_session_within_the_day_keeps_the_days_trades_and_drops_the_old_store(venue):
    venue.order(2, BUY, 5, PRICE)
    venue.order(3, SELL, 2, PRICE)
    venue.change(changes.TermStarted(2, "TEST", session="SESSION002", id_floor=10**15))
    venue.order(2, BUY, 5, PRICE)
    assert list(venue.market.stores) == ["SESSION002"]
    assert look_up(venue).trades.volume == 2
    assert venue.agrees_with(files.read_books(venue.market.store.paths[0]))


def test_a_reply_has_984_bytes_or_1194_with_providers(venue):
    assert (lookup.REPLY.sizeof(), lookup.PROVIDERS_BLOCK.sizeof()) == (984, 210)
    venue.order(2, BUY, 5, PRICE)
    venue.order(3, BUY, 7, PRICE)
    short = depth.encode(venue.market.depth(pack_symbol("AAPL")), 1)
    venue.change(instrument(1, providers=(3, 4), par_value=5000, band=100_000), changes.ReferenceSet(1, PRICE + CENT))
    long = depth.encode(venue.market.depth(pack_symbol("AAPL")), 1)
    assert (len(short), len(long)) == (984, 1194)
    assert lookup.REPLY.parse(long)[4][0].shares == 12
    assert lookup.PROVIDERS_BLOCK.parse(long[984:])[1][0].shares == 7
    assert depth.decode(short).bids == ((PRICE, 12, 2, 0),)
    assert depth.decode(long).bids == ((PRICE, 12, 2, 7),)
    assert depth.decode(long).reference == ("AAPL", "USD", 0, 4, 1, CENT, 5000, PRICE + CENT, 900_100, 1_100_100, 0, 0)
    venue.change(instrument(1, providers=(3,)))
    assert (look_up(venue).providers, look_up(venue).bids) == (1, ((PRICE, 12, 2, 0),))
    for size in (0, 983, 985, 1193, 1195):
        with pytest.raises(ValueError, match=f"984 or 1194 bytes, not {size}"):
            depth.decode((long + b"\0")[:size])


def test_the_store_finds_every_message(venue):
    venue.trade_at_random(900, events=False)
    venue.change(changes.OrdersCanceled())
    store = venue.market.store
    assert store.count > 512
    offsets = [*messages.starts(store.paths[0].read_bytes()), store.size]
    assert [store.offset(seq) for seq in range(1, store.count + 2)] == offsets

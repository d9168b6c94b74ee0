"""What a reader makes of ITCH's Broken Trade."""

from librt.strings import BytesWriter

from gapless_protocol import codes
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.book import KEPT_TRADES
from gapless_protocol.marketdata.books import Books
from gapless_protocol.text import pack_symbol
from gapless_protocol.view.recorder import Clock, Recorder

SYMBOL = pack_symbol("AAPL")


class Reader:
    def __init__(self):
        self.recorder = Recorder(Clock())
        self.books = Books(self.recorder)
        self.tape = self.recorder.tape(1)

    def hear(self, name, *fields):
        out = BytesWriter()
        itch.write_header(out, getattr(itch, f"{name}_SIZE") - 2, getattr(kinds, name), 1, 0, 0)
        getattr(itch, f"write_{name.lower()}")(out, *fields)
        self.books.deliver(out.getvalue(), 0, len(out), self.books.seq + 1)

    def trade(self, match, shares, price):
        self.hear("TRADE", 0, codes.BUY, shares, SYMBOL, price, match)

    def day(self):
        trading = self.books.book(1).trading
        return trading.open_price, trading.high_price, trading.low_price, trading.last_price, trading.volume


def test_the_day_and_the_trades_are_as_if_it_never_traded():
    reader = Reader()
    for match, price in enumerate([100, 900, 110, 5], 1):
        reader.trade(match, 10 * match, price)
    for match in (4, 2, 2, 77):
        reader.hear("BROKEN", match)
    assert reader.day() == (100, 110, 100, 110, 40)
    assert [row[1:3] for row in reader.tape.prints(0, 9)] == [[100, 10], [110, 30]]


def test_one_fill_of_a_cross_lessens_the_cross():
    reader = Reader()
    for ref, side, shares in [(1, codes.BUY, 30), (2, codes.SELL, 10), (3, codes.SELL, 20)]:
        reader.hear("ADD", ref, side, shares, SYMBOL, 100)
    for ref, shares, match in [(1, 10, 1), (2, 10, 1), (1, 20, 2), (3, 20, 2)]:
        reader.hear("EXECUTED_AT", ref, shares, match, codes.NO, 100)
    reader.hear("CROSS", 30, SYMBOL, 100, 8 * 10**15, codes.OPENING_CROSS)
    reader.hear("BROKEN", 2)
    assert (reader.day(), reader.tape.prints(0, 9)[0][2]) == ((100, 100, 100, 100, 10), 10)


def test_trades_that_are_no_longer_kept_still_count():
    reader = Reader()
    for match in range(1, 2 * KEPT_TRADES + 2):
        reader.trade(match, 1, 5_000 - match)
    reader.hear("BROKEN", 2 * KEPT_TRADES + 1)
    lowest = 5_000 - 2 * KEPT_TRADES
    assert reader.day() == (4_999, 4_999, lowest, lowest, 2 * KEPT_TRADES)

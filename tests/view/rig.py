"""Made-up ITCH, and boards that are fed with it directly."""

import random

from librt.strings import BytesWriter

from gapless_protocol import codes
from gapless_protocol.codecs import itch
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.books import Books
from gapless_protocol.marketdata.depth import Auction, Depth, PriceLevel, Reference, Trades
from gapless_protocol.text import pack_symbol
from gapless_protocol.view.board import FeedState, QuoteBoard
from gapless_protocol.view.recorder import Clock, Recorder

REFERENCE = Reference("S", "USD", 0, 4, 1, 100, 100, 1_000_000, 900_000, 1_100_000, 990_000, 12_345)


def symbol_of(locate):
    return f"S{locate}"


def message(kind, name, locate, *fields):
    out = BytesWriter()
    itch.write_header(out, getattr(itch, f"{name.upper()}_SIZE") - BLOCK_SIZE, kind, locate, 0, 34_200 * 10**9)
    getattr(itch, f"write_{name}")(out, *fields)
    return out.getvalue()


def action(locate, state=kinds.TRADING, reason=b"    "):
    return message(kinds.ACTION, "action", locate, pack_symbol(symbol_of(locate)), state, 0x20, reason)


def add(locate, ref, side, shares, price):
    return message(kinds.ADD, "add", locate, ref, side, shares, pack_symbol(symbol_of(locate)), price)


def delete(locate, ref):
    return message(kinds.DELETE, "delete", locate, ref)


def trade(locate, shares, price):
    return message(kinds.TRADE, "trade", locate, 0, codes.BUY, shares, pack_symbol(symbol_of(locate)), price, 1)


def expect(locate, price):
    stock = pack_symbol(symbol_of(locate))
    return message(kinds.IMBALANCE, "imbalance", locate, 10, 5, codes.BUY, stock, price, price, price, 0x4F, 0x20)


def flow(seed, count, symbols=1, auctions=False):
    """Orders come, go and trade. With `auctions`, trading and expected prices take turns."""
    chance, resting, in_auction = random.Random(seed), [], set()
    for ref in range(1, count + 1):
        locate, dice, price = chance.randint(1, symbols), chance.random(), 1_000_000 + 100 * chance.randint(-15, 15)
        if auctions and dice < 0.05:
            in_auction ^= {locate}
            yield action(locate, kinds.QUOTING, b"CLOS") if locate in in_auction else action(locate)
        elif dice < (0.4 if auctions else 0.05):
            yield expect(locate, price) if locate in in_auction else trade(locate, chance.randint(1, 99), price)
        elif len(resting) > chance.randint(0, 80 * symbols):
            at = chance.randrange(len(resting))
            resting[at], resting[-1] = resting[-1], resting[at]
            yield delete(*resting.pop())
        else:
            resting.append((locate, ref))
            yield add(locate, ref, codes.BUY if price < 1_000_000 else codes.SELL, chance.randint(1, 999), price)


def feed(books, *messages):
    data = b"".join(messages)
    books.deliver(data, 0, len(data), books.seq + 1)


def new_board(*venues, has_lookups=False, symbols=1):
    clock, sources = Clock(), {}
    for venue in venues:
        recorder = Recorder(clock)
        sources[venue] = FeedState(venue, Books(recorder), recorder, has_lookups)
        sources[venue].books.start("DAY", 1)
        feed(sources[venue].books, *map(action, range(1, symbols + 1)))
    return QuoteBoard(clock, sources), *(source.books for source in sources.values())


def reply_of(books, symbol):
    """What a venue with these books answers."""
    book = books.get(symbol)
    trades = Trades(*(getattr(book.trading, name) for name in Trades._fields))
    sides = [tuple(PriceLevel(*level) for level in side.top()) for side in (book.bids, book.asks)]
    head = symbol, book.locate, books.session, books.seq, book.state, book.reason
    return Depth(*head, REFERENCE, trades, Auction(*book.auction), *sides)

"""A selected symbol's recent trades, one by one and as bars. Call these from the thread that feeds the books."""

import itertools
import sys
from typing import NamedTuple

from gapless_protocol.view.board import QuoteBoard
from gapless_protocol.view.snapshot import CONSOLIDATED

SECOND_NS = 10**9


class Print(NamedTuple):
    stamp: int
    price: int
    shares: int  # like the price, in the units of its venue
    time: int
    venue: str
    unix_ns: int


class Bar(NamedTuple):
    start_s: int  # Unix time
    first_stamp: int
    last_stamp: int
    open: int
    high: int
    low: int
    close: int
    shares: int  # like the prices, in the units of the slot


def prints(board: QuoteBoard, symbol: str, after_stamp: int, most: int) -> tuple[list[Print], bool]:
    """Every feed's newest trades in order of time, and whether older ones after that stamp are left out.

    A venue's trades come only once its lot is known.
    """
    found, is_cut = [], False
    for venue, tape in board.tapes(symbol).items():
        if tape.trade_stamp > after_stamp and not board.slots[symbol][venue].pending:
            unix_ns = board.clock.now_ns
            for stamp, price, shares, time, *_ in reversed(tape.prints(after_stamp, most + 1)):
                unix_ns = board.clock.date(time, unix_ns)
                found.append(Print(stamp, price, shares, time, venue, unix_ns))
            is_cut = is_cut or tape.forgotten_stamp > after_stamp
    found.sort(key=lambda sale: (sale.unix_ns, sale.stamp))
    return found[-most:], is_cut or len(found) > most


def bars(board: QuoteBoard, symbol: str, venue: str = CONSOLIDATED, width_s: int = 5, since_s: int = 0) -> list[Bar]:
    """Of the trades that the board keeps."""
    slots, found = board.slots.get(symbol, {}), []
    if (slot := slots.get(venue)) is None:
        return []
    sales = [sale for sale in prints(board, symbol, 0, sys.maxsize // 2)[0] if sale.venue in slot.sources]
    for start_s, group in itertools.groupby(sales, lambda sale: sale.unix_ns // SECOND_NS // width_s * width_s):
        parts = [(sale, slots[sale.venue]) for sale in group]
        prices = [sale.price * 10 ** (slot.price_decimals - own.price_decimals) for sale, own in parts]
        shares = sum(sale.shares * own.lot // slot.lot for sale, own in parts)
        stamps = parts[0][0].stamp, parts[-1][0].stamp
        found.append(Bar(start_s, *stamps, prices[0], max(prices), min(prices), prices[-1], shares))
    return [bar for bar in found if bar.start_s >= since_s or not since_s]

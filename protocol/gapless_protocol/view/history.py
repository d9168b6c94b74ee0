"""A selected symbol's recent trades, one by one and as bars. Call these from the thread that feeds the books."""

from typing import NamedTuple

from gapless_protocol.view.board import QuoteBoard
from gapless_protocol.view.recorder import KEPT_BARS, LONG_BAR_S, SHORT_BAR_S, Tape
from gapless_protocol.view.snapshot import CONSOLIDATED


class Print(NamedTuple):
    stamp: int
    price: int
    shares: int  # like the price, in the units of its venue
    time: int
    venue: str


class Bar(NamedTuple):
    start_s: int  # Unix time, by arrival
    first_stamp: int
    last_stamp: int
    open: int
    high: int
    low: int
    close: int
    shares: int  # like the prices, in the units of the slot


def prints(board: QuoteBoard, symbol: str, after_stamp: int, most: int) -> tuple[list[Print], bool]:
    """Every feed's newest trades in order of arrival, and whether older ones after that stamp are left out."""
    found, is_cut = [], False
    for venue, tape in board.tapes(symbol).items():
        if tape.trade_stamp > after_stamp:
            found += [Print(row[0], row[1], row[2], row[3], venue) for row in tape.prints(after_stamp, most + 1)]
            is_cut = is_cut or tape.forgotten_stamp > after_stamp
    found.sort()
    return found[-most:], is_cut or len(found) > most


def bars(
    board: QuoteBoard, symbol: str, venue: str = CONSOLIDATED, width_s: int = SHORT_BAR_S, since_s: int = 0
) -> list[Bar]:
    slots = board.slots.get(symbol, {})
    merged: dict[int, Bar] = {}
    for name, tape in board.tapes(symbol).items():
        for bar in _bars_of(tape, width_s, since_s) if venue in slots and name in slots[venue].sources else ():
            finer = 10 ** (slots[venue].price_decimals - slots[name].price_decimals)
            prices = {field: getattr(bar, field) * finer for field in ("open", "high", "low", "close")}
            bar = bar._replace(shares=bar.shares * slots[name].lot // slots[venue].lot, **prices)
            merged[bar.start_s] = _joined(merged[bar.start_s], bar) if bar.start_s in merged else bar
    return sorted(merged.values())[-KEPT_BARS:]


def _bars_of(tape: Tape, width_s: int, since_s: int) -> list[Bar]:
    return [Bar(*row) for row in {SHORT_BAR_S: tape.short_bars, LONG_BAR_S: tape.long_bars}[width_s].since(since_s)]


def _joined(one: Bar, other: Bar) -> Bar:
    first = one if one.first_stamp < other.first_stamp else other
    last = one if one.last_stamp > other.last_stamp else other
    high, low, shares = max(one.high, other.high), min(one.low, other.low), one.shares + other.shares
    return Bar(one.start_s, first.first_stamp, last.last_stamp, first.open, high, low, last.close, shares)

"""Reads the store. Trades are given as they were made; candles are adjusted for the splits that came later."""

import itertools
from collections.abc import Iterator
from operator import attrgetter

import msgspec

from gapless.history.trades import packing, tables
from gapless.history.trades.packing import LOW_BITS, SECOND_NS
from gapless.history.trades.store import END, Listing, Store
from gapless_protocol.marketdata.candles import DAY_S, Candle, Interval, Trade, flat, joined

SPLIT_DIGITS = 10_000  # an adjusted price or volume has four more decimals than a traded one


def trades(
    store: Store,
    symbol: str,
    limit: int,
    *,
    from_id: int | None = None,
    start_ns: int | None = None,
    end_ns: int = END,
    aggregate: bool = False,
) -> list[Trade]:
    """Oldest first: those from an id or a moment on, or else the newest."""
    backward = from_id is None and start_ns is None
    step = -1 if backward else 1
    found: list[Trade] = []
    for listing, _, _ in _listings(store, symbol)[::step]:
        first_id, last_id = from_id or 0, END
        if start_ns is not None:
            second = _nearest(store, listing, 1, start_ns // SECOND_NS, "first_id", later=True)
            first_id = END if second is None else max(first_id, second)
        if end_ns != END:
            last_id = _nearest(store, listing, 1, end_ns // SECOND_NS + 1, "last_id", later=False) or 0
        rows: list[list[int]] = []
        for _, run in store.runs(listing.number, first_id, last_id, backward):
            run = packing.between(run[packing.find(run, first_id) :], start_ns or 0, end_ns)
            if not aggregate:
                run = run[-limit * packing.SIZE :] if backward else run[: limit * packing.SIZE]
            more = packing.unpack(run, aggregate)
            rows = _chained(more, rows, aggregate) if backward else _chained(rows, more, aggregate)
            if len(found) + len(rows) >= limit + aggregate:  # the last aggregate may go on in the next run
                break
        terms = listing.terms
        found += [
            Trade(first, last, time_ns, price * terms.price_unit, lots * terms.lot, bool(taker & 1))
            for first, last, time_ns, price, taker, lots in rows[::step][: limit - len(found)]
        ]
        if len(found) == limit:
            break
    return found[::step]


def candles(store: Store, symbol: str, interval: Interval, start_s: int, end_s: int) -> list[Candle]:
    """Those with a trade, from one candle's start to just before another's."""
    group_s = min(interval.width_s, DAY_S)
    width_s = max(each for each in tables.WIDTHS_S if group_s % each == 0 and interval.zone_s % each == 0)
    found = sorted(_read(store, symbol, width_s, Interval(group_s, interval.zone_s), start_s, end_s), key=_start)
    merged = []
    for first_s, group in itertools.groupby(found, lambda candle: interval.start(candle.start_s)):
        parts = list(group)
        merged.append(parts[0] if len(parts) == 1 and parts[0].start_s == first_s else joined(first_s, parts))
    return merged


def series(store: Store, symbol: str, interval: Interval, start_s: int | None, last_s: int, limit: int) -> list[Candle]:
    """Candles without holes, from `start_s` on or else the newest. One with no trade stays at the last price."""
    store.sum_candles()
    width_s = max(each for each in tables.WIDTHS_S[:3] if interval.width_s % each == interval.zone_s % each == 0)
    firsts = [_nearest(store, each, width_s, 0, "start", later=True) for each, _, _ in _listings(store, symbol)]
    oldest_s = min((each for each in firsts if each is not None), default=None)
    if oldest_s is None:
        return []
    first_s = interval.start(last_s, 1 - limit) if start_s is None else interval.start(start_s - 1, 1)
    first_s = max(first_s, interval.start(oldest_s))
    last_s = min(last_s, interval.start(first_s, limit - 1))
    traded = {each.start_s: each for each in candles(store, symbol, interval, first_s, interval.start(last_s, 1))}
    found, close = [], close_before(store, symbol, first_s)
    for each_s in interval.starts(first_s, last_s):
        found.append(traded.get(each_s) or flat(each_s, close))
        close = found[-1].close
    return found


def summary(store: Store, symbol: str, start_s: int) -> Candle:
    """All trades from a whole minute on, as one candle."""
    parts, edge_s = [], start_s
    for width_s, wider_s in itertools.pairwise((*tables.WIDTHS_S[1:], END)):
        end_s = -(-edge_s // wider_s) * wider_s
        parts += sorted(_read(store, symbol, width_s, Interval(min(wider_s, DAY_S)), edge_s, end_s), key=_start)
        edge_s = end_s
    return joined(start_s, parts) if parts else flat(start_s, close_before(store, symbol, start_s))


def close_before(store: Store, symbol: str, time_s: int) -> int:
    """The last price, or 0."""
    store.sum_candles()
    for listing, new, old in reversed(_listings(store, symbol)):
        for width_s in tables.WIDTHS_S[:3]:
            if close := _nearest(store, listing, width_s, time_s - width_s + 1, "close", later=False):
                return _adjusted(close, listing.terms.price_unit, old, new)
    return 0


_start = attrgetter("start_s")


def _listings(store: Store, symbol: str) -> list[tuple[Listing, int, int]]:
    """Oldest first, each with its later splits as new for old shares. Those for other assets are another market."""
    found: list[tuple[Listing, int, int]] = []
    new = old = 1
    for listing in reversed(store.listings.get(symbol, ())):
        if found and (listing.terms.base, listing.terms.quote) != (found[0][0].terms.base, found[0][0].terms.quote):
            break
        found.append((listing, new, old))
        new, old = new * listing.split[0], old * listing.split[1]
    return found[::-1]


def _nearest(store: Store, listing: Listing, width_s: int, time_s: int, column: str, later: bool) -> int | None:
    """From the first candle that starts at that moment or later, or from the last one before it."""
    order = ">= ? ORDER BY start" if later else "< ? ORDER BY start DESC"
    select = f"SELECT {column} FROM candles WHERE width = ? AND listing = ? AND start {order} LIMIT 1"
    row = store.execute(select, [width_s, listing.number, time_s]).fetchone()
    return None if row is None else int(row[0])


def _chained(earlier: list[list[int]], later: list[list[int]], aggregate: bool) -> list[list[int]]:
    if aggregate and earlier and later and earlier[-1][2:5] == later[0][2:5]:
        one, other = earlier.pop(), later[0]
        other[0], other[5] = one[0], one[5] + other[5]
    return earlier + later


def _read(store: Store, symbol: str, width_s: int, group: Interval, start_s: int, end_s: int) -> Iterator[Candle]:
    store.sum_candles()
    named = {"width": width_s, "group": group.width_s, "zone": group.zone_s, "start": start_s, "end": end_s}
    for listing, new, old in _listings(store, symbol) if start_s < end_s else ():
        unit, lot = listing.terms.price_unit, listing.terms.lot
        (json,) = store.execute(tables.READ_CANDLES, named | {"listing": listing.number}).fetchone()
        for row in msgspec.json.decode(json):
            first, high, low, close = (_adjusted(price, unit, old, new) for price in row[1:5])
            volume, bought = (_adjusted(row[at], lot, new, old) for at in (5, 8))
            value, bought_value = (((row[at] << LOW_BITS) + row[at + 1]) * unit * lot for at in (6, 9))
            yield Candle(row[0], first, high, low, close, volume, value, bought, bought_value, *row[11:])


def _adjusted(count: int, unit: int, times: int, divisor: int) -> int:
    if times == divisor:
        return count * unit
    step = max(1, unit // SPLIT_DIGITS)
    return (2 * count * unit * times + step * divisor) // (2 * step * divisor) * step

"""Past trades and candles. Prices and quantities have DECIMALS decimals, whatever the market; values twice as many."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

DECIMALS = 30
MINUTE_S, HOUR_S, DAY_S, WEEK_S = 60, 3_600, 86_400, 604_800
MONTH_S = 31 * DAY_S  # stands for the calendar's month
FIRST_MONDAY_S = 4 * DAY_S


class Trade(NamedTuple):
    """One trade, or all those that one order made at one price and moment."""

    id: int
    last_id: int
    time_ns: int
    price: int
    quantity: int
    is_buyer_maker: bool


class Candle(NamedTuple):
    start_s: int
    open: int = 0
    high: int = 0
    low: int = 0
    close: int = 0
    volume: int = 0
    value: int = 0
    bought_volume: int = 0  # by takers
    bought_value: int = 0
    trades: int = 0
    first_id: int = -1
    last_id: int = -1


def flat(start_s: int, price: int) -> Candle:
    return Candle(start_s, price, price, price, price)


def joined(start_s: int, parts: Iterable[Candle]) -> Candle:
    """Of one candle or more, oldest first."""
    _, opens, highs, lows, closes, *sums, first_ids, last_ids = zip(*parts, strict=True)
    first_id = min((each for each in first_ids if each >= 0), default=-1)
    volume, value, bought_volume, bought_value, trades = map(sum, sums)
    prices = opens[0], max(highs), min(lows), closes[-1]
    return Candle(start_s, *prices, volume, value, bought_volume, bought_value, trades, first_id, max(last_ids))


class Interval(NamedTuple):
    """A candle's width. Weeks start on Monday, and all else is counted from 1970."""

    width_s: int
    zone_s: int = 0  # ahead of UTC

    def start(self, time_s: int, later: int = 0) -> int:
        """Of the candle that holds that moment, or of the one so many after it."""
        local_s = time_s + self.zone_s
        if self.width_s == MONTH_S:
            day = datetime.fromtimestamp(local_s, UTC)
            year, month = divmod(12 * day.year + day.month - 1 + later, 12)
            return int(datetime(year, month + 1, 1, tzinfo=UTC).timestamp()) - self.zone_s
        into_s = (local_s - (FIRST_MONDAY_S if self.width_s == WEEK_S else 0)) % self.width_s
        return time_s - into_s + later * self.width_s

    def starts(self, first_s: int, last_s: int) -> Iterator[int]:
        while first_s <= last_s:
            yield first_s
            first_s = self.start(first_s, 1)

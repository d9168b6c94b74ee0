"""A symbol's last trade, expected price, depth and status at one venue: its images. Each has its update's stamp.

Prices count the venue's last price decimal, and 0 is none. Shares count the venue's lots.
"""

from msgspec import Struct
from msgspec.structs import replace

from gapless_protocol.marketdata.depth import Depth

Ladder = tuple[tuple[int, int, int], ...]  # price, shares and orders, best first


class Trade(Struct, frozen=True):
    """The last trade, and the day's totals up to it."""

    stamp: int = 0
    price: int = 0
    shares: int = 0
    time: int = 0  # nanoseconds from the venue's midnight
    volume: int = 0
    open: int = 0
    high: int = 0
    low: int = 0


class Expected(Struct, frozen=True):
    stamp: int = 0
    price: int = 0
    paired: int = 0
    imbalance: int = 0  # positive on the buy side


class Levels(Struct, frozen=True):
    stamp: int = 0
    bids: Ladder = ()
    asks: Ladder = ()


class Status(Struct, frozen=True):
    stamp: int = 0
    phase: str = "halted"
    reason: str = ""


Image = Trade | Expected | Levels | Status
FIELDS = {Trade: "trade", Expected: "expected", Levels: "levels", Status: "status"}


class Images(Struct, frozen=True):
    trade: Trade = Trade()
    expected: Expected = Expected()
    levels: Levels = Levels()
    status: Status = Status()

    def taking(self, image: Image) -> "Images":
        """Keeps the newer image of each kind, so the order of the calls does not matter."""
        field = FIELDS[type(image)]
        return replace(self, **{field: image}) if image.stamp > getattr(self, field).stamp else self


class Answer(Struct, frozen=True):
    """A lookup's reply."""

    noted: int  # the stamp when it was asked for
    reply: Depth
    seen_volume: int  # the part of the reply's volume that the trade images count too


def overlay(answer: Answer, images: Images) -> Images:
    """Combines a lookup's reply with the images that arrived after the lookup was sent."""
    noted, reply = answer.noted, answer.reply
    trade, expected, levels, status = images.trade, images.expected, images.levels, images.status
    told = reply.trades
    if trade.stamp > noted:
        trade = replace(
            trade,
            volume=told.volume + max(0, trade.volume - answer.seen_volume),
            open=told.open_price or trade.open,
            high=max(told.high_price, trade.high),
            low=min(told.low_price or trade.low, trade.low),
        )
    else:
        # Keep the old stamp, or this trade would look newer than other venues' trades.
        trade = Trade(trade.stamp, *told)
    if expected.stamp <= noted:
        # If the reply repeats the price that is shown, keep its stamp, so that a later trade elsewhere wins.
        is_repeat = expected.price == reply.auction.price and expected.stamp > trade.stamp
        expected = Expected(expected.stamp if is_repeat else noted, *reply.auction)
    if levels.stamp <= noted:
        bids, asks = (tuple(level[:3] for level in side if level.price) for side in (reply.bids, reply.asks))
        levels = Levels(noted, bids, asks)
    if status.stamp <= noted:
        status = Status(noted, reply.phase, reply.reason)
    return Images(trade, expected, levels, status)

"""Raw images of a symbol at one venue, each with the stamp of the update that made it.

Prices count the venue's last price decimal, and 0 is none. Shares count the venue's lots.
"""

from msgspec import Struct
from msgspec.structs import replace

from gapless_protocol.marketdata.depth import Depth

Ladder = tuple[tuple[int, int, int], ...]  # price, shares and orders, best first


class Trade(Struct, frozen=True):
    """The last one, and the totals up to it."""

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
        """The newest of each kind stays, so the order of taking does not matter."""
        field = FIELDS[type(image)]
        return replace(self, **{field: image}) if image.stamp > getattr(self, field).stamp else self


class Answer(Struct, frozen=True):
    """A lookup's reply."""

    noted: int  # the stamp when it was asked for
    reply: Depth
    seen_volume: int  # the part of the reply's volume that the trade images count too


def overlay(answer: Answer, images: Images) -> Images:
    """The reply, under those images that are newer than the lookup."""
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
        # Under a new stamp, an old trade would pass for the latest of all the venues.
        trade = Trade(trade.stamp, *told)
    if expected.stamp <= noted:
        # A reply that repeats what is shown is no news, and must not outrank another venue's later trade.
        is_repeat = expected.price == reply.auction.price and expected.stamp > trade.stamp
        expected = Expected(expected.stamp if is_repeat else noted, *reply.auction)
    if levels.stamp <= noted:
        bids, asks = (tuple(level[:3] for level in side if level.price) for side in (reply.bids, reply.asks))
        levels = Levels(noted, bids, asks)
    if status.stamp <= noted:
        status = Status(noted, reply.phase, reply.reason)
    return Images(trade, expected, levels, status)

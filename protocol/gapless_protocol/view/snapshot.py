"""What is displayed, as pure functions of the raw images."""

import math
from collections.abc import Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from gapless_protocol.codes import LOT_DECIMALS, PRICE_DECIMALS
from gapless_protocol.marketdata.depth import Depth, Reference
from gapless_protocol.view.images import Images, Ladder, Levels
from gapless_protocol.view.ladders import merge

CONSOLIDATED = "consolidated"
VENUES = "primary", "ats", CONSOLIDATED
REFERENCE_PRICES = "tick", "par_value", "reference_price", "lower_limit", "upper_limit", "previous_close"
STOPPED = "halted", "closed"
WHOLE_LOT: int = 10**LOT_DECIMALS


class Move(Struct, frozen=True):
    price: int = 0
    reference: int = 0
    change: int = 0
    change_bp: int = 0  # hundredths of a percent, rounded half away from zero
    direction: str = "none"  # or up, down, flat


def relate(price: int, reference: int) -> Move:
    """The one place where a price is compared with its reference."""
    if not price or not reference:
        return Move(price, reference)
    change = price - reference
    size_bp = (abs(change) * 20_000 + reference) // (2 * reference)
    direction = "up" if change > 0 else "down" if change < 0 else "flat"
    return Move(price, reference, change, size_bp if change > 0 else -size_bp, direction)


class Snapshot(Struct, frozen=True):
    """One slot at one moment. Nothing in it ever changes."""

    symbol: str
    venue: str
    images: Images = Images()
    reply: Depth | None = None  # the venue's last lookup, with the reference data and the providers' shares
    lot: int = WHOLE_LOT  # what one share is, in 10**-18 of the base asset
    stale: bool = False
    pending: bool = False  # the first reply is awaited, so the lot is a guess and the totals may be short
    sources: tuple[str, ...] = ()
    price_decimals: int = PRICE_DECIMALS
    first_ns: int = 0  # the Unix times of the day's first and last trade
    last_ns: int = 0
    had_auction: bool = False
    left_out: tuple[tuple[str, str], ...] = ()  # venues whose orders a consolidated slot lacks, and why

    @property
    def bids(self) -> Ladder:
        return self.images.levels.bids

    @property
    def asks(self) -> Ladder:
        return self.images.levels.asks

    @property
    def stamp(self) -> int:
        images = self.images
        return max(images.trade.stamp, images.expected.stamp, images.levels.stamp, images.status.stamp)

    @property
    def reference(self) -> Reference:
        """The reply's, with its prices in this slot's decimals."""
        if self.reply is None:
            return NO_REFERENCE
        told, decimals = self.reply.reference, self.reply.price_decimals
        if decimals == self.price_decimals:
            return told
        prices = {name: getattr(told, name) * 10**self.price_decimals // 10**decimals for name in REFERENCE_PRICES}
        return told._replace(**prices)

    @property
    def previous_volume(self) -> int:
        """The previous day's volume from the lookup, in this slot's lots."""
        return self.reference.previous_volume * lot_of(self.reply) // self.lot

    @property
    def shows(self) -> str:
        """Whichever arrived last of "expected" and "traded", or "none"."""
        trade, expected = self.images.trade, self.images.expected
        if expected.price and expected.stamp >= trade.stamp:
            return "expected"
        return "traded" if trade.price else "none"

    @property
    def move(self) -> Move:
        shown = self.images.expected if self.shows == "expected" else self.images.trade
        reference = self.reference
        first_price = self.images.trade.open if self.had_auction else 0  # a cross moves the reference price
        return relate(shown.price, reference.previous_close or first_price or reference.reference_price)

    @property
    def spread(self) -> int | None:
        """Below zero in a crossed market, and None if a side is empty."""
        levels = self.images.levels
        return levels.asks[0][0] - levels.bids[0][0] if levels.bids and levels.asks else None


NO_REFERENCE = Reference()


def lot_of(reply: Depth | None) -> int:
    if reply is None:
        return WHOLE_LOT
    return max(1, reply.reference.lot * WHOLE_LOT // int(10**reply.reference.base_decimals))


def consolidate(slots: Sequence[Snapshot]) -> Snapshot:
    """The venues' slots, primary first, as one. Its lot is the largest that divides all of theirs."""
    reply = next((slot.reply for slot in slots if slot.reply is not None), None)
    parts = [slot for slot in slots if not slot.stale and _same_assets(slot.reply, reply)]
    decimals = max(slot.price_decimals for slot in slots)
    if not parts:
        status = Images(status=slots[0].images.status)
        return Snapshot(slots[0].symbol, CONSOLIDATED, status, reply, slots[0].lot, stale=True, price_decimals=decimals)
    lot = math.gcd(*[part.lot for part in parts])
    quoting = [part for part in parts if part.images.status.phase not in STOPPED] or parts
    scaled = {part.venue: _rescaled(part, lot, decimals) for part in parts}
    books = [scaled[part.venue] for part in quoting]
    traded = [part for part in parts if part.images.trade.price] or parts
    first = min(traded, key=lambda part: part.first_ns)
    last = max(traded, key=lambda part: (part.last_ns, part.images.trade.stamp))
    trades = [scaled[part.venue].trade for part in traded]
    trade = replace(
        scaled[last.venue].trade,
        volume=sum([each.volume for each in trades]),
        open=scaled[first.venue].trade.open,
        high=max([each.high for each in trades]),
        low=min([each.low for each in trades]),
    )
    expected = next((each.expected for each in books if each.expected.price), books[-1].expected)
    return Snapshot(
        slots[0].symbol,
        CONSOLIDATED,
        Images(trade, expected, reduce(_merged, [each.levels for each in books]), parts[0].images.status),
        reply,
        lot,
        pending=any(part.pending for part in parts),
        sources=tuple(scaled),
        price_decimals=decimals,
        first_ns=first.first_ns,
        last_ns=last.last_ns,
        had_auction=parts[0].had_auction,
        left_out=tuple([(slot.venue, _why_left_out(slot, reply)) for slot in slots if slot not in quoting]),
    )


def _why_left_out(slot: Snapshot, reply: Depth | None) -> str:
    return "stale" if slot.stale else slot.images.status.phase if _same_assets(slot.reply, reply) else "currency"


def _same_assets(one: Depth | None, other: Depth | None) -> bool:
    """Whether the slots can be merged. Prices in two currencies cannot."""
    return one is None or other is None or one.reference.quote == other.reference.quote


def _rescaled(slot: Snapshot, lot: int, price_decimals: int) -> Images:
    images, times, finer = slot.images, slot.lot // lot, 10 ** (price_decimals - slot.price_decimals)
    if times == finer == 1:
        return images
    trade, expected, levels = images.trade, images.expected, images.levels
    bids, asks = (
        tuple((price * finer, shares * times, orders) for price, shares, orders in side)
        for side in (levels.bids, levels.asks)
    )
    prices = {name: getattr(trade, name) * finer for name in ("price", "open", "high", "low")}
    return Images(
        replace(trade, shares=trade.shares * times, volume=trade.volume * times, **prices),
        replace(
            expected, price=expected.price * finer, paired=expected.paired * times, imbalance=expected.imbalance * times
        ),
        Levels(levels.stamp, bids, asks),
        images.status,
    )


def _merged(one: Levels, other: Levels) -> Levels:
    return Levels(max(one.stamp, other.stamp), merge(one.bids, other.bids, True), merge(one.asks, other.asks, False))

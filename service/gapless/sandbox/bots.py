"""Two small traders, to give a market some life. Each runs until its task is cancelled."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

from gapless_protocol.client import Client, Order, OutcomeUnknownError, RejectedError
from gapless_protocol.client.calls import BlockingCalls
from gapless_protocol.client.orders import Instrument
from gapless_protocol.client.trading import Side
from gapless_protocol.marketdata.reader import FeedReader

SIDES: tuple[tuple[Side, int], ...] = (("buy", -1), ("sell", 1))


def _ladder(instrument: Instrument, fair: Decimal, levels: int, step: Decimal | None) -> list[tuple[Side, Decimal]]:
    least = step or instrument.price(1)
    fair = fair if step is None else round(fair / step) * step  # so that a small move leaves most quotes standing
    bid = ask = min(instrument.round_down(fair), instrument.round_up(fair), key=lambda price: abs(price - fair))
    places: list[tuple[Side, Decimal]] = []
    for _ in range(levels):
        bid, ask = instrument.round_down(bid - least), instrument.round_up(ask + least)
        places += [("buy", bid), ("sell", ask)]
    return places


def requote(
    client: Client | BlockingCalls,
    symbol: str,
    quotes: dict[tuple[Side, Decimal], Order],
    fair: Decimal,
    *,
    lots: int = 100,
    levels: int = 3,
    step: Decimal | None = None,
) -> None:
    """Submits what it takes to have `levels` quotes on each side of that price. `quotes` starts empty."""
    instrument = client.instruments[symbol]
    size, wanted = lots * instrument.lot, _ladder(instrument, fair, levels, step)
    # Cancels go first, so that a new bid never meets one of our own old offers.
    for place, order in list(quotes.items()):
        if order.done or place not in wanted:
            client.submit_cancel(quotes.pop(place))
    for side, price in wanted:
        if (side, price) not in quotes and price > 0:
            quotes[side, price] = client.submit(symbol, side, size, price, post_only=True)


async def make_market(
    client: Client,
    symbol: str,
    fair_price: Callable[[], Decimal],
    *,
    lots: int = 100,
    levels: int = 3,
    step: Decimal | None = None,
    interval_s: float = 0.1,
) -> None:
    """Keeps `levels` quotes on each side of the fair price, a `step` apart or else a tick."""
    quotes: dict[tuple[Side, Decimal], Order] = {}
    await client.cancel_all(symbol)  # what an earlier run left behind
    while True:
        requote(client, symbol, quotes, fair_price(), lots=lots, levels=levels, step=step)
        await client.sync()
        await asyncio.sleep(interval_s)


async def take(
    client: Client,
    feed: FeedReader,
    symbol: str,
    *,
    max_lots: int = 100,
    interval_s: float = 0.5,
    chance: random.Random | None = None,
) -> None:
    """Now and then trades with the best bid or offer that the feed shows."""
    chance = chance or random.Random()
    while True:
        await asyncio.sleep(chance.uniform(0, 2 * interval_s))
        await feed.until(lambda: feed.live and symbol in feed.books.symbols)
        bids, asks = feed.quotes(symbol, levels=1)
        side: Side = "buy" if chance.random() < 0.5 else "sell"
        for price, shown_lots in asks if side == "buy" else bids:
            with suppress(RejectedError, OutcomeUnknownError):  # a halt, say, or the day's end
                size = chance.randint(1, min(shown_lots, max_lots)) * client.instruments[symbol].lot
                await client.place(symbol, side, size, price, time_in_force="ioc")

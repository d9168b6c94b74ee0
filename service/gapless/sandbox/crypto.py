"""Crypto pairs that are alive: an invented past, a market maker and a taker."""

import asyncio
import contextlib
import dataclasses
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.roles.feed.addresses import reader_addresses
from gapless.rpc.client import Client as Link
from gapless.rpc.feed import FEED
from gapless.rpc.market import AddMinutes
from gapless.runtime.log import log
from gapless.sandbox import bots
from gapless.sandbox.plan import Plan
from gapless.sandbox.venue import START_TIMEOUT_S, Venue
from gapless_protocol.amounts import to_units
from gapless_protocol.client import Client
from gapless_protocol.client.errors import ClientError
from gapless_protocol.marketdata.candles import DAY_S, MINUTE_S
from gapless_protocol.marketdata.reader import FeedReader

MAKER, TAKER = "QUOTER", "LIFTER"
QUOTE = "USDT"
PAST_DAYS = 7
LEVELS = 25
LEVEL_LOTS = 20_000
TAKEN_LOTS = 2_000
STEP_S = 0.5
RETRY_S = 1.0
MINUTE_SPREAD = 0.0008  # the standard deviation of a minute's return
PULL_MINUTES = 5_000  # over which the price returns to where it began


class Pair(NamedTuple):
    base: str
    price: int
    lot: str
    level_step: str

    @property
    def symbol(self) -> str:
        return f"{self.base}-{QUOTE}"


PAIRS = Pair("BTC", 60_000, "0.00001", "5"), Pair("ETH", 3_000, "0.0001", "0.25"), Pair("SOL", 150, "0.001", "0.01")
ASSET = '[[assets]]\nname = "{}"\ndecimals = 8\n'
INSTRUMENT = f"""[[instruments]]
symbol = "{{0.symbol}}"
base = "{{0.base}}"
quote = "{QUOTE}"
lot = "{{0.lot}}"
tick = "0.01"
max_price = "2000000"
min_value = "5"
maker_fee = "0.1%"
taker_fee = "0.1%"
"""


def added_to(plan: Plan) -> Plan:
    web = {"enabled": True} | plan.settings.get("web", {})
    if not web["enabled"] or not plan.settings.get("feed", {}).get("enabled", True):
        raise Refusal("--crypto needs the web API and the feed")
    if taken := {MAKER, TAKER} & {name.upper() for name in plan.accounts}:
        raise Refusal(f"--crypto trades as {min(taken)}; give your account another name")
    assets = "".join(map(ASSET.format, (QUOTE, *(pair.base for pair in PAIRS))))
    market = f"{plan.market}\n{assets}{''.join(map(INSTRUMENT.format, PAIRS))}"
    return Plan(plan.accounts, market, {**plan.settings, "web": web})


class Walk:
    """A random walk of the price's logarithm, with a weak pull to its start."""

    def __init__(self, pair: Pair) -> None:
        self._start = pair.price
        self._away = 0.0

    def price(self) -> float:
        return self._start * math.exp(self._away)

    def step(self, minutes: float) -> float:
        self._away += random.gauss(-self._away * minutes / PULL_MINUTES, MINUTE_SPREAD * math.sqrt(minutes))
        return self.price()


@contextlib.asynccontextmanager
async def alive(venue: Venue) -> AsyncIterator[None]:
    """Enters once each book has both sides and a trade."""
    walks = {pair: Walk(pair) for pair in PAIRS}
    await _invent_past(venue, walks)
    funds = dict.fromkeys((pair.base for pair in PAIRS), "1000000000") | {QUOTE: "1000000000000"}
    for name in (MAKER, TAKER):
        await asyncio.to_thread(venue.add_account, name, funds)
    addresses = dataclasses.replace(reader_addresses(venue.home.settings), group="", requests="")
    async with FeedReader(addresses, first_seq=1) as feed:
        traders = {MAKER: partial(_quote, walks), TAKER: partial(_take, feed)}
        tasks = [asyncio.create_task(_keep_trading(venue, *trader)) for trader in traders.items()]
        try:
            await asyncio.wait_for(feed.until(lambda: all(_is_open(feed, pair) for pair in PAIRS)), START_TIMEOUT_S)
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _is_open(feed: FeedReader, pair: Pair) -> bool:
    book = feed.books.get(pair.symbol)
    return book is not None and bool(len(book.bids) and len(book.asks) and book.trading.volume)


async def _invent_past(venue: Venue, walks: dict[Pair, Walk]) -> None:
    end_s = int(time.time()) // MINUTE_S * MINUTE_S
    with contextlib.closing(Link(venue.home.secret, FEED, venue.home.settings.feed.control)) as link:
        for pair, walk in walks.items():
            path = f"/v1/instruments/{pair.symbol}"
            cent = to_units("0.01", (await asyncio.to_thread(venue.admin, "GET", path))["price_decimals"])
            minutes = []
            for start_s in range(end_s - PAST_DAYS * DAY_S, end_s, MINUTE_S):
                prices = [cent * round(100 * price) for price in (walk.price(), *map(walk.step, [1 / 3] * 3))]
                trades = random.randint(30, 90)
                lots = round(trades * TAKEN_LOTS * random.uniform(0.3, 0.7))
                bought = round(lots * random.uniform(0.3, 0.7))
                minutes.append((start_s, prices[0], max(prices), min(prices), prices[-1], lots, bought, trades))
            await link.call(AddMinutes(pair.symbol, minutes))


async def _keep_trading(venue: Venue, name: str, trade: Callable[[Client], Awaitable[None]]) -> None:
    """A test may halt the market, or restart a role."""
    while True:
        try:
            async with Client(venue.home.settings.gateway.listen, name, venue.password) as client:
                await trade(client)
        except* (ClientError, KeyError, ValueError) as errors:
            log.warning("a sandbox's trader starts again", account=name, cause=repr(errors.exceptions[0]))
        await asyncio.sleep(RETRY_S)


async def _quote(walks: dict[Pair, Walk], client: Client) -> None:
    def next_price(walk: Walk) -> Decimal:
        return Decimal(walk.step(STEP_S / MINUTE_S))

    async with asyncio.TaskGroup() as tasks:
        for pair, walk in walks.items():
            quoting = partial(bots.make_market, lots=LEVEL_LOTS, levels=LEVELS, step=Decimal(pair.level_step))
            tasks.create_task(quoting(client, pair.symbol, partial(next_price, walk), interval_s=STEP_S))


async def _take(feed: FeedReader, client: Client) -> None:
    async with asyncio.TaskGroup() as tasks:
        for pair in PAIRS:
            tasks.create_task(bots.take(client, feed, pair.symbol, max_lots=TAKEN_LOTS, interval_s=STEP_S))

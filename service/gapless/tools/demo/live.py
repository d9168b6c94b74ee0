"""The demo that keeps running: a primary exchange and an ATS with trading bots, and the view over both."""

import asyncio
import contextlib
import dataclasses
import json
import random
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

import aiohttp

from gapless.config.view import feed_setting
from gapless.roles.feed.addresses import reader_addresses
from gapless.sandbox import bots
from gapless.sandbox.plan import Plan
from gapless.sandbox.venue import Venue, running
from gapless_protocol.client import Client
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.reader import FeedReader

PRICES = {
    "AAPL": "187.40",
    "AMZN": "178.25",
    "GOOG": "141.80",
    "JPM": "198.50",
    "MSFT": "415.20",
    "NVDA": "122.60",
    "TSLA": "248.90",
    "XOM": "113.35",
}
IN_EVERY_MARKET = "AAPL", "MSFT"
STOCK = '[[assets]]\nname = {0}\ndecimals = 0\n[[instruments]]\nsymbol = {0}\nbase = {0}\nquote = "USD"\n'
TICK = Decimal("0.01")
AUCTION_S = 10
STEP_S = 0.5
GUEST = "GUEST"


async def run() -> None:
    """Runs until it is cancelled."""
    print("Starting two exchanges...", flush=True)
    async with contextlib.AsyncExitStack() as stack:
        ats = await stack.enter_async_context(running(_plan({}, {})))
        view = {"enabled": True, "ats": feed_setting(_over_tcp(ats))}
        primary = await stack.enter_async_context(
            running(_plan({GUEST: None}, {"view": view, "web": {"enabled": True}}))
        )
        for symbol, price in PRICES.items():
            controls = {"reference": price, "band": "20%", "par_value": "0.01"}
            for venue in (primary, ats):
                await asyncio.to_thread(venue.admin, "PATCH", f"/v1/instruments/{symbol}", controls)
        traders = [await _log_in(stack, venue) for venue in (primary, ats)]
        await _set_phase(primary, "opening")
        page = f"http://{primary.home.settings.view.listen}/#AAPL?{urlencode(primary.web_keys[GUEST])}"
        print(f"Watch and trade at {page}", flush=True)
        print(f"The opening auction crosses {AUCTION_S} s after you open that page.", flush=True)
        print("Ctrl-C ends the demo and removes its files.", flush=True)

        fair = {symbol: Decimal(price) for symbol, price in PRICES.items()}
        await _gather_interest(traders[0][1], fair, primary)
        await _set_phase(primary, "trading")
        await traders[0][1].cancel_all()
        print("The market is open.", flush=True)
        async with asyncio.TaskGroup() as tasks:
            for (maker, taker, feed), lots in zip(traders, (300, 100), strict=True):
                for symbol in PRICES:
                    tasks.create_task(_quote(maker, symbol, fair, lots))
                    tasks.create_task(bots.take(taker, feed, symbol, max_lots=lots, interval_s=STEP_S))
            while True:
                await asyncio.sleep(STEP_S)
                _random_walk(fair)


def _plan(guests: Mapping[str, None], settings: Mapping[str, Any]) -> Plan:
    market = "".join(STOCK.format(json.dumps(symbol)) for symbol in PRICES if symbol not in IN_EVERY_MARKET)
    return Plan({"MAKER": None, "TAKER": None, **guests}, f"\n{market}", {**settings, "stream": {"drain_ms": 4}})


def _over_tcp(venue: Venue) -> FeedAddresses:
    return dataclasses.replace(reader_addresses(venue.home.settings), group="", requests="")


async def _log_in(stack: contextlib.AsyncExitStack, venue: Venue) -> tuple[Client, Client, FeedReader]:
    address = venue.home.settings.gateway.listen
    maker = await stack.enter_async_context(Client(address, "MAKER", venue.password))
    taker = await stack.enter_async_context(Client(address, "TAKER", venue.password))
    return maker, taker, await stack.enter_async_context(FeedReader(_over_tcp(venue)))


async def _set_phase(venue: Venue, phase: str) -> None:
    for symbol in PRICES:
        await asyncio.to_thread(venue.admin, "POST", f"/v1/instruments/{symbol}/phase", {"phase": phase})


async def _gather_interest(client: Client, fair: dict[str, Decimal], venue: Venue) -> None:
    """Orders on both sides of the fair price, so that the expected price moves as they come."""
    for symbol in fair:
        fair[symbol] += TICK * random.randint(-150, 150)  # overnight news
    for step in range(round(AUCTION_S / STEP_S)):
        for symbol, price in fair.items():
            for side, sign in bots.SIDES:
                client.submit(symbol, side, 10 * random.randint(1, 20), price + sign * TICK * random.randint(-4, 8))
        await client.sync()
        if step == 0:
            await _await_viewer(venue)
        await asyncio.sleep(STEP_S)


async def _await_viewer(venue: Venue) -> None:
    """A page, or a call of the view's API, makes it select a symbol."""
    async with aiohttp.ClientSession() as session:
        while True:
            with contextlib.suppress(aiohttp.ClientError):
                async with session.get(f"http://{venue.home.settings.view.metrics}/metrics") as response:
                    if re.search(r"^gapless_view_selected_symbols\S* [1-9]", await response.text(), re.MULTILINE):
                        return
            await asyncio.sleep(STEP_S)


async def _quote(client: Client, symbol: str, fair: dict[str, Decimal], lots: int) -> None:
    await bots.make_market(client, symbol, lambda: fair[symbol], lots=lots, levels=10, interval_s=STEP_S)


def _random_walk(fair: dict[str, Decimal]) -> None:
    """A random walk with a pull to where it began, so that it stays within the price limits for ever."""
    for symbol, price in fair.items():
        pull_ticks = float(Decimal(PRICES[symbol]) - price) / 20
        fair[symbol] = price + TICK * round(random.gauss(pull_ticks, 1.2))

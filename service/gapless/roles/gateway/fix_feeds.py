"""Reads each partition's public feed for as long as FIX clients want market data."""

import asyncio
import time
from contextlib import AsyncExitStack

from gapless.config.fields import reach
from gapless.config.settings import Settings
from gapless.ports.fix.market_data import MarketData
from gapless.runtime.role import Role
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.reader import FeedReader

PUBLISH_S = 0.01
REST_PER_WORK = 4  # so that market data takes at most a fifth of the gateway's time
PATIENCE_S = 15  # with a feed that is away
LINGER_S = 60  # with no subscriber


async def keep_feeds(role: Role, market_data: MarketData, wanted: asyncio.Event) -> None:
    while True:
        await wanted.wait()
        async with AsyncExitStack() as stack:
            readers = []
            for home, feed in zip(role.home.each_partition(), market_data.feeds, strict=True):
                readers.append(await stack.enter_async_context(FeedReader(_addresses(home.settings), feed)))
                feed.books = readers[-1].books
            await _publish(market_data, readers)
            wanted.clear()


async def _publish(market_data: MarketData, readers: list[FeedReader]) -> None:
    wanted_s = time.monotonic()
    live_s = [wanted_s] * len(readers)
    while market_data.topics or time.monotonic() - wanted_s < LINGER_S:
        now_s = time.monotonic()
        wanted_s = now_s if market_data.topics else wanted_s
        for partition, (feed, reader) in enumerate(zip(market_data.feeds, readers, strict=True)):
            feed.is_live = reader.live
            if not feed.is_live and now_s - live_s[partition] <= PATIENCE_S:
                continue
            live_s[partition] = now_s
            if not feed.is_live:
                market_data.give_up(partition)
        is_more_due = market_data.publish()
        await asyncio.sleep(max((time.monotonic() - now_s) * REST_PER_WORK, 0 if is_more_due else PUBLISH_S))


def _addresses(settings: Settings) -> FeedAddresses:
    soup, glimpse = ("{}:{}".format(*reach(address)) for address in (settings.feed.soup, settings.feed.glimpse))
    return FeedAddresses(soup=soup, glimpse=glimpse)

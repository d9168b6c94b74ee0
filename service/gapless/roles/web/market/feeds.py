"""Asks each partition's feed."""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, Generic, TypeVar

from gapless.errors import Refusal
from gapless.roles.web import errors
from gapless.roles.web.venue import Listing
from gapless.rpc import market
from gapless.rpc.call import Call, Reply
from gapless.rpc.client import Client
from gapless.rpc.feed import FEED
from gapless.runtime.log import log
from gapless.runtime.role import Role

TIMEOUT_S = 8.0
POLL_S = 0.01
RETRY_S = 0.2

Watch = TypeVar("Watch")
News = TypeVar("News")


class Poller(Generic[Watch, News]):
    """Asks about all that is watched in one call, again and again. It sleeps while nothing is."""

    def __init__(self, role: Role, client: Client, call: Callable[[list[Watch]], Call[list[News | None]]]) -> None:
        self._client = client
        self._call = call
        self._waiting: dict[asyncio.Future[News], Watch] = {}
        self._wake = asyncio.Event()
        role.spawn(self._poll())

    async def next(self, watch: Watch) -> News:
        """Waits for news, also through a restart of the feed."""
        news: asyncio.Future[News] = asyncio.get_running_loop().create_future()
        self._waiting[news] = watch
        self._wake.set()
        try:
            return await news
        finally:
            del self._waiting[news]

    async def _poll(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._wake.wait()
            asked, started_s = dict(self._waiting), loop.time()
            if not asked:
                self._wake.clear()
                continue
            try:
                answers = await self._client.call(self._call(list(asked.values())), TIMEOUT_S)
            except Refusal:
                await asyncio.sleep(RETRY_S)
                continue
            for news, answer in zip(asked, answers, strict=True):
                if answer is not None and not news.done():
                    news.set_result(answer)
            await asyncio.sleep(POLL_S + min(loop.time() - started_s, RETRY_S) * len(asked) / (len(asked) + 100))


class Feeds:
    def __init__(self, role: Role) -> None:
        homes = role.home.each_partition()
        self._clients = [Client(role.home.secret, FEED, home.settings.feed.control) for home in homes]
        self.books = [Poller(role, client, market.GetChangedBooks) for client in self._clients]
        self.trades = [Poller(role, client, market.GetNewTrades) for client in self._clients]

    async def ask(self, listing: Listing, call: Call[Reply]) -> Reply:
        try:
            return await self._clients[listing.partition].call(call, TIMEOUT_S)
        except Refusal as refusal:
            # Its text may name an internal address or a path.
            log.warning("market data is unavailable", cause=str(refusal))
            raise errors.unavailable("the feed of market data is down, busy or catching up") from None

    async def ask_each(self, listings: Iterable[Listing], call: Callable[[list[str]], Call[list[News]]]) -> list[News]:
        """For a call that answers about many symbols, in their order."""
        listings, found = list(listings), dict[Listing, Any]()
        partition = attrgetter("partition")
        for _, group in itertools.groupby(sorted(listings, key=partition), partition):
            some = list(group)
            found.update(zip(some, await self.ask(some[0], call([name_of(each) for each in some])), strict=True))
        return [found[each] for each in listings]


def name_of(listing: Listing) -> str:
    """As the feed knows it."""
    return listing.instrument.spec.symbol

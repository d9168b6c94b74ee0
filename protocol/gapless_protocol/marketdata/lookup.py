"""Asks a venue for a symbol's reference data and depth."""

import asyncio
from typing import Self

from librt.strings import BytesWriter

from gapless_protocol import codes, soup
from gapless_protocol.codecs import lookup
from gapless_protocol.marketdata import depth
from gapless_protocol.marketdata.connection import FeedError, connect
from gapless_protocol.text import CODE_LENGTH, pack_name, pack_symbol

MAX_IN_FLIGHT = 1024  # the feed closes a connection that has more


class UnknownSymbolError(LookupError):
    pass


class LookupClient:
    """Any number of lookups share one connection, which is made when needed, and again after it breaks."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._last_id = 0
        self._waiting: dict[int, asyncio.Future[depth.Depth]] = {}
        self._room = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def lookup(self, symbol: str) -> depth.Depth:
        """Raises UnknownSymbolError, or FeedError if the venue cannot be reached or falls silent."""
        name = pack_name(symbol)
        if self._task is not None and self._task.done():  # it was cancelled with an earlier event loop
            self._fail("the lookup's event loop was closed")
            self._room = asyncio.Semaphore(MAX_IN_FLIGHT)
        async with self._room:
            request_id = self._last_id = (self._last_id + 1) % 2**32
            request = BytesWriter()
            if len(symbol) <= CODE_LENGTH:
                lookup.write_request(request, request_id, pack_symbol(symbol))
            else:
                lookup.write_long_request(request, request_id, name)
            self._requests.put_nowait(soup.packet(codes.UNSEQUENCED, request.getvalue()))
            answer = self._waiting[request_id] = asyncio.Future[depth.Depth]()
            self._task = self._task or asyncio.create_task(self._converse())
            try:
                found = await answer
            finally:
                del self._waiting[request_id]
        if found.locate == 0:
            raise UnknownSymbolError(f"{self.address} lists no symbol {symbol!r}")
        return found

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
        self._fail("the lookup client was closed")

    async def _converse(self) -> None:
        try:
            async with connect(self.address) as connection:

                async def send_requests() -> None:
                    while True:
                        connection.send(await self._requests.get())

                sender = asyncio.create_task(send_requests())
                try:
                    while True:
                        self._take(*await connection.receive())
                finally:
                    sender.cancel()
        except (FeedError, ValueError) as error:
            self._fail(str(error))

    def _take(self, kind: int, payload: bytes) -> None:
        if kind == codes.SEQUENCED:
            raise FeedError(f"{self.address} sends ITCH, so it is not the port for lookups")
        if kind == codes.UNSEQUENCED:
            found = depth.decode(payload)
            answer = self._waiting.get(lookup.head_id(payload, 0))
            if answer is not None and not answer.done():
                answer.set_result(found)

    def _fail(self, reason: str) -> None:
        self._task = None
        self._requests = asyncio.Queue()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(FeedError(reason))

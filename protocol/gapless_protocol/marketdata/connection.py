"""A reader's SoupBinTCP connection to one of the feed's ports. None of them asks for a password."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gapless_protocol import codes, soup
from gapless_protocol.marketdata import framing
from gapless_protocol.marketdata.addresses import split_address
from gapless_protocol.soup_client import PRUNED, SoupClient

SILENCE_S = 5.0
MAX_UNREAD = 16  # with more unread entries than this, we stop reading the socket


class FeedError(ConnectionError):
    """Its text names the address and the cause."""


class SessionGoneError(FeedError):
    pass


class Connection:
    def __init__(self, address: str) -> None:
        self.address = address
        self.session = ""
        self.next_seq = 0
        self.client = SoupClient(self, self._on_read, SILENCE_S)
        self.send = self.client.send
        self._unread: deque[tuple[int, bytes, int]] = deque()  # type, payload and count of messages
        self._news = asyncio.Event()

    async def receive(self) -> tuple[int, bytes]:
        """A packet's type and payload. Sequenced packets come many at once, as blocks, and advance `next_seq`."""
        client = self.client
        while not self._unread:
            if client.ended.is_set():
                raise FeedError(self._why_ended())
            client.pause_reading(False)
            self._news.clear()
            await self._news.wait()
        kind, payload, count = self._unread.popleft()
        self.next_seq += count
        return kind, payload

    async def keep_alive(self) -> None:
        await self.client.keep_alive()
        self._news.set()

    def on_login(self, session: str, seq: int) -> None:
        self.session, self.next_seq = session, seq
        self.on_packet(codes.LOGIN_ACCEPTED, b"")

    def on_messages(self, data: bytes, at: int) -> int:
        blocks, count, end = framing.from_packets(data, at)
        if count:
            self._unread.append((codes.SEQUENCED, blocks, count))
        return end

    def on_packet(self, kind: int, payload: bytes) -> None:
        self._unread.append((kind, payload, 0))

    def _on_read(self) -> None:
        if len(self._unread) > MAX_UNREAD:
            self.client.pause_reading(True)
        self._news.set()

    def _why_ended(self) -> str:
        client = self.client
        if client.error:
            return f"{self.address} does not speak SoupBinTCP: {client.error}"
        if client.fell_silent:
            return f"{self.address} has sent nothing for {SILENCE_S:g} s, not even a heartbeat"
        if client.debug_text:
            return f"{self.address} closed the connection: '{client.debug_text}'"
        return f"the connection to {self.address} broke: {client.cause}"


def cause(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error) or "no answer"


@asynccontextmanager
async def connect(address: str, session: str = "", seq: int = 1) -> AsyncIterator[Connection]:
    connection = Connection(address)
    heartbeats = asyncio.create_task(connection.keep_alive())
    try:
        try:
            async with asyncio.timeout(SILENCE_S):
                await connection.client.connect(*split_address(address), soup.Login("", "", session, seq))
        except OSError as error:
            raise FeedError(f"cannot connect to {address}: {cause(error)}") from None
        kind, payload = await connection.receive()
        if kind == codes.LOGIN_REJECTED and payload == bytes([codes.SESSION_UNAVAILABLE]):
            if PRUNED in connection.client.debug_text:
                raise SessionGoneError(f"{address} says: {connection.client.debug_text}")
            raise SessionGoneError(f"{address} does not have session {session}")
        if kind == codes.LOGIN_REJECTED:
            raise FeedError(f"{address} wants a password, so it is not a port of the public feed")
        if kind != codes.LOGIN_ACCEPTED:
            raise FeedError(f"{address} does not speak SoupBinTCP")
        yield connection
    finally:
        heartbeats.cancel()
        connection.client.abort()

"""A reader's SoupBinTCP connection to one of the feed's ports. None of them asks for a password."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gapless_protocol import codes, soup
from gapless_protocol.codecs import soup as soup_codec
from gapless_protocol.marketdata import framing
from gapless_protocol.marketdata.addresses import split_address

HEARTBEAT_S = 1.0
SILENCE_S = 5.0
READ_BYTES = 1 << 18


class FeedError(ConnectionError):
    """Its text names the address and the cause."""


class SessionGoneError(FeedError):
    pass


class Connection:
    def __init__(self, address: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.address = address
        self.session = ""
        self.next_seq = 0
        self._reader = reader
        self._writer = writer
        self._data = b""
        self._at = 0
        self._remark = ""

    def send(self, packet: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(packet)

    async def receive(self) -> tuple[int, bytes]:
        """A packet's type and payload. Sequenced packets come many at once, as blocks, and advance `next_seq`."""
        while True:
            blocks, count, self._at = framing.from_packets(self._data, self._at)
            if count:
                self.next_seq += count
                return codes.SEQUENCED, blocks
            start, end = self._at, soup.packet_end(self._data, self._at)
            if end == 0:
                await self._read()
                continue
            if end < start + soup_codec.HEADER_SIZE:
                raise FeedError(f"{self.address} does not speak SoupBinTCP")
            self._at = end
            kind, payload = soup_codec.header_type(self._data, start), self._data[start + soup_codec.HEADER_SIZE : end]
            if kind != codes.DEBUG:
                return kind, payload
            self._remark = f": {payload[:200].decode('latin-1')!a}"

    async def log_in(self, session: str, seq: int) -> None:
        self.send(soup.login_request("", "", session, seq))
        kind, payload = await self.receive()
        if kind == codes.LOGIN_REJECTED and payload == bytes([codes.SESSION_UNAVAILABLE]):
            raise SessionGoneError(f"{self.address} does not have session {session}")
        if kind == codes.LOGIN_REJECTED:
            raise FeedError(f"{self.address} wants a password, so it is not a port of the public feed")
        if kind != codes.LOGIN_ACCEPTED:
            raise FeedError(f"{self.address} does not speak SoupBinTCP")
        try:
            self.session, self.next_seq = soup.parse_login_accepted(payload)
        except ValueError as error:
            raise FeedError(f"{self.address}: {error}") from None

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self.send(soup.packet(codes.CLIENT_HEARTBEAT))

    async def _read(self) -> None:
        try:
            async with asyncio.timeout(SILENCE_S):
                more = await self._reader.read(READ_BYTES)
        except TimeoutError:
            raise FeedError(f"{self.address} has sent nothing for {SILENCE_S:g} s, not even a heartbeat") from None
        except OSError as error:
            raise FeedError(f"the connection to {self.address} broke: {cause(error)}") from None
        if not more:
            raise FeedError(f"{self.address} closed the connection{self._remark}")
        self._data, self._at = self._data[self._at :] + more, 0


def cause(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error) or "no answer"


@asynccontextmanager
async def connect(address: str, session: str = "", seq: int = 1) -> AsyncIterator[Connection]:
    try:
        async with asyncio.timeout(SILENCE_S):
            reader, writer = await asyncio.open_connection(*split_address(address), limit=READ_BYTES)
    except OSError as error:
        raise FeedError(f"cannot connect to {address}: {cause(error)}") from None
    connection = Connection(address, reader, writer)
    heartbeats = asyncio.create_task(connection.keep_alive())
    try:
        await connection.log_in(session, seq)
        yield connection
    finally:
        heartbeats.cancel()
        writer.close()

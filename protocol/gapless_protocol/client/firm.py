"""Follows a firm's accounts with its read-only key."""

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncGenerator
from typing import NamedTuple

from gapless_protocol import codes, soup
from gapless_protocol.client.errors import ClientError, LoginError
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from gapless_protocol.marketdata.addresses import split_address
from gapless_protocol.soup_client import SoupClient
from gapless_protocol.text import unpack_symbol

MAX_UNREAD = 10_000  # above this, the socket is not read


class Copy(NamedTuple):
    """To go on after it, give `follow_firm` its `session`, and its `sequence` plus 1."""

    session: str
    sequence: int
    account: str
    kind: str  # the letter of `message`, such as A for Accepted or E for Executed
    order_id: int  # for life; 0 if it was rejected
    symbol: str  # its code
    side: str
    lots: int
    price: int  # in the instrument's steps
    message: bytes  # the OUCH message of the account's own session


async def follow_firm(
    address: str,
    key: str,
    secret: str,
    *,
    session: str = "",
    sequence: int = 1,
    tls: ssl.SSLContext | None = None,
    timeout_s: float = 15.0,
) -> AsyncGenerator[Copy, None]:
    """One partition's copies, until the day ends. Raises ClientError if the connection is refused or lost."""
    reader, has_read = _Reader(), asyncio.Event()
    link = SoupClient(reader, has_read.set, timeout_s)
    try:
        async with asyncio.timeout(timeout_s):
            await link.connect(*split_address(address), soup.Login(key, secret, session, sequence), tls)
    except OSError as error:
        raise ClientError(f"cannot reach {address}: {str(error) or 'no answer in time'}") from None
    alive = asyncio.create_task(link.keep_alive())
    alive.add_done_callback(lambda _: has_read.set())
    try:
        while reader.unread or not (reader.is_over or alive.done()):
            link.pause_reading(len(reader.unread) > MAX_UNREAD)
            if reader.unread:
                yield reader.unread.popleft()
            else:
                has_read.clear()
                await has_read.wait()
    finally:
        link.abort()
        alive.cancel()
    if not reader.is_over:
        failure = LoginError if reader.is_denied else ClientError
        raise failure(f"{address}: {link.error or link.debug_text or link.cause}")


class _Reader:
    def __init__(self) -> None:
        self.unread: deque[Copy] = deque()
        self.is_over = self.is_denied = False
        self._session, self._sequence = "", 0

    def on_login(self, session: str, seq: int) -> None:
        self._session, self._sequence = session, seq

    def on_messages(self, data: bytes, at: int) -> int:
        while (end := soup.packet_end(data, at)) and framing.header_type(data, at) == codes.SEQUENCED:
            if (payload := data[at + framing.HEADER_SIZE : end])[0] == ouch.COPY:
                self.unread.append(self._decoded(payload))
            self._sequence += 1
            at = end
        return at

    def on_packet(self, kind: int, payload: bytes) -> None:
        self.is_over |= kind == codes.END_OF_SESSION
        self.is_denied |= kind == codes.LOGIN_REJECTED and payload[0] == codes.NOT_AUTHORIZED

    def _decoded(self, payload: bytes) -> Copy:
        side = ouch.copy_side(payload, 0)
        return Copy(
            self._session,
            self._sequence,
            ouch.copy_account(payload, 0).decode().rstrip(),
            chr(payload[ouch.COPY_SIZE]),
            ouch.copy_lifelong_id(payload, 0),
            unpack_symbol(ouch.copy_symbol(payload, 0)),
            "buy" if side == codes.BUY else "sell" if side else "",
            ouch.copy_quantity(payload, 0),
            ouch.copy_price(payload, 0),
            payload[ouch.COPY_SIZE :],
        )

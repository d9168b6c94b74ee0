"""Makes calls to another role."""

import asyncio
import itertools
from types import NoneType
from typing import Any, cast

import msgspec

from gapless.errors import Refusal
from gapless.rpc import blobs
from gapless.rpc.call import BadReplyError, Call, Reply, UnreachableError, WithBlob, json_line, split_frame
from gapless.rpc.link import Link, connect

DEFAULT_TIMEOUT_S = 30.0
CONNECT_TIMEOUT_S = 2.0
TURN_BYTES = 1 << 20  # the loop would read 8 MB at once, and fresh memory can cost 2 ms a megabyte


class _ClientLink(Link):
    def __init__(self, secret: bytes, purpose: str) -> None:
        super().__init__(secret, purpose, is_server=False)
        self.settled = asyncio.Event()
        self.calls: dict[int, asyncio.Future[tuple[Any, list[bytes]]]] = {}
        self._read_bytes = 0  # since the last pause

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._read_bytes += len(data)
        if self._read_bytes >= TURN_BYTES and not self.transport.is_closing():
            self._read_bytes = 0
            self.transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._read_on)

    def _read_on(self) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def on_open(self) -> None:
        self.settled.set()

    def on_frame(self, frame: bytes) -> None:
        self.on_long_frame([frame])

    def on_long_frame(self, parts: list[bytes]) -> None:
        count = next((at for at, part in enumerate(parts, 1) if b"\n" in part), len(parts))
        head, start = split_frame(b"".join(parts[:count]))
        call = self.calls.get(head["id"])
        if call is None or call.done():
            return
        if "error" in head:
            call.set_exception(Refusal(head["error"]))
        else:
            call.set_result((head["result"], [start, *parts[count:]]))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.settled.set()
        for call in self.calls.values():
            if not call.done():
                call.set_exception(ConnectionError(self.closed.result()))


class Client:
    """Connects when it is first called, and again after a failure."""

    def __init__(self, secret: bytes, purpose: str, address: str) -> None:
        self.address = address
        self._secret = secret
        self._purpose = purpose
        self._link: _ClientLink | None = None
        self._connecting = asyncio.Lock()
        self._ids = itertools.count(1)

    async def call(self, call: Call[Reply], timeout_s: float = DEFAULT_TIMEOUT_S) -> Reply:
        """Raises the Refusal that the other role raised, or UnreachableError."""
        result, parts = await self._exchange(call, timeout_s)
        if call.reply_type() is NoneType:
            return cast(Reply, None)
        try:
            reply = msgspec.convert({} if result is None else result, call.reply_type())
        except msgspec.ValidationError as error:
            raise BadReplyError(f"{call.method}: {error}") from None
        if isinstance(reply, WithBlob):
            reply.blob = await blobs.joined(parts)
        return cast(Reply, reply)

    async def _exchange(self, call: Call[Any], timeout_s: float) -> tuple[Any, list[bytes]]:
        call_id = next(self._ids)
        link = None
        try:
            async with asyncio.timeout(timeout_s):
                link = await self._connected()
                answer: asyncio.Future[tuple[Any, list[bytes]]] = asyncio.get_running_loop().create_future()
                link.calls[call_id] = answer
                link.send(json_line(id=call_id, method=call.method, params=call))
                return await answer
        except OSError as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else error.strerror or error
            # A peer that vanished without a word leaves a dead connection behind.
            if isinstance(error, TimeoutError) and link is not None and len(link.calls) == 1:
                link.transport.abort()
            raise UnreachableError(f"cannot reach the {self._purpose} at {self.address}: {cause}") from None
        finally:
            if link is not None:
                link.calls.pop(call_id, None)

    def move(self, address: str) -> None:
        """Calls that are under way fail."""
        self.address = address
        if self._link is not None:
            self._link.transport.abort()

    def close(self) -> None:
        if self._link is not None:
            self._link.close("closed")

    async def _connected(self) -> _ClientLink:
        async with self._connecting:
            if self._link is None or self._link.transport.is_closing():
                self._link = await connect(
                    self._secret, self.address, lambda: _ClientLink(self._secret, self._purpose), CONNECT_TIMEOUT_S
                )
            await self._link.settled.wait()
            if not self._link.is_open:
                raise ConnectionError(self._link.closed.result())
            return self._link

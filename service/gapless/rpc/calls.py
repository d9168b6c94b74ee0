"""Calls over a link. A frame is a line of JSON, then any bytes."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from gapless.config.fields import reach
from gapless.errors import Refusal
from gapless.rpc.call import UnreachableError as UnreachableError
from gapless.rpc.link import Link
from gapless.runtime.log import log
from gapless.runtime.role import Role

DEFAULT_TIMEOUT_S = 30.0
CONNECT_TIMEOUT_S = 2.0


class Reply(NamedTuple):
    result: Any = None
    blob: bytes = b""


Handler = Callable[..., Awaitable[Reply]]


def _line(head: dict[str, Any]) -> bytes:
    return msgspec.json.encode(head) + b"\n"


def _unframe(frame: bytes) -> tuple[dict[str, Any], bytes]:
    head, _, blob = frame.partition(b"\n")
    return msgspec.json.decode(head), blob


class ServerLink(Link):
    """A handler takes the call's parameters by name. A Refusal that it raises is raised in the caller."""

    def __init__(self, secret: bytes, purpose: str, handlers: Mapping[str, Handler]) -> None:
        super().__init__(secret, purpose, is_server=True)
        self._handlers = handlers
        self._calls: set[asyncio.Task[None]] = set()

    def on_frame(self, frame: bytes) -> None:
        task = asyncio.create_task(self._answer(frame))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def _answer(self, frame: bytes) -> None:
        call: dict[str, Any] = {}
        try:
            call = _unframe(frame)[0]
            reply = await self._handlers[call["method"]](**call["params"])
            self.send(_line({"id": call["id"], "result": reply.result}), reply.blob)
        except Refusal as refusal:
            self.send(_line({"id": call["id"], "error": str(refusal)}))
        except Exception as error:
            log.error("call failed", link=self._purpose, cause=repr(error))
            self.close("a call failed")


async def serve(role: Role, address: str, purpose: str, handlers: Mapping[str, Handler]) -> None:
    secret = role.home.secret
    await role.listen(address, lambda: ServerLink(secret, purpose, handlers))


class _ClientLink(Link):
    def __init__(self, secret: bytes, purpose: str) -> None:
        super().__init__(secret, purpose, is_server=False)
        self.settled = asyncio.Event()
        self.calls: dict[int, asyncio.Future[Reply]] = {}

    def on_open(self) -> None:
        self.settled.set()

    def on_frame(self, frame: bytes) -> None:
        head, blob = _unframe(frame)
        call = self.calls.get(head["id"])
        if call is None or call.done():
            return
        if "error" in head:
            call.set_exception(Refusal(head["error"]))
        else:
            call.set_result(Reply(head["result"], blob))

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

    async def call(self, method: str, timeout_s: float = DEFAULT_TIMEOUT_S, **params: Any) -> Reply:
        call_id = next(self._ids)
        link = None
        try:
            async with asyncio.timeout(timeout_s):
                link = await self._connected()
                answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
                link.calls[call_id] = answer
                link.send(_line({"id": call_id, "method": method, "params": params}))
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
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    _, self._link = await asyncio.get_running_loop().create_connection(
                        lambda: _ClientLink(self._secret, self._purpose), *reach(self.address)
                    )
            await self._link.settled.wait()
            if not self._link.is_open:
                raise ConnectionError(self._link.closed.result())
            return self._link

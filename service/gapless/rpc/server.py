"""Answers other roles' calls."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from gapless.errors import Refusal
from gapless.rpc.call import Call, WithBlob, json_line, split_frame
from gapless.rpc.link import Link
from gapless.runtime.log import log
from gapless.runtime.role import Role

Handlers = Mapping[type[Call[Any]], Callable[[Any], object]]
# A link whose first frame is a key here carries no calls. The value takes the link, and gives what takes its frames.
Upgrades = Mapping[bytes, Callable[[Link], Callable[[bytes], None]]]


async def serve(role: Role, address: str, purpose: str, handlers: Handlers, upgrades: Upgrades | None = None) -> None:
    """A handler, plain or async, takes its call and returns the reply. A Refusal is raised again in the caller."""
    secret = role.home.secret
    await role.listen_for_roles(address, lambda: _ServerLink(secret, purpose, handlers, upgrades or {}))


class _ServerLink(Link):
    def __init__(self, secret: bytes, purpose: str, handlers: Handlers, upgrades: Upgrades) -> None:
        super().__init__(secret, purpose, is_server=True)
        self._handlers = handlers
        self._upgrades = upgrades
        self._take: Callable[[bytes], None] = self._take_first
        self._tasks: set[asyncio.Task[None]] = set()

    def on_frame(self, frame: bytes) -> None:
        self._take(frame)

    def _take_first(self, frame: bytes) -> None:
        if frame in self._upgrades:
            self._take = self._upgrades[frame](self)
        else:
            self._take = self._take_call
            self._take_call(frame)

    def _take_call(self, frame: bytes) -> None:
        task = asyncio.create_task(self._answer(frame))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, frame: bytes) -> None:
        try:
            head = split_frame(frame)[0]
            try:
                result, blob = await self._handle(head["method"], head["params"]), b""
            except Refusal as refusal:
                self.send(json_line(id=head["id"], error=str(refusal)))
                return
            if isinstance(result, WithBlob):
                result = msgspec.structs.asdict(result)
                blob = result.pop("blob")
            self.send(json_line(id=head["id"], result=result), blob)
        except Exception as error:
            log.error("call failed", link=self._purpose, cause=repr(error))
            self.close("a call failed")

    async def _handle(self, method: str, params: object) -> object:
        call_type = next((known for known in self._handlers if known.method == method), None)
        if call_type is None:
            raise Refusal(f"the {self._purpose} does not take the call {method!r}")
        try:
            call = msgspec.convert(params, call_type)
        except msgspec.ValidationError as error:
            raise Refusal(f"{method}: {error}") from None
        reply = self._handlers[call_type](call)
        return await reply if inspect.isawaitable(reply) else reply

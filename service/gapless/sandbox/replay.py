"""Plays a recording into the sandbox as one account's orders, so that a user's orders meet real flow."""

import asyncio
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gapless.errors import Refusal
from gapless.recordings import steps as recordings
from gapless.recordings.steps import Action, Step
from gapless.sandbox.venue import Venue
from gapless_protocol import codes
from gapless_protocol.amounts import to_text
from gapless_protocol.client import Client, ClientError, Event, Order
from gapless_protocol.client.trading import Side

ACCOUNT = "REPLAY"
STEPS_PER_TURN = 256
MAX_AHEAD = 4_096  # unanswered requests; a user's order waits behind no more than these
OPPOSITE: dict[Side, Side] = {"buy": "sell", "sell": "buy"}


class _Resting:
    """An order as the recording has it. The real one differs once a user has traded with it."""

    __slots__ = ("left", "order", "price", "size")

    def __init__(self, order: Order, price: str, size: int) -> None:
        self.order = order
        self.price = price
        self.size = self.left = size


class Replayer:
    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self._funded = False
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._state = "idle"
        self._error = ""
        self._steps = self._played = 0
        self._skipped: Counter[str] = Counter()
        self._resting: dict[int, _Resting] = {}

    def status(self) -> dict[str, Any]:
        progress = {"events": self._steps, "played": self._played, "skipped": dict(self._skipped)}
        return {"state": self._state, **progress, "error": self._error}

    async def start(self, path: Path, speed: float, symbol: str) -> None:
        if not (math.isfinite(speed) and speed >= 0):
            raise Refusal(f"the speed is {speed}; allowed: a factor above 0, or 0 for as fast as it goes")
        async with self._starting:
            if self._state == "playing":
                raise Refusal("a replay is playing; stop it first")
            abandoned = threading.Event()
            try:
                client = await self._connected()
                listed = list(await client.read_instruments())
                steps = await asyncio.to_thread(recordings.check, path, symbol, listed, abandoned)
                await client.cancel_all()  # what an earlier replay left
            except (ClientError, OSError) as error:
                raise Refusal(f"cannot replay {path}: {error}") from None
            finally:
                abandoned.set()
            self._state, self._error, self._steps, self._played = "playing", "", steps, 0
            self._skipped.clear()
            self._resting.clear()
            self._task = asyncio.create_task(self._run(client, recordings.read(path, symbol, listed), speed))

    async def wait(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])

    async def stop(self) -> None:
        if self._task is not None and self._client is not None and self._task.cancel():
            await self.wait()
            self._state = "stopped"
            with suppress(ClientError):
                await self._client.sync()

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
        if self._client is not None:
            await self._client.close()

    async def _connected(self) -> Client:
        venue = self._venue
        if not self._funded:
            await asyncio.to_thread(venue.add_account, ACCOUNT, venue.default_funds(times=100))
            self._funded = True
        if self._client is None or not self._client.connected:
            await self.close()
            address = venue.home.settings.gateway.listen
            self._client = Client(
                address, ACCOUNT, venue.password, on_event=self._on_event, history=False, max_pending=MAX_AHEAD
            )
            await self._client.connect()
        return self._client

    def _on_event(self, event: Event) -> None:
        if event.kind == "rejected":
            self._skipped[event.reason] += 1

    async def _run(self, client: Client, steps: Iterator[Step | None], speed: float) -> None:
        try:
            await self._play(client, steps, speed)
            await client.sync()
            self._state = "finished"
        except Exception as error:  # told by `status`
            self._state, self._error = "failed", str(error)

    async def _play(self, client: Client, steps: Iterator[Step | None], speed: float) -> None:
        origin_s: float | None = None  # when the recording's midnight was, at this speed
        for step in steps:
            if step is None or self._played % STEPS_PER_TURN == 0:
                await asyncio.sleep(0)
                await client.room(2 * STEPS_PER_TURN)
            if step is None:
                continue
            if speed:
                offset_s = step.time_ns / 1e9 / speed
                origin_s = time.monotonic() - offset_s if origin_s is None else origin_s
                if (early_s := origin_s + offset_s - time.monotonic()) > 0:
                    await asyncio.sleep(early_s)
            try:
                self._take(client, step)
            except ValueError:
                self._skipped["out_of_range"] += 1
            self._played += 1

    def _take(self, client: Client, step: Step) -> None:
        if step.action is Action.ADD:
            self._add(client, step.ref, step.symbol, "buy" if step.buys else "sell", step)
        elif step.action in (Action.HIDDEN_TRADE, Action.CROSS, Action.HALT):
            self._skipped[step.action.value] += 1
        elif (resting := self._resting.get(step.ref)) is None:
            self._skipped["unknown_order"] += 1
        else:
            self._change(client, resting, step)

    def _add(self, client: Client, ref: int, symbol: str, side: Side, step: Step) -> None:
        price = to_text(step.price, codes.PRICE_DECIMALS)
        order = client.submit(symbol, side, client.instruments[symbol].quantity(step.shares), price)
        self._resting[ref] = _Resting(order, price, step.shares)

    def _change(self, client: Client, resting: _Resting, step: Step) -> None:
        order = resting.order
        side: Side = "buy" if order.side == "buy" else "sell"
        quantity = order.instrument.quantity
        resting.left -= step.shares if step.action in (Action.FILL, Action.REDUCE) else resting.left
        if step.action is Action.FILL:
            # The file has only the resting side. Whoever is first in the queue gets this, be it the user.
            client.submit(order.symbol, OPPOSITE[side], quantity(step.shares), resting.price, time_in_force="ioc")
        if resting.left <= 0:
            del self._resting[step.ref]
            client.submit_cancel(order)
        elif step.action is Action.REDUCE:
            resting.size -= step.shares
            client.submit_cancel(order, keep=quantity(resting.size))
        if step.action is Action.REPLACE:
            self._add(client, step.new_ref, order.symbol, side, step)

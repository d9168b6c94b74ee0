"""Plays a recording into the sandbox as one account's orders, so that a user's orders meet real flow."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gapless.errors import Refusal
from gapless.recordings import steps as recordings
from gapless.recordings.replay import RecordedOrder, Replay, Request, Verb
from gapless.recordings.steps import Step
from gapless.sandbox.venue import Venue
from gapless_protocol import codes
from gapless_protocol.amounts import to_text
from gapless_protocol.client import Client, ClientError, Event, Order

ACCOUNT = "REPLAY"
STEPS_PER_TURN = 256
MAX_AHEAD = 4_096  # unanswered requests; a user's order waits behind no more than these


def check(path: Path, symbol: str, listed: list[str], abandoned: threading.Event) -> int:
    """Rehearses the whole file, so that a bad one is refused before it plays. Returns its number of steps."""
    if symbol and symbol not in listed:
        raise Refusal(f"{symbol!r} is not listed; start the sandbox with --symbol for it")
    if not path.is_file():
        raise Refusal(f"{path} is not a file")
    count, rehearsal = 0, Replay()
    for step in recordings.read(path, symbol, listed):
        if step is not None:
            count += 1
            list(rehearsal.play(step))
        if abandoned.is_set():
            break
    if count == 0:
        raise Refusal(f"{path} has no order in {symbol or 'a listed symbol'}; list its symbols with --symbol")
    return count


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
        self._replay = Replay()
        self._orders: dict[RecordedOrder, Order] = {}

    def status(self) -> dict[str, Any]:
        progress = {"events": self._steps, "played": self._played, "skipped": dict(self._replay.skipped)}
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
                steps = await asyncio.to_thread(check, path, symbol, listed, abandoned)
                await client.cancel_all()  # what an earlier replay left
            except (ClientError, OSError) as error:
                raise Refusal(f"cannot replay {path}: {error}") from None
            finally:
                abandoned.set()
            self._state, self._error, self._steps, self._played = "playing", "", steps, 0
            self._replay, self._orders = Replay(), {}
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
            self._replay.skipped[event.reason] += 1

    async def _run(self, client: Client, steps: Iterator[Step | None], speed: float) -> None:
        try:
            await self._play(client, steps, speed)
            await client.sync()
            self._state = "finished"
        except Exception as error:  # `status` reports it
            self._state, self._error = "failed", str(error)

    async def _play(self, client: Client, steps: Iterator[Step | None], speed: float) -> None:
        origin_s: float | None = None  # when the recording's midnight was, at this speed
        for step in steps:
            if step is None or self._played % STEPS_PER_TURN == 0:
                await asyncio.sleep(0)
            if step is None:
                continue
            if speed:
                offset_s = step.time_ns / 1e9 / speed
                origin_s = time.monotonic() - offset_s if origin_s is None else origin_s
                if (early_s := origin_s + offset_s - time.monotonic()) > 0:
                    await asyncio.sleep(early_s)
            for request in self._replay.play(step):
                try:
                    await self._send(client, request)
                except ValueError:
                    self._replay.skipped["out_of_range"] += 1
            self._played += 1

    async def _send(self, client: Client, request: Request) -> None:
        verb, recorded, shares = request
        if verb is Verb.ENTER:
            self._orders[recorded] = await _submit(client, recorded, shares, recorded.buys)
        elif (order := self._orders.get(recorded)) is None:
            return
        elif verb is Verb.TAKE:
            if order.status != "rejected":
                await _submit(client, recorded, shares, not recorded.buys, time_in_force="ioc")
                # Whoever is first in the queue gets the fill, perhaps a user. The next request must know who did.
                await client.sync()
        elif shares == 0:
            client.submit_cancel(self._orders.pop(recorded))
        elif order.remaining > (wanted := order.instrument.quantity(shares)):
            await client.room()
            client.submit_cancel(order, keep=order.filled + wanted)


async def _submit(client: Client, recorded: RecordedOrder, shares: int, buys: bool, **options: Any) -> Order:
    await client.room()
    quantity = client.instruments[recorded.symbol].quantity(shares)
    price = to_text(recorded.price, codes.PRICE_DECIMALS)
    return client.submit(recorded.symbol, "buy" if buys else "sell", quantity, price, **options)

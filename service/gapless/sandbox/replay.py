"""Plays a recording into the sandbox as one account's orders, so that a user's orders meet real flow."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gapless.errors import Refusal
from gapless.recordings import reading
from gapless.recordings.requests import Request, Requests, Verb
from gapless.recordings.steps import ADD, Listing
from gapless.sandbox.venue import Venue
from gapless_protocol import codes
from gapless_protocol.client import Client, ClientError, Event, Instrument, Order

ACCOUNT = "REPLAY"
STEPS_PER_TURN = 256
MAX_AHEAD = 4_096  # unanswered requests; a user's order waits behind no more than these


def check(path: Path, symbol: str, listed: dict[str, Listing], abandoned: threading.Event) -> int:
    """Rehearses the whole file, so that a bad one is refused before it plays. Returns its number of steps."""
    reading.require(path, symbol, listed)
    count, rehearsal = 0, Requests()
    for run in reading.read(path, symbol, listed):
        count += len(run)
        for step in run:
            rehearsal.of(step)
        if abandoned.is_set():
            break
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
        self._requests = Requests()
        self._instruments: list[Instrument] = []
        self._orders: dict[int, Order] = {}

    def status(self) -> dict[str, Any]:
        skipped = {"skipped": dict(self._requests.skipped), "skipped_volume": self._requests.skipped_volume}
        return {"state": self._state, "events": self._steps, "played": self._played, **skipped, "error": self._error}

    async def start(self, path: Path, speed: float, symbol: str) -> None:
        if not (math.isfinite(speed) and speed >= 0):
            raise Refusal(f"the speed is {speed}; allowed: a factor above 0, or 0 for as fast as it goes")
        async with self._starting:
            if self._state == "playing":
                raise Refusal("a replay is playing; stop it first")
            abandoned = threading.Event()
            try:
                client = await self._connected()
                self._instruments = list((await client.read_instruments()).values())
                listed = {
                    each.symbol: Listing(number, each.symbol, each.price_decimals)
                    for number, each in enumerate(self._instruments)
                }
                steps = await asyncio.to_thread(check, path, symbol, listed, abandoned)
                await client.cancel_all()  # what an earlier replay left
            except (ClientError, OSError) as error:
                raise Refusal(f"cannot replay {path}: {error}") from None
            finally:
                abandoned.set()
            self._state, self._error, self._steps, self._played = "playing", "", steps, 0
            self._requests, self._orders = Requests(), {}
            self._task = asyncio.create_task(self._run(client, reading.read(path, symbol, listed), speed))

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
            is_trade = event.order.handling.time_in_force == codes.IMMEDIATE
            self._requests.skip(event.reason, event.order.lots if is_trade else 0)

    async def _run(self, client: Client, runs: reading.Runs, speed: float) -> None:
        try:
            await self._play(client, runs, speed)
            await client.sync()
            self._state = "finished"
        except Exception as error:  # `status` reports it
            self._state, self._error = "failed", str(error)

    async def _play(self, client: Client, runs: reading.Runs, speed: float) -> None:
        origin_s: float | None = None  # when the recording's midnight was, at this speed
        for run in runs:
            await asyncio.sleep(0)
            for step in run:
                if self._played % STEPS_PER_TURN == 0:
                    await asyncio.sleep(0)
                if speed and (origin_s is not None or step.action == ADD):
                    offset_s = int(step.time_ns) / 1e9 / speed
                    origin_s = time.monotonic() - offset_s if origin_s is None else origin_s
                    if (early_s := origin_s + offset_s - time.monotonic()) > 0:
                        await asyncio.sleep(early_s)
                for request in self._requests.of(step):
                    try:
                        await self._send(client, request)
                    except ValueError:
                        self._requests.skip("out_of_range", request.shares * (request.verb is not Verb.ENTER))
                self._played += 1

    async def _send(self, client: Client, request: Request) -> None:
        verb, order = request.verb, self._orders.get(request.order)
        if verb is Verb.ENTER:
            self._orders[request.order] = await self._submit(client, request, request.buys)
        elif verb is Verb.PRINT:
            await self._print(client, request)
        elif verb is Verb.TAKE:
            if order is None or order.status == "rejected":
                self._requests.skip("unknown_order", request.shares)
            else:
                await self._submit(client, request, not request.buys, time_in_force="ioc")
                # Whoever is first in the queue gets the fill, perhaps a user. The next request must know who did.
                await client.sync()
        elif order is None:
            return
        elif request.shares == 0:
            client.submit_cancel(self._orders.pop(request.order))
        elif order.remaining > (wanted := order.instrument.quantity(request.shares)):
            await client.room()
            client.submit_cancel(order, keep=order.filled + wanted)

    async def _print(self, client: Client, request: Request) -> None:
        if not self._instruments[request.listing].ticks.allows(request.price):
            self._requests.skip("hidden_trade", request.shares)
            return
        hidden = await self._submit(client, request, request.buys, hidden=True)
        await self._submit(client, request, not request.buys, time_in_force="ioc")
        client.submit_cancel(hidden)  # what a user's order got in its place

    async def _submit(self, client: Client, request: Request, buys: bool, **options: Any) -> Order:
        await client.room()
        instrument = self._instruments[request.listing]
        terms = instrument.quantity(request.shares), instrument.price(request.price)
        return client.submit(instrument.symbol, "buy" if buys else "sell", *terms, **options)

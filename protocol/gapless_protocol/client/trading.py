"""The client's public calls."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, Unpack

from gapless_protocol import codes
from gapless_protocol.appendage import element
from gapless_protocol.client import orders
from gapless_protocol.client.connection import Connection
from gapless_protocol.client.errors import BacklogError, RejectedError
from gapless_protocol.client.line import Line
from gapless_protocol.client.options import Options, group_element
from gapless_protocol.client.orders import PLAIN, Amount, Balance, Handling, Instrument, Order, Request
from gapless_protocol.client.session import side_code
from gapless_protocol.client.tracker import NOT_SENT, TOO_LATE
from gapless_protocol.text import BLANK_SYMBOL

Side = Literal["buy", "sell"]


class Client(Connection):
    """One account's orders. The coroutines wait for the answer; the `submit` methods only queue the request.

    A request that has been made stands, even if the task that waits for it is cancelled. Use it from one thread.
    """

    @property
    def instruments(self) -> Mapping[str, Instrument]:
        """By symbol. The gateway sends changes as they happen."""
        return self._directory

    @property
    def open_orders(self) -> list[Order]:
        """The open orders that the exchange has accepted."""
        trackers = [line.session.tracker for line in self._lines]
        return [order for each in trackers for order in (*each.left_over.values(), *each.orders.values())]

    def set_venue_time(self, now: datetime) -> None:
        """For a sandbox whose clock was moved. OUCH tells no dates, so events and expiries need to know."""
        if (offset := now.utcoffset()) is None:
            raise ValueError(f"{now} has no time zone; give it in the venue's")
        for line in self._lines:
            line.session.tracker.clock.move(round(now.timestamp() * 1e9), round(offset.total_seconds() * 1e9))

    async def buy(
        self, symbol: str, quantity: Amount, price: Amount | None, client_id: str = "", **options: Unpack[Options]
    ) -> Order:
        return await self.place(symbol, "buy", quantity, price, client_id, **options)

    async def sell(
        self, symbol: str, quantity: Amount, price: Amount | None, client_id: str = "", **options: Unpack[Options]
    ) -> Order:
        return await self.place(symbol, "sell", quantity, price, client_id, **options)

    async def place(
        self,
        symbol: str,
        side: Side,
        quantity: Amount,
        price: Amount | None,
        client_id: str = "",
        **options: Unpack[Options],
    ) -> Order:
        """A price of None makes a market order. Returns once it is accepted or, if it cannot rest, done."""
        began_s = time.monotonic()
        await self.room(1, symbol)
        self._require_fresh(began_s)
        request = self._enter(symbol, side, quantity, price, client_id, options)
        await self._outcome(request)
        order = request.order
        assert order is not None
        return order if order.may_wait() else await self.until_done(order)

    async def place_for_amount(
        self, symbol: str, side: Side, money: Amount, client_id: str = "", **options: Unpack[Options]
    ) -> Order:
        """A market order that spends at most this much of the quote asset with its fee, or sells at most that."""
        await self._lines_of(symbol)
        instrument = self._instrument(symbol)
        options["amount"] = money
        return await self.place(symbol, side, instrument.quantity(instrument.max_lots), None, client_id, **options)

    async def replace(
        self, order: Order, quantity: Amount | None = None, price: Amount | None = None, **options: Unpack[Options]
    ) -> None:
        """The quantity includes what has been filled. What is not given stays; options, if given, replace all."""
        began_s, line, instrument = time.monotonic(), self._line(order.instrument), order.instrument
        if price is not None and not instrument.ticks.allows(instrument.price_units(price)):
            await self._ask([line], orders.DIRECTORY)  # the tick may have become finer
            if not instrument.ticks.allows(instrument.price_units(price)):
                raise ValueError(f"the price {price} is not a multiple of the tick, {instrument.tick_at(price):f}")
        await self._room(line)
        self._require_fresh(began_s)
        request = self._replace(order, quantity, price, options)
        if request is None:
            raise RejectedError(TOO_LATE)
        await self._outcome(request)

    async def cancel(self, order: Order, keep: Amount | None = None) -> None:
        """Returns once it is done, whether by this or by a fill. `keep` is a smaller size, fills included."""
        if keep is not None:
            await self._room(self._line(order.instrument))
        if (request := self._cancel(order, keep)) is not None:
            await self._outcome(request)

    async def cancel_by_id(self, lifelong_id: int) -> None:
        """Any order of the account, whichever key entered it. One that is not open is `unknown_order`."""
        line = self._partitions.get(lifelong_id // codes.PARTITION_IDS) if lifelong_id > 0 else None
        if line is None:
            raise self._failure or RejectedError("unknown_order")
        await self._ask([line], orders.CANCEL_BY_ID, lifelong_id)
        await self._ask([line], orders.BALANCES)  # if the order is ours, its Canceled comes after that answer

    async def account_orders(self) -> list[Order]:
        """The open orders of all the account's keys, oldest first. These are copies, which do not change."""
        await self._ask(self._lines, orders.ACCOUNT_ORDERS)
        found = [order for line in self._lines for order in line.session.account_orders]
        return sorted(found, key=lambda order: order.lifelong_id)

    @property
    def last_refs(self) -> dict[int, int]:
        """By partition, the highest UserRefNum that this login has used today."""
        return {number: int(line.requests.confirmed_ref) for number, line in self._partitions.items()}

    async def cancel_all(self, symbol: str | None = None, side: Side | None = None, group: int = 0) -> None:
        lines = await self._lines_of(symbol)
        word = BLANK_SYMBOL if symbol is None else self._instrument(symbol).word
        wanted = group_element(group) + (b"" if side is None else element(codes.TAG_SIDE, bytes([side_code(side)])))
        await self._ask(lines, orders.MASS_CANCEL, word, Handling(0, 0, 0, 0, wanted))
        await self._ask(lines, orders.BALANCES)  # the Canceled messages come after the Mass Cancel's answer

    async def set_entry(self, enabled: bool) -> None:
        """The account's own switch: while it is off, new orders are rejected."""
        await self._ask(self._lines, orders.ENABLE if enabled else orders.DISABLE)

    async def balances(self) -> dict[str, Balance]:
        """By asset, after every earlier request. Assets of which the account has nothing are left out."""
        # Each partition answers with the total, but waits only for its own requests. So ask the others first.
        await self._ask(self._lines[1:], orders.BALANCES)
        await self._ask([self._first], orders.BALANCES)
        return dict(self._first.session.balances)

    async def read_instruments(self) -> Mapping[str, Instrument]:
        await self._ask(self._lines, orders.DIRECTORY)
        return self.instruments

    async def sync(self) -> None:
        """Returns once every earlier request is answered, and all that had happened by then is known."""
        await self._ask(self._lines, orders.BALANCES)

    async def until_done(self, order: Order) -> Order:
        await self._wait(order)
        return order

    async def room(self, requests: int = 1, symbol: str | None = None) -> None:
        """Waits until this many more can be submitted. With a symbol, only its partition counts."""
        if requests > self._max_pending:
            raise ValueError(f"there is never room for {requests} requests, as max_pending is {self._max_pending}")
        for line in await self._lines_of(symbol):
            await self._room(line, requests)

    def submit(
        self,
        symbol: str,
        side: Side,
        quantity: Amount,
        price: Amount | None,
        client_id: str = "",
        **options: Unpack[Options],
    ) -> Order:
        order = self._enter(symbol, side, quantity, price, client_id, options).order
        assert order is not None
        return order

    def submit_replace(
        self, order: Order, quantity: Amount | None = None, price: Amount | None = None, **options: Unpack[Options]
    ) -> None:
        """Does nothing if the order is done."""
        self._replace(order, quantity, price, options)

    def submit_cancel(self, order: Order, keep: Amount | None = None) -> None:
        """There is always room for a whole cancel."""
        self._cancel(order, keep)

    def _enter(
        self, symbol: str, side: Side, quantity: Amount, price: Amount | None, client_id: str, options: Options
    ) -> Request:
        instrument = self._directory.get(symbol) or self._instrument(symbol)
        line = self._partitions[instrument.partition]
        self._admit(line)
        return line.session.place(instrument, side, quantity, price, client_id, options)

    def _replace(self, order: Order, quantity: Amount | None, price: Amount | None, options: Options) -> Request | None:
        line = self._line(order.instrument)
        self._admit(line)
        return line.session.replace(order, quantity, price, options)

    def _cancel(self, order: Order, keep: Amount | None) -> Request | None:
        line = self._line(order.instrument)
        self._admit(line, needs_room=keep is not None)
        return line.session.cancel(order, 0 if keep is None else order.instrument.lots(keep))

    def _require_fresh(self, began_s: float) -> None:
        """Rejects a call that an outage held up for longer than `max_queue_s` before it was queued."""
        if self._offline_s > began_s and time.monotonic() - began_s > self._max_queue_s:
            raise RejectedError(NOT_SENT)

    def _admit(self, line: Line, needs_room: bool = True) -> None:
        if self._failure is not None:
            raise self._failure
        if needs_room and len(line.requests.pending) >= self._max_pending:
            raise BacklogError(f"{self._max_pending} requests are unanswered; `await client.room()` before the next")
        if not self._flush_due:
            self._flush_soon()

    def _instrument(self, symbol: str) -> Instrument:
        instrument = self._directory.get(symbol)
        if instrument is None:
            if self._failure is not None:
                raise self._failure
            listed = sorted(self._directory)
            raise ValueError(
                f"{symbol!r} is not listed; there are {', '.join(listed[:10])}{'...' * (len(listed) > 10)}"
            )
        return instrument

    def _line(self, instrument: Instrument) -> Line:
        return self._partitions.get(instrument.partition, self._first)  # which refuses another client's order

    async def _lines_of(self, symbol: str | None) -> list[Line]:
        if symbol is None:
            return self._lines
        if symbol not in self._directory:
            await self.read_instruments()
        return [self._line(self._instrument(symbol))]

    async def _room(self, line: Line, requests: int = 1) -> None:
        await self.until(lambda: len(line.requests.pending) + requests <= self._max_pending)

    async def _ask(self, lines: list[Line], kind: int, symbol: int = 0, how: Handling = PLAIN) -> None:
        asked = []
        for line in lines:
            if kind != orders.MASS_CANCEL:
                await self._room(line)
            self._admit(line, needs_room=False)
            request = Request(kind, None)
            request.symbol, request.handling = symbol, how
            line.requests.add(request)
            asked.append(request)
        for request in asked:
            await self._outcome(request)

    async def _outcome(self, request: Request) -> None:
        await self._wait(request)
        request.require_success()

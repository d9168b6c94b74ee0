"""What a user calls."""

from collections.abc import Mapping
from typing import Literal, Unpack

from gapless_protocol import codes
from gapless_protocol.appendage import element
from gapless_protocol.client import orders
from gapless_protocol.client.connection import Connection
from gapless_protocol.client.errors import BacklogError, OutcomeUnknownError, RejectedError
from gapless_protocol.client.options import Options, group_element, handling
from gapless_protocol.client.orders import PLAIN, Amount, Balance, Handling, Instrument, Order, Request, price_units
from gapless_protocol.client.session import side_code
from gapless_protocol.client.tracker import TOO_LATE
from gapless_protocol.text import BLANK_SYMBOL

Side = Literal["buy", "sell"]


class Client(Connection):
    """One account's orders. The coroutines wait for the answer; the `submit` methods only queue the request.

    A request that has been made stands, even if the task that waits for it is cancelled. Use it from one thread.
    """

    @property
    def instruments(self) -> Mapping[str, Instrument]:
        """By symbol, as of the last login or `read_instruments`."""
        return self._session.directory

    @property
    def open_orders(self) -> list[Order]:
        """Those that the exchange has accepted."""
        tracker = self._session.tracker
        return [*tracker.left_over.values(), *tracker.orders.values()]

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
        """A price of None is the market's. Returns once it is accepted or, if it cannot rest, done."""
        if symbol not in self._session.directory:
            await self.read_instruments()
        await self.room()
        request = self._enter(symbol, side, quantity, price, client_id, options)
        await self._outcome(request)
        order = request.order
        assert order is not None
        return order if order.may_wait() else await self.until_done(order)

    async def replace(
        self, order: Order, quantity: Amount | None = None, price: Amount | None = None, **options: Unpack[Options]
    ) -> None:
        """The quantity includes what has been filled. What is not given stays; options, if given, replace all."""
        await self.room()
        request = self._replace(order, quantity, price, options)
        if request is None:
            raise RejectedError(TOO_LATE)
        await self._outcome(request)

    async def cancel(self, order: Order, keep: Amount | None = None) -> None:
        """Returns once it is done, whether by this or by a fill. `keep` is a smaller size, fills included."""
        if keep is not None:
            await self.room()
        if (request := self._cancel(order, keep)) is not None:
            await self._outcome(request)

    async def cancel_all(self, symbol: str | None = None, side: Side | None = None, group: int = 0) -> None:
        request = Request(orders.MASS_CANCEL, None)
        request.symbol = BLANK_SYMBOL if symbol is None else self._instrument(symbol).word
        wanted = group_element(group) + (b"" if side is None else element(codes.TAG_SIDE, bytes([side_code(side)])))
        request.handling = Handling(0, 0, 0, 0, wanted)
        await self._ask(request)
        await self.sync()  # the cancels come behind the answer

    async def set_entry(self, enabled: bool) -> None:
        """The account's own switch: while it is off, new orders are rejected."""
        await self._ask(Request(orders.ENABLE if enabled else orders.DISABLE, None))

    async def balances(self) -> dict[str, Balance]:
        """By asset, after every earlier request. Assets of which the account has nothing are left out."""
        await self._ask(Request(orders.BALANCES, None))
        return dict(self._session.balances)

    async def read_instruments(self) -> Mapping[str, Instrument]:
        await self._ask(Request(orders.DIRECTORY, None))
        return self.instruments

    async def sync(self) -> None:
        """Returns once every earlier request is answered, and all that had happened by then is known."""
        await self.balances()

    async def until_done(self, order: Order) -> Order:
        await self._wait(order)
        return order

    async def room(self, requests: int = 1) -> None:
        """Waits until this many more can be submitted."""
        if requests > self._max_pending:
            raise ValueError(f"there is never room for {requests} requests, as max_pending is {self._max_pending}")
        await self.until(lambda: len(self._requests.pending) + requests <= self._max_pending)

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
        self._admit()
        instrument = self._instrument(symbol)
        lots = instrument.lots(quantity)
        how = _handling(instrument, lots, options) if options else PLAIN
        return self._session.enter(instrument, side, lots, price, client_id, how)

    def _replace(self, order: Order, quantity: Amount | None, price: Amount | None, options: Options) -> Request | None:
        self._admit()
        request = self._session.replacement(order)
        if quantity is not None:
            request.lots = order.instrument.lots(quantity)
        if price is not None:
            request.price_units = price_units(price)
            # OUCH's answer to a replace that is not valid is to cancel the order.
            if request.price_units % order.instrument.tick_units:
                raise ValueError(f"the price {price} is not a multiple of the tick, {order.instrument.tick}")
        if options:
            request.handling = _handling(order.instrument, request.lots, options)
        if order.done:
            return None
        self._requests.add(request)
        return request

    def _cancel(self, order: Order, keep: Amount | None) -> Request | None:
        self._admit(needs_room=keep is not None)
        return self._session.cancel(order, 0 if keep is None else order.instrument.lots(keep))

    def _admit(self, needs_room: bool = True) -> None:
        if self._failure is not None:
            raise self._failure
        if needs_room and len(self._requests.pending) >= self._max_pending:
            raise BacklogError(f"{self._max_pending} requests are unanswered; `await client.room()` before the next")
        if not self._flush_due:
            self._flush_soon()

    def _instrument(self, symbol: str) -> Instrument:
        instrument = self._session.directory.get(symbol)
        if instrument is None:
            listed = sorted(self._session.directory)
            raise ValueError(
                f"{symbol!r} is not listed; there are {', '.join(listed[:10])}{'...' * (len(listed) > 10)}"
            )
        return instrument

    async def _ask(self, request: Request) -> None:
        if request.kind != orders.MASS_CANCEL:
            await self.room()
        self._admit(needs_room=False)
        self._requests.add(request)
        await self._outcome(request)

    async def _outcome(self, request: Request) -> None:
        await self._wait(request)
        if request.unknown:
            raise OutcomeUnknownError("the session ended before its answer was read; check the balances")
        if request.rejection:
            raise RejectedError(request.rejection)


def _handling(instrument: Instrument, lots: int, options: Options) -> Handling:
    # Only fill-or-kill depends on the quantity, so the others share their place in the cache.
    return handling(instrument, lots if options.get("time_in_force") == "fok" else 0, **options)

"""One account's session: it writes requests, and checks each reply against them."""

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import money
from gapless.domain.account import Balance
from gapless.domain.money import Amount
from gapless.tools.loadgen.records import ENTRY, Listing, Order, Orders, Refs, Requests, Tally
from gapless_protocol import codes, soup
from gapless_protocol.appendage import amount_in, elements
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as soup_codec
from gapless_protocol.text import pack_client_id

LOOK_AHEAD: Final = 32  # orders


class CheckError(Exception):
    """The exchange did something that it must not."""


@final
class RunState:
    """What all sessions share."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.in_flight: i64 = 0
        self.resting: i64 = 0
        self.client_id = pack_client_id("loadgen")
        self.writers: list[Session] = []  # those with something to send


@final
class Session:
    def __init__(self, run_state: RunState, name: str, totals: list[int]) -> None:
        self.run_state: Final = run_state
        self.name = name
        self.balances = vec[Balance]([Balance(asset) for asset in range(len(totals))])
        for asset, total in enumerate(totals):
            self.balances[asset].total_amount = money.of(total)
        self.next_ref: i64 = 0  # 0 until the exchange has told us
        self.next_message: i64 = 0
        self.candidates: Final = Refs()  # for the flow: orders that it may cancel,
        self.chosen: Final = Refs()  # and those that it cancels next
        self._requests: Final = Requests()
        self._orders: Final = Orders()
        self._until_look_ahead: i64 = 0
        self._refs = vec[i64]([0] * LOOK_AHEAD)
        self._out: Final = BytesWriter()

    def enter(self, listing: Listing, side: i64, quantity: i64, price: i64, time_in_force: i64, due_ns: i64) -> i64:
        """Returns the order's UserRefNum."""
        order = self._orders.add(self.next_ref, listing)
        order.side = side
        order.price = price
        order.time_in_force = time_in_force
        order.open = quantity
        order.filled = 0
        order.accepted = False
        order.resting = time_in_force != codes.IMMEDIATE
        if order.resting:
            self.run_state.resting += 1
        self.next_ref = order.key + 1
        self._request(order.key, ENTRY, due_ns)
        self._write_enter(order)
        return order.key

    def cancel(self, ref: i64, size: i64, due_ns: i64) -> bool:
        """`size` is the order's new intended size. Nothing is sent if that is known to change nothing."""
        order = self._orders.get(ref)
        if order is None or size >= order.filled + order.open:
            return False
        if size == 0:
            self._stop_resting(order)
        self._request(ref, size, due_ns)
        self._write_cancel(ref, size)
        return True

    def take_output(self) -> bytes:
        output = self._out.getvalue()
        self._out.truncate(0)
        return output

    def unanswered(self) -> bytes:
        """The requests to resend on a new connection. The exchange drops those that it has already seen."""
        self._out.truncate(0)
        requests = self._requests
        for index in range(requests.count):
            if requests.size(index) == ENTRY:
                self._write_enter(self.order(requests.ref(index)))
            else:
                self._write_cancel(requests.ref(index), requests.size(index))
        return self.take_output()

    def open_orders(self) -> list[Order]:
        return self._orders.sorted()

    def look_at_chosen(self) -> None:
        for index in range(self.chosen.count):
            self._refs[index] = self.chosen.peek(index)
        self._orders.touch(self._refs, self.chosen.count)

    def total(self, asset: i64) -> int:
        return self.balances[asset].total

    def receive(self, data: bytes, at: i64, now_ns: i64) -> i64:
        """Takes the run of whole sequenced packets at `at`, and returns where it ends. Raises CheckError."""
        while True:
            end = soup.packet_end(data, at)
            start = at + soup_codec.HEADER_SIZE
            if end <= start or soup_codec.header_type(data, at) != codes.SEQUENCED:
                self._drop_late_cancels()
                return at
            if self._until_look_ahead <= 0:
                self._look_at_requests()
            kind: i64 = data[start]
            size = end - start
            if kind == ouch.ACCEPTED and size == ouch.ACCEPTED_SIZE + ouch.ORDER_SIZE:
                self._on_accepted(data, start + ouch.ACCEPTED_SIZE, now_ns)
            elif kind == ouch.CANCELED and size == ouch.CANCELED_SIZE:
                self._on_canceled(data, start, now_ns)
            elif kind == ouch.EXECUTED and size >= ouch.EXECUTED_SIZE:
                self._on_executed(data, start)
            elif kind == ouch.REJECTED and size == ouch.REJECTED_SIZE:
                self._on_rejected(data, start)
            elif kind == ouch.QUERIED and size == ouch.QUERIED_SIZE:
                self.next_ref = max(self.next_ref, ouch.queried_next_ref(data, start))
            elif kind != ouch.SYSTEM_EVENT:
                raise CheckError(f"{self.name} got a message of type {chr(kind)!r} and {size} bytes, for no request")
            self.next_message += 1
            at = end

    def _on_accepted(self, data: bytes, at: i64, now_ns: i64) -> None:
        ref = ouch.order_ref(data, at)
        due_ns = self._answer(ref, True)
        order = self.order(ref)
        client_id = ouch.order_client_id(data, at)
        if (
            ouch.order_side(data, at) != order.side
            or ouch.order_quantity(data, at) != order.open
            or ouch.order_symbol(data, at) != order.listing.symbol
            or ouch.order_price(data, at) != order.price
            or ouch.order_time_in_force(data, at) != order.time_in_force
            or ouch.order_state(data, at) != codes.LIVE
            or client_id[0] != self.run_state.client_id[0]
        ):
            raise self._wrong(ref, "was accepted on other terms than it was sent with")
        order.accepted = True
        self.run_state.tally.accepted += 1
        self.run_state.tally.latencies.record(now_ns - due_ns)

    def _on_rejected(self, data: bytes, at: i64) -> None:
        ref, reason = ouch.rejected_ref(data, at), int(ouch.rejected_reason(data, at))
        self._answer(ref, True)
        counts = self.run_state.tally.rejections
        counts[reason] = counts.get(reason, 0) + 1
        self._release(self.order(ref))

    def _on_canceled(self, data: bytes, at: i64, now_ns: i64) -> None:
        ref, quantity = ouch.canceled_ref(data, at), ouch.canceled_quantity(data, at)
        order = self.order(ref)
        left: i64 = 0
        if ouch.canceled_reason(data, at) == codes.CANCELED_BY_USER:
            self._drop_late_cancels()
            left = max(self._requests.size(0) - order.filled, 0)
            self.run_state.tally.latencies.record(now_ns - self._answer(ref, False))
            self.run_state.tally.canceled += 1
        if not order.accepted or quantity != order.open - left:
            raise self._wrong(ref, f"had {quantity} cancelled, not {order.open - left}")
        order.open = left
        if left == 0:
            self._release(order)

    def _on_executed(self, data: bytes, at: i64) -> None:
        ref = ouch.executed_ref(data, at)
        quantity, price = ouch.executed_quantity(data, at), ouch.executed_price(data, at)
        order = self.order(ref)
        listing, tally = order.listing, self.run_state.tally
        sign: i64 = 1 if order.side == codes.BUY else -1
        if not order.accepted or quantity == 0 or quantity > order.open or sign * price > sign * order.price:
            raise self._wrong(ref, f"had {order.open} open at {order.price}, and filled {quantity} at {price}")
        value = money.times(listing.lot_value(price), quantity)
        fee: Amount = (0, 0)
        tax: Amount = (0, 0)
        if ouch.executed_appendage_length(data, at):
            found = elements(ouch.executed_appendage(data, at))
            fee, tax = money.of(amount_in(found, codes.TAG_FEE)), money.of(amount_in(found, codes.TAG_TAX))
        is_maker = ouch.executed_liquidity(data, at) == codes.ADDED
        due = money.fee(value, listing.maker_rate if is_maker else listing.taker_rate)
        # A rebate may be cut to what the taker paid.
        if money.exceeds(due, fee) or money.exceeds(fee, money.larger(due, (0, 0))):
            raise self._wrong(ref, f"paid a fee of {money.to_int(fee)} units, not {money.to_int(due)}")
        base, quote = self.balances[listing.base], self.balances[listing.quote]
        base.total_amount = money.add(base.total_amount, money.times(listing.lot, sign * quantity))
        quote.total_amount = money.subtract(
            quote.total_amount, money.add(money.times(value, sign), money.add(fee, tax))
        )
        tally.fills += 1
        if sign > 0:
            tally.bought_lots += quantity
        else:
            tally.sold_lots += quantity
        order.filled += quantity
        order.open -= quantity
        if order.open == 0:
            self._release(order)

    def _answer(self, ref: i64, is_entry: bool) -> i64:
        """Answers come in the order of the requests, so one that is lost or repeated shows at once."""
        requests = self._requests
        if is_entry:
            self._drop_late_cancels()
        if requests.count == 0:
            raise self._wrong(ref, "was answered, though no request was waiting")
        if requests.ref(0) != ref or (requests.size(0) == ENTRY) != is_entry:
            raise self._wrong(ref, f"was answered out of turn: a request for order {requests.ref(0)} was next")
        self.run_state.in_flight -= 1
        self._until_look_ahead -= 1
        return requests.pop()

    def _look_at_requests(self) -> None:
        self._until_look_ahead = min(self._requests.count, LOOK_AHEAD)
        for index in range(self._until_look_ahead):
            self._refs[index] = self._requests.ref(index)
        self._orders.touch(self._refs, self._until_look_ahead)

    def _drop_late_cancels(self) -> None:
        requests = self._requests
        while requests.count and requests.size(0) != ENTRY:
            order = self._orders.get(requests.ref(0))
            if order is not None and requests.size(0) < order.filled + order.open:
                return
            requests.pop()
            self.run_state.in_flight -= 1
            self.run_state.tally.late_cancels += 1

    def _request(self, ref: i64, size: i64, due_ns: i64) -> None:
        if len(self._out) == 0:
            self.run_state.writers.append(self)
        self._requests.push(ref, size, due_ns)
        self.run_state.in_flight += 1
        self.run_state.tally.sent += 1

    def _write_enter(self, order: Order) -> None:
        soup.begin_packet(self._out, codes.UNSEQUENCED, ouch.ENTER_SIZE)
        ouch.write_enter(
            self._out,
            order.key,
            order.side,
            order.open,
            order.listing.symbol,
            order.price,
            order.time_in_force,
            codes.VISIBLE,
            codes.AGENCY,
            codes.NO,
            codes.CONTINUOUS,
            self.run_state.client_id,
            b"",
        )

    def _write_cancel(self, ref: i64, size: i64) -> None:
        soup.begin_packet(self._out, codes.UNSEQUENCED, ouch.CANCEL_SIZE)
        ouch.write_cancel(self._out, ref, size)

    def order(self, ref: i64) -> Order:
        order = self._orders.get(ref)
        if order is None:
            raise self._wrong(ref, "is not open, yet a message names it")
        return order

    def _stop_resting(self, order: Order) -> None:
        if order.resting:
            order.resting = False
            self.run_state.resting -= 1

    def _release(self, order: Order) -> None:
        self._stop_resting(order)
        self._orders.remove(order)

    def _wrong(self, ref: i64, problem: str) -> CheckError:
        return CheckError(f"order {ref} of {self.name} {problem} (message {self.next_message})")

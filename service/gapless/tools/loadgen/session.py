"""One account's session: it writes requests, and checks each reply against them."""

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import money
from gapless.domain.account import Balance
from gapless.domain.money import Amount
from gapless.tools.loadgen.records import ACCEPTED, ENTRY, RESTING, Listing, Listings, Orders, Refs, Requests, Tally
from gapless_protocol import codes, soup
from gapless_protocol.appendage import amount_in, elements
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as soup_codec
from gapless_protocol.text import pack_client_id

LOOK_AHEAD: Final = 32  # orders


class CheckError(Exception):
    """The exchange did something that it must not."""


class Outlet:
    """Where a session's requests go."""

    def send(self, data: bytes) -> None:
        raise NotImplementedError


@final
class RunState:
    """What all sessions share."""

    def __init__(self, markets: list[list[Listing]]) -> None:
        self.listings: Final = Listings(markets)
        self.touched = vec[i64]([0] * LOOK_AHEAD)  # each is a slot << 8 | the type of its message
        self.tally = Tally()
        self.in_flight: i64 = 0
        self.resting: i64 = 0
        self.client_id = pack_client_id("loadgen")
        self.writers: list[Session] = []  # those with something to send

    def flush(self) -> None:
        for session in self.writers:
            session.outlet.send(session.take_output())
        self.writers.clear()


@final
class Session:
    def __init__(self, run_state: RunState, name: str, totals: list[int]) -> None:
        self.run_state: Final = run_state
        self.name = name
        self.outlet = Outlet()
        self.balances = vec[Balance]([Balance(asset) for asset in range(len(totals))])
        for asset, total in enumerate(totals):
            self.balances[asset].total_amount = money.of(total)
        self.next_ref: i64 = 0  # 0 until the exchange has told us
        self.next_message: i64 = 0
        self.orders: Final = Orders()
        self.candidates: Final = Refs()  # for the flow: orders that it may cancel,
        self.chosen: Final = Refs()  # and those that it cancels next
        self._requests: Final = Requests()
        self._out: Final = BytesWriter()

    def enter(self, listing: i64, side: i64, quantity: i64, price: i64, time_in_force: i64, due_ns: i64) -> i64:
        """`listing` is its number. Returns the order's UserRefNum."""
        slot = self.orders.add(self.next_ref, listing, side, quantity, price, time_in_force)
        ref = self.orders.ref(slot)
        if time_in_force != codes.IMMEDIATE:
            self.run_state.resting += 1
        self.next_ref = ref + 1
        self._request(ref, ENTRY, due_ns)
        self._write_enter(slot)
        return ref

    def cancel(self, ref: i64, size: i64, due_ns: i64) -> bool:
        """`size` is the order's new intended size. Nothing is sent if that is known to change nothing."""
        slot = self.orders.find(ref)
        if slot < 0 or size >= self.orders.size(slot):
            return False
        if size == 0:
            self._stop_resting(slot)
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
                self._write_enter(self.slot(requests.ref(index)))
            else:
                self._write_cancel(requests.ref(index), requests.size(index))
        return self.take_output()

    def slot(self, ref: i64) -> i64:
        slot = self.orders.find(ref)
        if slot < 0:
            raise self._wrong(ref, "is not open, yet a message names it")
        return slot

    def listing(self, slot: i64) -> Listing:
        return self.run_state.listings.get(self.orders.listing(slot))

    def total(self, asset: i64) -> int:
        return self.balances[asset].total

    def receive(self, data: bytes, at: i64, now_ns: i64) -> i64:
        """Takes the run of whole sequenced packets at `at`, and returns where it ends. Raises CheckError."""
        looked_until = at
        while True:
            end = soup.packet_end(data, at)
            start = at + soup_codec.HEADER_SIZE
            if end <= start or soup_codec.header_type(data, at) != codes.SEQUENCED:
                self._drop_late_cancels()
                return at
            if at >= looked_until:
                looked_until = self._look_ahead(data, at)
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
        slot = self.slot(ref)
        client_id = ouch.order_client_id(data, at)
        if (
            ouch.order_side(data, at) != self.orders.side(slot)
            or ouch.order_quantity(data, at) != self.orders.open(slot)
            or ouch.order_symbol(data, at) != self.run_state.listings.symbol(self.orders.listing(slot))
            or ouch.order_price(data, at) != self.orders.price(slot)
            or ouch.order_time_in_force(data, at) != self.orders.time_in_force(slot)
            or ouch.order_state(data, at) != codes.LIVE
            or client_id[0] != self.run_state.client_id[0]
        ):
            raise self._wrong(ref, "was accepted on other terms than it was sent with")
        self.orders.mark(slot, ACCEPTED)
        self.run_state.tally.accepted += 1
        self.run_state.tally.latencies.record(now_ns - due_ns)

    def _on_rejected(self, data: bytes, at: i64) -> None:
        ref, reason = ouch.rejected_ref(data, at), int(ouch.rejected_reason(data, at))
        self._answer(ref, True)
        counts = self.run_state.tally.rejections
        counts[reason] = counts.get(reason, 0) + 1
        self._release(self.slot(ref))

    def _on_canceled(self, data: bytes, at: i64, now_ns: i64) -> None:
        ref, quantity = ouch.canceled_ref(data, at), ouch.canceled_quantity(data, at)
        slot = self.slot(ref)
        left: i64 = 0
        if ouch.canceled_reason(data, at) == codes.CANCELED_BY_USER:
            self._drop_late_cancels()
            left = max(self._requests.size(0) - self.orders.filled(slot), 0)
            self.run_state.tally.latencies.record(now_ns - self._answer(ref, False))
            self.run_state.tally.canceled += 1
        if not self.orders.has(slot, ACCEPTED) or quantity != self.orders.open(slot) - left:
            raise self._wrong(ref, f"had {quantity} cancelled, not {self.orders.open(slot) - left}")
        self.orders.reduce(slot, quantity)
        if left == 0:
            self._release(slot)

    def _on_executed(self, data: bytes, at: i64) -> None:
        ref = ouch.executed_ref(data, at)
        quantity, price = ouch.executed_quantity(data, at), ouch.executed_price(data, at)
        slot = self.slot(ref)
        listing, tally = self.listing(slot), self.run_state.tally
        left, limit = self.orders.open(slot), self.orders.price(slot)
        sign: i64 = 1 if self.orders.side(slot) == codes.BUY else -1
        if not self.orders.has(slot, ACCEPTED) or not 0 < quantity <= left or sign * price > sign * limit:
            raise self._wrong(ref, f"had {left} open at {limit}, and filled {quantity} at {price}")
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
        self.orders.fill(slot, quantity)
        if quantity == left:
            self._release(slot)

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
        return requests.pop()

    def _look_ahead(self, data: bytes, at: i64) -> i64:
        """Brings what the next messages need into the cache, and returns where they end."""
        orders, listings, touched = self.orders, self.run_state.listings, self.run_state.touched
        count: i64 = 0
        while count < LOOK_AHEAD and (start := at + soup_codec.HEADER_SIZE) + ouch.CANCELED_SIZE <= len(data):
            ref = ouch.canceled_ref(data, start)  # every message about an order has it there
            touched[count] = orders.touch(ref) << 8 | data[start]
            count += 1
            at += soup.LENGTH_BYTES + soup_codec.header_length(data, at)
        if listings.are_many():
            for index in range(count):
                listings.touch(orders.listing(touched[index] >> 8), touched[index] & 0xFF == ouch.EXECUTED)
        return at

    def _drop_late_cancels(self) -> None:
        requests = self._requests
        while requests.count and requests.size(0) != ENTRY:
            slot = self.orders.find(requests.ref(0))
            if slot >= 0 and requests.size(0) < self.orders.size(slot):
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

    def _write_enter(self, slot: i64) -> None:
        soup.begin_packet(self._out, codes.UNSEQUENCED, ouch.ENTER_SIZE)
        ouch.write_enter(
            self._out,
            self.orders.ref(slot),
            self.orders.side(slot),
            self.orders.open(slot),
            self.run_state.listings.symbol(self.orders.listing(slot)),
            self.orders.price(slot),
            self.orders.time_in_force(slot),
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

    def _stop_resting(self, slot: i64) -> None:
        self.run_state.resting -= i64(self.orders.has(slot, RESTING))
        self.orders.unmark(slot, RESTING)

    def _release(self, slot: i64) -> None:
        self._stop_resting(slot)
        self.orders.remove(slot)

    def _wrong(self, ref: i64, problem: str) -> CheckError:
        return CheckError(f"order {ref} of {self.name} {problem} (message {self.next_message})")

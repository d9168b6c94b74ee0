"""The account's open orders, built from OUCH's sequenced messages. Those messages also answer the requests."""

from typing import Final, final

from mypy_extensions import i64

from gapless_protocol import codes, rejections
from gapless_protocol.appendage import amount_in, elements
from gapless_protocol.client.clock import MAX_SKEW_NS, PROMPT_NS, VenueClock
from gapless_protocol.client.orders import (
    CANCEL,
    DIRECTORY,
    ENTER,
    PLAIN,
    REPLACE,
    Event,
    Handling,
    Instrument,
    Order,
    Request,
)
from gapless_protocol.client.requests import Requests
from gapless_protocol.codecs import ouch

TOO_LATE: Final = "too_late"
SESSION_ENDED: Final = "session_ended"
NOT_SENT: Final = "not_sent"
AMOUNT_REACHED: Final = codes.CANCEL_NAMES[codes.CANCELED_AMOUNT_REACHED]
CLIENT_STOPPED: Final = "client_stopped"


@final
class Tracker:
    def __init__(self, requests: Requests) -> None:
        self.requests = requests
        self.orders: dict[int, Order] = {}  # the open ones, by UserRefNum
        self.instruments: dict[int, Instrument] = {}
        self.left_over: dict[int, Order] = {}  # from the last session by order id, until they are carried or given up
        self.events: list[Event] = []
        self.wants_events = False
        self.clock = VenueClock()
        self.lacks_zone = True  # summer time may have begun or ended before this session
        self._undated: list[Event] = []  # they wait for the zone
        self._queried_ns: i64 = -1  # the time of day in the last answer to a query
        self.partition: i64 = -1  # until it is known

    def instrument(self, word: i64) -> Instrument:
        """Missed messages can name a symbol before the directory describes it, so it starts out blank."""
        found = self.instruments.get(word)
        if found is None:
            found = self.instruments[word] = Instrument(word, self.partition)
        return found

    def apply(self, data: bytes, at: i64) -> None:
        kind: i64 = data[at]
        time_ns = ouch.accepted_timestamp(data, at)
        if kind == ouch.ACCEPTED:
            self._on_accepted(data, at + ouch.ACCEPTED_SIZE, time_ns)
        elif kind == ouch.EXECUTED:
            self._on_executed(data, at, time_ns)
        elif kind == ouch.CANCELED or kind == ouch.PREVENTED:
            order = self.orders.get(ouch.canceled_ref(data, at))
            if order is not None:
                code = ouch.canceled_reason(data, at)
                if kind == ouch.PREVENTED:
                    order.uncounted_lots -= ouch.canceled_quantity(data, at)
                self._reduce(
                    order, ouch.canceled_quantity(data, at), codes.CANCEL_NAMES.get(code) or chr(code), time_ns
                )
        elif kind == ouch.REPLACED:
            self._on_replaced(ouch.replaced_old_ref(data, at), data, at + ouch.REPLACED_SIZE, time_ns)
        elif kind == ouch.REJECTED:
            self._on_rejected(ouch.rejected_ref(data, at), ouch.rejected_reason(data, at), time_ns)
        else:
            self._on_rare(kind, data, at, time_ns)

    def read_listed(self, payload: bytes, is_own: bool) -> Order:
        """From a list of open orders. One of our own is tracked from here on."""
        at = ouch.OPEN_ORDER_SIZE
        ref = ouch.order_ref(payload, at)
        known = self.orders.get(ref) if is_own else None
        order = self._adopt(payload, at) if known is None else known
        filled = ouch.open_order_filled(payload, 0)
        order.has_unheard_fills = order.has_unheard_fills or filled != order.filled_lots
        order.first_id = ouch.open_order_lifelong_id(payload, 0) % codes.PARTITION_IDS
        order.key = int(ouch.open_order_key(payload, 0))
        order.filled_lots = filled
        order.filled_value = int(ouch.open_order_value(payload, 0))
        order.uncounted_lots = filled - ouch.open_order_done(payload, 0)
        order.lots = max(order.lots, filled + order.open_lots)
        if known is None:
            order.ref = order.newest_ref = ref
            order.order_id = ouch.order_order_id(payload, at)
            order.status = "open"
            if life_ms := int(ouch.open_order_life_ms(payload, 0)):
                order.handling.deadline_s = self.clock.lifetime_s() + life_ms / 1000
            if is_own:
                self.orders[ref] = order
        return order

    def follows(self, order: Order) -> bool:
        return self.orders.get(order.ref) is order or self.left_over.get(order.order_id) is order

    def sort_orders(self) -> None:
        """A list of open orders comes in no order."""
        self.orders = dict(sorted(self.orders.items(), key=_seniority))

    def withdraw_unsent(self, order: Order) -> None:
        self.requests.answer(self.requests.unsent.pop(order), "")
        self._reduce(order, order.open_lots, codes.CANCEL_NAMES[codes.CANCELED_BY_USER], 0)

    def leave_session(self) -> None:
        """Orders and replaces whose answers were lost with the session are not sent again. Cancels are."""
        self.left_over.update({int(order.order_id): order for order in self.orders.values()})
        self.orders = {}
        self.requests.confirmed_ref = 0
        for request in list(self.requests.pending):
            if request.answered or not request.sent or request.kind > REPLACE:
                self.requests.release_ref(request)
                continue
            request.unknown = True
            order = request.order
            assert order is not None
            if request.kind == REPLACE:
                self._answer_change(order, request, SESSION_ENDED)
            else:
                self.requests.answer(request, SESSION_ENDED)
                self._give_up(order, "unknown", SESSION_ENDED)
        self.lacks_zone = True

    def release_events(self) -> None:
        """Dates those that waited for the zone, by the best that is known."""
        for event in self._undated:
            if event.time_ns:
                event.epoch_ns = self.clock.epoch_ns(event.time_ns)
        self.events.extend(self._undated)
        self._undated = []

    def on_caught_up(self) -> None:
        """Called once all missed messages are read. By then a new session has announced every order that it carried."""
        if self.lacks_zone and self._queried_ns >= 0:  # the last answer is to our own query, so it is fresh
            self.clock.learn(self._queried_ns, MAX_SKEW_NS)
        self.lacks_zone, self._queried_ns = False, -1
        self.release_events()
        for order in self.left_over.values():
            self._give_up(order, "unknown", SESSION_ENDED)
        self.left_over = {}
        self.expire(self.clock.steady_s(), is_caught_up=True)
        self.requests.go_live()

    def expire(self, now_s: float, is_caught_up: bool) -> None:
        """Rejects orders and replaces that waited too long. Sent ones go only once missed messages are read."""
        requests = self.requests
        for request in list(requests.pending):
            order = request.order
            if order is None or request.kind > REPLACE or request.answered or (request.sent and not is_caught_up):
                continue
            is_relisted = self.instruments.get(order.instrument.word) is not order.instrument
            if now_s - request.made_s <= requests.max_queue_s and not is_relisted:
                continue
            if request.kind == REPLACE:
                self._answer_change(order, request, NOT_SENT)
                self.settle(order)
            else:
                requests.unsent.pop(order, None)
                requests.answer(request, NOT_SENT)
                order.ref = 0
                self._give_up(order, "rejected", NOT_SENT)

    def on_stopped(self) -> None:
        """Ends the unanswered orders. Their requests stay pending, so that callers raise the reason for stopping."""
        self.lacks_zone = False
        self.release_events()
        for request in list(self.requests.pending):
            order = request.order
            if order is not None and request.kind == ENTER and not order.done:
                order.changes = None
                if request.sent:
                    self._give_up(order, "unknown", CLIENT_STOPPED)
                else:
                    self._give_up(order, "rejected", NOT_SENT)

    def settle(self, order: Order) -> None:
        """OUCH does not answer a change that is too late or has no effect, so we answer it from the order's state."""
        changes = order.changes
        while changes:
            first = changes[0]
            if order.done:
                first.unknown = order.status == "unknown"
                self._answer_change(order, first, TOO_LATE if first.kind == REPLACE else "")
            elif first.kind == CANCEL and order.ref and order.filled_lots + order.open_lots <= first.lots:
                self._answer_change(order, first, "")
            else:
                return

    def _on_accepted(self, data: bytes, at: i64, time_ns: i64) -> None:
        ref, lots = ouch.order_ref(data, at), ouch.order_quantity(data, at)
        self.requests.note_ref(ref)
        request = self.requests.by_ref.get(ref)
        order = None if request is None or request.kind != ENTER else request.order
        # While catching up, an order with our number may be another login's.
        is_ours = order is not None and (
            self.requests.live or ((order.lots == lots or order.is_for_amount()) and _describes(data, at, order))
        )
        if request is not None and order is not None and is_ours:
            order.lots = lots  # the exchange may lower the cap of an order for an amount
            self.requests.answer(request, "")
        else:
            if request is not None:  # another login used the number while ours was on its way
                self.requests.release_ref(request)
            order = self._carried(data, at) if ref >= codes.FIRST_CARRIED_REF else None
            order = self._adopt(data, at) if order is None else order
        if ref < codes.FIRST_CARRIED_REF:
            order.first_id = ouch.order_order_id(data, at)
        order.takes_at_once = ouch.order_time_in_force(data, at) == codes.IMMEDIATE
        self._open(order, "carried" if ref >= codes.FIRST_CARRIED_REF else "accepted", data, at, time_ns)

    def _adopt(self, data: bytes, at: i64) -> Order:
        return Order(
            self.instrument(ouch.order_symbol(data, at)),
            ouch.order_side(data, at),
            ouch.order_quantity(data, at),
            ouch.order_price(data, at),
            ouch.order_client_id(data, at),
            _handling(data, at),
        )

    def _carried(self, data: bytes, at: i64) -> Order | None:
        order = self.left_over.pop(ouch.order_order_id(data, at), None)
        appendage = ouch.order_appendage(data, at)
        if order is None and codes.TAG_STOP_PRICE in elements(appendage):
            # A stop gets a new order id when it is triggered, and OUCH does not tell.
            for order_id, stop in self.left_over.items():
                if stop.handling.appendage == appendage and _describes(data, at, stop):
                    order = self.left_over.pop(order_id)
                    break
        if order is not None:
            order.uncounted_lots = order.filled_lots
        return order

    def _open(self, order: Order, event: str, data: bytes, at: i64, time_ns: i64) -> None:
        order.ref = ouch.order_ref(data, at)
        order.order_id = ouch.order_order_id(data, at)
        order.open_lots = ouch.order_quantity(data, at)
        order.status = "open"
        order.opened_ns = time_ns
        self.orders[order.ref] = order
        if order.changes is None:
            order.newest_ref = order.ref
        self._emit(event, order, order.open_lots, "", time_ns)
        self._after_change(order, "filled")

    def _on_replaced(self, old_ref: i64, data: bytes, at: i64, time_ns: i64) -> None:
        ref, price = ouch.order_ref(data, at), ouch.order_price(data, at)
        self.requests.note_ref(ref)
        order = self.orders.pop(old_ref, None)
        order = self._adopt(data, at) if order is None else order
        is_restated = ref == old_ref  # by a split, a dividend or another session
        request = None if is_restated else self.requests.by_ref.get(ref)
        if request is not None and request.order is order and (self.requests.live or request.price_units == price):
            order.handling = request.handling
            self._answer_change(order, request, "")
        else:
            order.handling = _handling(data, at)
            if request is not None:
                self.requests.release_ref(request)
        if is_restated and (sums := elements(order.handling.appendage).get(codes.TAG_FILLED)):
            order.handling = order.handling.without_element(codes.TAG_FILLED)
            _restate_fills(order, int.from_bytes(sums[:4], "big"), int.from_bytes(sums[4:], "big"))
        order.price_units = price
        order.lots = order.filled_lots + ouch.order_quantity(data, at)
        order.takes_at_once = ouch.order_time_in_force(data, at) == codes.IMMEDIATE
        self._open(order, "restated" if is_restated else "replaced", data, at, time_ns)

    def _on_executed(self, data: bytes, at: i64, time_ns: i64) -> None:
        order = self.orders.get(ouch.executed_ref(data, at))
        if order is None:
            return
        lots, price = ouch.executed_quantity(data, at), ouch.executed_price(data, at)
        fee = tax = 0
        if ouch.executed_appendage_length(data, at):
            found = elements(ouch.executed_appendage(data, at))
            fee, tax = amount_in(found, codes.TAG_FEE), amount_in(found, codes.TAG_TAX)
            order.tax_units += tax
            order.fee_units += fee
        order.open_lots -= lots
        order.filled_lots += lots
        order.filled_value += int(lots * price)
        if self.wants_events:
            event = self._event("filled", order, lots, price, "", time_ns)
            event.match = ouch.executed_match(data, at)
            event.liquidity = chr(ouch.executed_liquidity(data, at))
            event.fee_units = fee
            event.tax_units = tax
        self._after_change(order, "filled")

    def _on_broken(self, data: bytes, at: i64, time_ns: i64) -> None:
        """A finished order is forgotten, so its event has one that stands for the busted fill alone."""
        found = elements(ouch.broken_appendage(data, at))
        fill = found[codes.TAG_BROKEN_FILL]
        lots, price = ouch.broken_fill_quantity(fill, 0), ouch.broken_fill_price(fill, 0)
        order = self.orders.get(ouch.broken_ref(data, at))
        if order is not None and order.filled_lots >= lots:
            _restate_fills(order, order.filled_lots - lots, order.filled_value - int(lots * price))
            order.lots -= lots
            order.fee_units += amount_in(found, codes.TAG_FEE)
            order.tax_units += amount_in(found, codes.TAG_TAX)
        if not self.wants_events:
            return
        if order is None:
            instrument, side = self.instrument(ouch.broken_fill_symbol(fill, 0)), ouch.broken_fill_side(fill, 0)
            order = Order(instrument, side, lots, price, ouch.broken_client_id(data, at), PLAIN)
            order.ref = ouch.broken_ref(data, at)
            self._close(order, "unknown", "")
        event = self._event("busted", order, lots, price, "", time_ns)
        event.match = ouch.broken_match(data, at)
        event.fee_units = amount_in(found, codes.TAG_FEE)
        event.tax_units = amount_in(found, codes.TAG_TAX)

    def _on_rejected(self, ref: i64, code: i64, time_ns: i64) -> None:
        self.requests.note_ref(ref)
        request = self.requests.by_ref.get(ref)
        if request is None:
            return
        reason = rejections.NAMES.get(code) or f"reason_{int(code)}"
        if code in (rejections.INVALID_PRICE, rejections.INVALID_STOP_PRICE, rejections.INVALID_SYMBOL):
            self.requests.probe(DIRECTORY)  # ours may be stale
        order = request.order
        if order is not None and request.kind == REPLACE:
            self._answer_change(order, request, reason)
            self.settle(order)
            self.requests.retarget(order)
            return
        self.requests.answer(request, reason)
        if order is not None:
            self._emit("rejected", order, order.lots, reason, time_ns)
            self._close(order, "rejected", reason)

    def _on_rare(self, kind: i64, data: bytes, at: i64, time_ns: i64) -> None:
        if kind == ouch.MASS_CANCELED or kind == ouch.DISABLED or kind == ouch.ENABLED:
            ref = ouch.disabled_ref(data, at)
            self.requests.note_ref(ref)
            request = self.requests.by_ref.get(ref)
            if request is not None and request.order is None:
                self.requests.answer(request, "")
        elif kind == ouch.BROKEN:
            self._on_broken(data, at, time_ns)
        elif kind == ouch.QUERIED:
            self.requests.note_ref(ouch.queried_next_ref(data, at) - 1)
            if self.lacks_zone:
                self._queried_ns = time_ns
        elif kind == ouch.MODIFIED or kind == ouch.RESTATED:
            order = self.orders.get(ouch.modified_ref(data, at))
            if order is None:
                return
            if kind == ouch.MODIFIED:
                order.side_code = ouch.modified_side(data, at)
                cut = order.open_lots - ouch.modified_quantity(data, at)
                if cut:
                    self._reduce(order, cut, codes.CANCEL_NAMES[codes.CANCELED_BY_USER], time_ns)
            elif new_id := elements(ouch.restated_appendage(data, at)).get(codes.TAG_SECONDARY_ID):
                order.order_id = int.from_bytes(new_id, "big")

    def _reduce(self, order: Order, lots: i64, reason: str, time_ns: i64) -> None:
        order.open_lots -= lots
        self._emit("canceled", order, lots, reason, time_ns)
        if order.open_lots == 0:
            order.reason = reason
        if reason == AMOUNT_REACHED:
            order.lots = order.filled_lots
        self._after_change(order, "filled" if reason == AMOUNT_REACHED else "canceled")

    def _after_change(self, order: Order, last_status: str) -> None:
        if order.open_lots == 0:
            self.orders.pop(order.ref, None)
            self._close(order, last_status, order.reason)
        elif order.changes is not None:
            self.settle(order)

    def _give_up(self, order: Order, status: str, reason: str) -> None:
        self._emit(status, order, order.open_lots, reason, 0)
        self._close(order, status, reason)

    def _close(self, order: Order, status: str, reason: str) -> None:
        order.status = status
        order.reason = reason
        order.open_lots = 0
        order.done = True
        if order.changes is not None:
            self.settle(order)
        if order.watched:
            self.requests.settled.append(order)

    def _answer_change(self, order: Order, request: Request, rejection: str) -> None:
        assert order.changes is not None
        order.changes.remove(request)
        if not order.changes:
            order.changes = None
        self.requests.answer(request, rejection)
        if rejection and self.wants_events:
            self._event("replace_rejected", order, request.lots, request.price_units, rejection, 0)

    def _emit(self, kind: str, order: Order, lots: i64, reason: str, time_ns: i64) -> None:
        if self.wants_events:
            self._event(kind, order, lots, order.price_units, reason, time_ns)

    def _event(self, kind: str, order: Order, lots: i64, price: i64, reason: str, time_ns: i64) -> Event:
        event = Event(kind, order, lots, price, reason, time_ns)
        if time_ns and self.requests.live:
            self.clock.learn(time_ns, PROMPT_NS)  # follows a change to or from summer time
        event.epoch_ns = self.clock.epoch_ns(time_ns) if time_ns else self.clock.read()
        (self._undated if self.lacks_zone and (time_ns != 0 or len(self._undated) > 0) else self.events).append(event)
        return event


def _seniority(entry: tuple[int, Order]) -> int:
    return entry[1].first_id


def _describes(data: bytes, at: i64, order: Order) -> bool:
    words = ouch.order_client_id(data, at)
    return (
        ouch.order_symbol(data, at) == order.instrument.word
        and ouch.order_side(data, at) == order.side_code
        and ouch.order_price(data, at) == order.price_units
        and words[0] == order.client_id_words[0]
        and words[1] == order.client_id_words[1]
    )


def _restate_fills(order: Order, lots: i64, value: int) -> None:
    """The quantity of a Cancel or a Replace still includes the fills as they were made."""
    order.uncounted_lots += lots - order.filled_lots
    order.filled_lots, order.filled_value = lots, value


def _handling(data: bytes, at: i64) -> Handling:
    return Handling(
        ouch.order_time_in_force(data, at),
        ouch.order_display(data, at),
        ouch.order_capacity(data, at),
        ouch.order_cross(data, at),
        ouch.order_appendage(data, at),
    )

"""The client without its socket: it takes one partition's packets, and keeps its place in the session."""

from typing import Final, final

from mypy_extensions import i64

from gapless_protocol import codes, rejections, soup
from gapless_protocol.amounts import to_decimal
from gapless_protocol.appendage import elements
from gapless_protocol.client.options import Options, handling_for
from gapless_protocol.client.orders import (
    ACCOUNT_ORDERS,
    CANCEL,
    DIRECTORY,
    ENTER,
    PLAIN,
    REPLACE,
    SHORT_ID_CHARACTERS,
    Amount,
    Balance,
    Handling,
    Instrument,
    Order,
    Request,
    with_client_id,
)
from gapless_protocol.client.requests import Requests
from gapless_protocol.client.tracker import Tracker
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from gapless_protocol.query_replies import Listing, read_balance, read_listing, read_rules
from gapless_protocol.text import pack_client_id
from gapless_protocol.ticks import Ticks

# A connection's states
LOGGING_IN: Final = 0
CATCHING_UP: Final = 1
LIVE: Final = 2
REFUSED: Final = 3
WRONG_START: Final = 4  # logged in to a new session, but not at its first message
ENDED: Final = 5


@final
class Session:
    def __init__(self, history: bool, is_side: bool = False) -> None:
        self.requests = Requests()
        self.tracker = Tracker(self.requests)
        self.name = ""
        self.next_seq: i64 = 0
        self.is_over = False  # nothing more can be read of the named session
        self.account_orders: list[Order] = []
        self._history = history
        self._lacks_orders = history
        self._is_side = is_side
        self._listed_orders: list[Order] = []
        self.state: i64 = LOGGING_IN
        self.refusal: i64 = 0
        self.logins: i64 = 0  # how many logins reached LIVE
        self.replies: i64 = 0  # how many unsequenced packets have come
        self.directory: dict[str, Instrument] = {}
        self.balances: dict[str, Balance] = {}
        self.partitions = 1
        self.port_step = 0
        self._listed_partition: i64 = 0
        self._no_client_id = pack_client_id("")  # not a Final: mypyc can misread a tuple of i64 there as unset
        self._listed: dict[str, Instrument] = {}
        self._held: dict[str, Balance] = {}

    def begin(self, username: str, password: str) -> soup.Login:
        """The login for a new connection. It names our session, so that we hear the rest if that has ended."""
        self.requests.go_offline()
        self.state = LOGGING_IN
        self._listed = {}
        self._held = {}
        self._listed_partition = 0
        self._listed_orders = []
        if self._is_side:
            return soup.Login(username, password, codes.SIDE_SESSION_NAME, self.next_seq)
        return soup.Login(username, password, "" if self.is_over else self.name, self.next_seq)

    def expect_partition(self, partition: i64) -> None:
        """The first call fixes this session's partition, so that orders are never resent to another."""
        tracker = self.tracker
        if tracker.partition < 0:
            tracker.partition = partition
            for instrument in tracker.instruments.values():
                instrument.partition = partition
        elif tracker.partition != partition:
            raise ValueError(f"it serves partition {partition}, not {tracker.partition}; check the ports")

    def place(
        self,
        instrument: Instrument,
        side: str,
        quantity: Amount,
        price: Amount | None,
        client_id: str,
        options: Options,
    ) -> Request:
        lots = instrument.lots(quantity)
        how = handling_for(instrument, lots, options) if len(options) else PLAIN
        return self.enter(instrument, side, lots, price, client_id, how)

    def replace(self, order: Order, quantity: Amount | None, price: Amount | None, options: Options) -> Request | None:
        """Returns None if the order is done."""
        request = self.replacement(order)
        old_lots = request.lots
        if quantity is not None:
            request.lots = order.instrument.lots(quantity)
        if price is not None:
            request.price_units = order.instrument.price_units(price)
        if len(options):
            request.handling = handling_for(order.instrument, request.lots, options)
            if len(order.client_id) > SHORT_ID_CHARACTERS:
                request.handling = with_client_id(request.handling, order.client_id)
        elif len(request.handling.appendage):
            now_s = self.tracker.clock.lifetime_s()
            request.handling = _kept(request.handling, old_lots, request.lots, self._age_s(order), now_s)
        if order.done:
            return None
        self.requests.add(request)
        return request

    def enter(
        self, instrument: Instrument, side: str, lots: i64, price: Amount | None, client_id: str, handling: Handling
    ) -> Request:
        units: i64 = codes.MARKET_PRICE if price is None else instrument.price_units(price)
        if len(client_id) > SHORT_ID_CHARACTERS:
            handling, client_id = with_client_id(handling, client_id), ""
        words = pack_client_id(client_id) if client_id else self._no_client_id
        request = Request(ENTER, Order(instrument, side_code(side), lots, units, words, handling))
        self.requests.add(request)
        return request

    def replacement(self, order: Order) -> Request:
        """A replace that leaves the order as it will be once the changes in flight are made."""
        self._require_own(order)
        request = Request(REPLACE, order)
        request.lots = order.filled_lots + order.open_lots
        request.price_units = order.price_units
        request.handling = order.handling
        for change in order.changes or []:
            if change.kind == REPLACE:
                request.lots = change.lots
                request.price_units = change.price_units
                request.handling = change.handling
            else:
                request.lots = min(request.lots, change.lots)
        return request

    def cancel(self, order: Order, keep_lots: i64) -> Request | None:
        """Returns None if there is no answer to wait for."""
        self._require_own(order)
        if order.done:
            return None
        if order.changes is not None and order.changes[-1].kind == CANCEL and order.changes[-1].lots <= keep_lots:
            return order.changes[-1]
        if keep_lots == 0 and order in self.requests.unsent:
            self.tracker.withdraw_unsent(order)
            return None
        request = Request(CANCEL, order)
        request.lots = keep_lots
        self.requests.add(request)
        if keep_lots:
            self.tracker.settle(order)
        return request

    def on_messages(self, data: bytes, at: int) -> int:
        is_wanted = self.state == LIVE or self.state == CATCHING_UP
        self.tracker.clock.read()
        start: i64 = at
        while (end := soup.packet_end(data, start)) > start + framing.HEADER_SIZE:
            if framing.header_type(data, start) != codes.SEQUENCED:
                break
            if is_wanted:
                self.tracker.apply(data, start + framing.HEADER_SIZE)
                self.next_seq += 1
            start = end
        return int(start)

    def on_packet(self, kind: int, payload: bytes) -> None:
        if self.state == WRONG_START:
            return
        if kind == codes.LOGIN_REJECTED:
            self.state = REFUSED
            self.refusal = payload[0]
        elif kind == codes.UNSEQUENCED:
            self._on_reply(payload)
        elif kind == codes.END_OF_SESSION:
            self.state = ENDED
            self.is_over = True
            self.requests.requeue()
            self.tracker.release_events()

    def on_login(self, name: str, seq: int) -> None:
        if self.name and name != self.name:
            self.tracker.leave_session()
            self._lacks_orders = self._history
            self.is_over = False
            self.next_seq = 1
            if seq != 1:
                self.name = name
                self.state = WRONG_START
                return
        self.name = name
        if self.next_seq == 0:
            self.next_seq = seq
        if seq != self.next_seq:
            raise ValueError(f"session {name} goes on at message {seq}, not {self.next_seq}")
        self.state = CATCHING_UP
        out = self.requests.out
        if self.tracker.lacks_zone:  # its answer has the next UserRefNum, and the venue's time of day
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.QUERY_SIZE)
            ouch.write_query(out)
        if self._lacks_orders:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.ORDERS_QUERY_SIZE)
            ouch.write_orders_query(out)
        # The reply to this comes after every message that we missed.
        soup.begin_packet(out, codes.UNSEQUENCED, ouch.DIRECTORY_QUERY_SIZE)
        ouch.write_directory_query(out)

    def _age_s(self, order: Order) -> float:
        """Seconds since the exchange accepted the order's present terms; 0 while they are unanswered."""
        if not order.opened_ns or any(change.kind == REPLACE for change in order.changes or []):
            return 0.0
        return self.tracker.clock.age_s(order.opened_ns)

    def _require_own(self, order: Order) -> None:
        is_copy = order.key >= 0 and not self.tracker.follows(order)
        is_foreign = self.tracker.instruments.get(order.instrument.word) is not order.instrument
        if not order.done and (is_copy or is_foreign):
            raise ValueError(f"{order!r} belongs to another client; take it from this one's open_orders")

    def _on_reply(self, payload: bytes) -> None:
        kind: i64 = payload[0]
        self.replies += 1
        if kind == ouch.BALANCE or kind == ouch.WIDE_BALANCE:
            asset, decimals, total, held = read_balance(payload)
            self._held[asset] = Balance(
                to_decimal(total, decimals), to_decimal(held, decimals), to_decimal(total - held, decimals)
            )
        elif kind == ouch.LISTING or kind == ouch.WIDE_LISTING:
            self._on_listing(read_listing(payload))
        elif kind == ouch.RULES:
            code, min_value, rows = read_rules(payload)
            instrument = self.tracker.instrument(code)
            instrument.ticks, instrument.min_value_units = Ticks(instrument.ticks.first, rows), min_value
        elif kind == ouch.PARTITIONS:
            self._listed_partition = ouch.partitions_partition(payload, 0)
            self.partitions = int(ouch.partitions_count(payload, 0))
            self.port_step = int(ouch.partitions_port_step(payload, 0))
        elif kind == ouch.OPEN_ORDER:
            queries = self.requests.queries
            if queries and queries[0].kind == ACCOUNT_ORDERS:
                self._listed_orders.append(self.tracker.read_listed(payload, is_own=False))
            else:
                self.tracker.read_listed(payload, is_own=True)
        elif kind == ouch.OUTCOME:
            reason = int(ouch.outcome_reason(payload, 0))
            self.requests.answer_query(rejections.NAMES.get(reason, f"reason_{reason}") if reason else "")
        elif kind == ouch.END_OF_REPLY:
            query = ouch.end_of_reply_query(payload, 0)
            if query == ouch.ORDERS_QUERY:
                self._lacks_orders = False
                self.tracker.sort_orders()
                return
            if query == ouch.BALANCE_QUERY:
                self.balances, self._held = self._held, {}
            elif query == ouch.ACCOUNT_ORDERS_QUERY:
                self.account_orders, self._listed_orders = self._listed_orders, []
            else:
                self.expect_partition(self._listed_partition)
                self.directory, self._listed = self._listed, {}
            if self.state == CATCHING_UP:
                self.state = LIVE
                self.is_over = False
                self.logins += 1
                self.tracker.on_caught_up()
            else:
                self.requests.answer_query()

    def _on_listing(self, listing: Listing) -> None:
        instrument = self.tracker.instrument(listing.code)
        known = instrument.symbol, instrument.base, instrument.quote, instrument.lot_units, instrument.price_decimals
        if instrument.base and known != (
            listing.symbol,
            listing.base,
            listing.quote,
            listing.lot,
            listing.price_decimals,
        ):
            # It was listed anew. Earlier orders keep the instrument in whose lots they count.
            del self.tracker.instruments[listing.code]
            instrument = self.tracker.instrument(listing.code)
        instrument.symbol = listing.symbol
        instrument.base = listing.base
        instrument.quote = listing.quote
        instrument.ticks, instrument.min_value_units = Ticks(listing.tick), 0  # until its rules follow
        instrument.lot_units = listing.lot
        instrument.base_decimals = listing.base_decimals
        instrument.quote_decimals = listing.quote_decimals
        instrument.price_decimals = listing.price_decimals
        if listing.max_quantity not in (0, instrument.max_lots):
            instrument.max_lots = listing.max_quantity
            instrument.known_lots.clear()
        queries = self.requests.queries
        if self.state == LIVE and not (queries and queries[0].kind == DIRECTORY):  # a change, sent unasked
            self.directory = {**self.directory, instrument.symbol: instrument}
        else:
            self._listed[instrument.symbol] = instrument


def side_code(side: str) -> i64:
    if side == "buy":
        return codes.BUY
    if side == "sell":
        return codes.SELL
    raise ValueError(f"the side is {side!r}; allowed: buy, sell")


def _kept(how: Handling, old_lots: int, lots: int, age_s: float, now_s: float) -> Handling:
    """The same order type for a replacement: it expires at the same time, and a fill-or-kill stays one."""
    tags = elements(how.appendage)
    if life_s := int.from_bytes(tags.get(codes.TAG_EXPIRE_TIME, b""), "big"):
        deadline_s = how.deadline_s or now_s + life_s - max(age_s, 0.0)
        how = how.with_element(codes.TAG_EXPIRE_TIME, max(round(deadline_s - now_s), 1).to_bytes(4, "big"))
        how.deadline_s = deadline_s
    minimum = int.from_bytes(tags.get(codes.TAG_MIN_QUANTITY, b""), "big")
    if minimum == old_lots or minimum > lots:
        how = how.with_element(codes.TAG_MIN_QUANTITY, lots.to_bytes(4, "big"))
    return how

"""The client without its socket: the exchange's bytes in, and its place in the SoupBinTCP session."""

from typing import Final, final

from mypy_extensions import i64

from gapless_protocol import codes, soup
from gapless_protocol.amounts import to_decimal
from gapless_protocol.client.orders import (
    CANCEL,
    ENTER,
    REPLACE,
    Amount,
    Balance,
    Handling,
    Instrument,
    Order,
    Request,
    price_units,
)
from gapless_protocol.client.requests import Requests
from gapless_protocol.client.tracker import Tracker
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from gapless_protocol.text import pack_client_id, unpack_symbol

# A connection's states
LOGGING_IN: Final = 0
CATCHING_UP: Final = 1
LIVE: Final = 2
REFUSED: Final = 3
MISPLACED: Final = 4  # logged in to a new session, but not at its first message

MAX_WORDS: Final = 300  # characters kept of a Debug packet


@final
class Session:
    def __init__(self, history: bool) -> None:
        self.requests = Requests()
        self.tracker = Tracker(self.requests)
        self.name = ""
        self.next_seq: i64 = 1 if history else 0
        self.heard_all = False  # this session's end came
        self.state: i64 = LOGGING_IN
        self.refusal: i64 = 0
        self.last_words = ""
        self.logins: i64 = 0  # that got as far as LIVE
        self.replies: i64 = 0  # unsequenced
        self.directory: dict[str, Instrument] = {}
        self.balances: dict[str, Balance] = {}
        self.partitions = 1
        self.port_step = 0
        self._told_partition: i64 = 0
        self._rest = b""
        self._no_client_id = pack_client_id("")  # not a Final: mypyc can misread a tuple of i64 there as unset
        self._listed: dict[str, Instrument] = {}
        self._held: dict[str, Balance] = {}

    def begin(self, username: str, password: str) -> bytes:
        """The first bytes of a new connection. It names no session: a refusal would not say if that is the cause."""
        self.requests.go_offline()
        self.state = LOGGING_IN
        self.last_words = ""
        self._rest = b""
        self._listed = {}
        self._held = {}
        self._told_partition = 0
        return soup.login_request(username, password, "", self.next_seq)

    def expect_partition(self, partition: i64) -> None:
        """The first call settles it. Orders must not be sent again to another partition."""
        tracker = self.tracker
        if tracker.partition < 0:
            tracker.partition = partition
            for instrument in tracker.instruments.values():
                instrument.partition = partition
        elif tracker.partition != partition:
            raise ValueError(f"it serves partition {partition}, not {tracker.partition}; check the ports")

    def enter(
        self, instrument: Instrument, side: str, lots: i64, price: Amount | None, client_id: str, handling: Handling
    ) -> Request:
        units: i64 = codes.MARKET_PRICE if price is None else price_units(price)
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
        """None if there is nothing to wait for."""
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

    def receive(self, data: bytes) -> None:
        """Raises ValueError or IndexError at bytes that no gateway would send."""
        if len(self._rest):
            data = self._rest + data
        at: i64 = 0
        while (end := soup.packet_end(data, at)) != 0:
            start = at + framing.HEADER_SIZE
            if end < start:
                raise ValueError("a packet has no type")
            kind = framing.header_type(data, at)
            if kind == codes.SEQUENCED and (self.state == LIVE or self.state == CATCHING_UP):
                self.tracker.apply(data, start)
                self.next_seq += 1
            elif self.state != MISPLACED:
                self._on_packet(kind, data[start:end])
            at = end
        self._rest = data[at:]

    def _require_own(self, order: Order) -> None:
        if self.tracker.instruments.get(order.instrument.word) is not order.instrument:
            raise ValueError(f"{order!r} belongs to another client; take it from this one's open_orders")

    def _on_packet(self, kind: i64, payload: bytes) -> None:
        if kind == codes.DEBUG:
            self.last_words = ascii(payload[:MAX_WORDS].decode("latin-1"))[1:-1]
        elif kind == codes.LOGIN_ACCEPTED and self.state == LOGGING_IN:
            name, seq = soup.parse_login_accepted(payload)
            self._on_welcome(name, seq)
        elif kind == codes.LOGIN_REJECTED:
            self.state = REFUSED
            self.refusal = payload[0]
        elif kind == codes.UNSEQUENCED:
            self._on_reply(payload)
        elif kind == codes.END_OF_SESSION:
            self.heard_all = True
            self.requests.go_offline()
            self.state = REFUSED
            self.refusal = codes.SESSION_UNAVAILABLE
            self.last_words = "the session has ended"
        elif kind != codes.SERVER_HEARTBEAT:
            raise ValueError(f"a packet of type {chr(kind)!a} is out of place")

    def _on_welcome(self, name: str, seq: int) -> None:
        if self.name and name != self.name:
            self.tracker.leave_session(self.heard_all)
            self.next_seq = 1
            if seq != 1:
                self.name = name
                self.state = MISPLACED
                return
        self.name = name
        self.heard_all = False
        if self.next_seq == 0:
            self.next_seq = seq
        if seq != self.next_seq:
            raise ValueError(f"session {name} goes on at message {seq}, not {self.next_seq}")
        self.state = CATCHING_UP
        out = self.requests.out
        if self.logins == 0 and seq != 1:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.QUERY_SIZE)
            ouch.write_query(out)
        # Its reply comes behind every message that was missed.
        soup.begin_packet(out, codes.UNSEQUENCED, ouch.DIRECTORY_QUERY_SIZE)
        ouch.write_directory_query(out)

    def _on_reply(self, payload: bytes) -> None:
        kind: i64 = payload[0]
        self.replies += 1
        if kind == ouch.BALANCE:
            total, held = int(ouch.balance_total(payload, 0)), int(ouch.balance_held(payload, 0))
            decimals = ouch.balance_decimals(payload, 0)
            self._held[unpack_symbol(ouch.balance_asset(payload, 0))] = Balance(
                to_decimal(total, decimals), to_decimal(held, decimals), to_decimal(total - held, decimals)
            )
        elif kind == ouch.LISTING:
            self._on_listing(payload)
        elif kind == ouch.PARTITIONS:
            self._told_partition = ouch.partitions_partition(payload, 0)
            self.partitions = int(ouch.partitions_count(payload, 0))
            self.port_step = int(ouch.partitions_port_step(payload, 0))
        elif kind == ouch.END_OF_REPLY:
            if ouch.end_of_reply_query(payload, 0) == ouch.BALANCE_QUERY:
                self.balances, self._held = self._held, {}
            else:
                self.expect_partition(self._told_partition)
                self.directory, self._listed = self._listed, {}
            if self.state == CATCHING_UP:
                self.state = LIVE
                self.logins += 1
                self.tracker.forget_left_over()
                self.requests.go_live()
            else:
                self.requests.answer_query()

    def _on_listing(self, payload: bytes) -> None:
        instrument = self.tracker.instrument(ouch.listing_symbol(payload, 0))
        instrument.base = unpack_symbol(ouch.listing_base(payload, 0))
        instrument.quote = unpack_symbol(ouch.listing_quote(payload, 0))
        instrument.tick_units = ouch.listing_tick(payload, 0)
        instrument.lot_units = ouch.listing_lot(payload, 0)
        instrument.base_decimals = ouch.listing_base_decimals(payload, 0)
        instrument.quote_decimals = ouch.listing_quote_decimals(payload, 0)
        instrument.known_lots.clear()
        self._listed[instrument.symbol] = instrument


def side_code(side: str) -> i64:
    if side == "buy":
        return codes.BUY
    if side == "sell":
        return codes.SELL
    raise ValueError(f"the side is {side!r}; allowed: buy, sell")

"""All that one report says about an order or a request, whatever its layout. It allocates nothing for most."""

from typing import Final, final

from librt.strings import read_i32_le
from mypy_extensions import i64

from gapless.domain import details, kinds
from gapless.domain.codecs import details as layout
from gapless.domain.codecs import order_fields, reports
from gapless.domain.money import Amount
from gapless.domain.options import PLAIN, Options, parse_options
from gapless.domain.order import ending_of
from gapless.domain.request import names_end
from gapless_protocol import codes

SHORT_ID_BYTES: Final = 14
FOUR_BLANKS: Final = 0x20202020
Span = tuple[i64, i64]  # where a text starts and ends in the report's data


@final
class OrderReport:
    """Filled anew by each `read`. `id_base` is that of the partition's ledger.

    A fill or a cancel gives its order's price, options and client id only if `has_terms`. That holds for every
    report of an account with a FIX or web key.
    """

    def __init__(self, id_base: i64) -> None:
        self.id_base = id_base
        self.data = b""
        self.kind: i64 = 0  # for an echo, of the report inside it
        self.account: i64 = 0
        self.key_number: i64 = 0
        self.time_ns: i64 = 0
        self.order_id: i64 = 0  # for life; 0 for an order that was rejected
        self.reference: i64 = 0  # the public one, which changes with its priority
        self.ref: i64 = 0
        self.client_id: Span = (0, 0)  # of the request that this answers, or else of the order
        self.old_client_id: Span = (0, 0)  # for a cancel or a replace with an id of its own: the order's until now
        self.instrument: i64 = 0
        self.symbol: Span = (0, 0)  # as asked, if it is no instrument's
        self.side: i64 = 0
        self.has_terms = False
        self.price: i64 = 0  # the worst, for a market order that was accepted
        self.pricing: i64 = 0
        self.time_in_force: i64 = 0
        self.options: Options = PLAIN
        self.entered_ns: i64 = 0  # 0 if not recorded
        self.quantity: i64 = 0  # with its fills; a cancel that ends the order does not lessen it
        self.open: i64 = 0
        self.filled: i64 = 0
        self.value: i64 = 0  # the sum of price times lots over its fills
        self.last_quantity: i64 = 0  # filled or taken away by this report
        self.last_price: i64 = 0
        self.liquidity: i64 = 0
        self.match: i64 = 0
        self.fee: Amount = (0, 0)
        self.tax: Amount = (0, 0)
        self.reason: i64 = 0  # of a cancel, a rejection or a refusal
        self.ending: i64 = 0  # see `ending_of`; 0 unless the order is known to have ended
        self.command: i64 = 0  # the kind that was rejected or refused

    def read(self, data: bytes, at: i64) -> bool:
        """Returns False if the report is about no order and no failed request."""
        kind = reports.header_kind(data, at)
        if kind == kinds.ECHOED:
            self.read(data, names_end(data, at + reports.HEADER_SIZE))
            self.key_number = reports.header_key(data, at)
            self._rename(_own_id(data, at + reports.HEADER_SIZE))
            return True
        self._begin(kind, data, at)
        if kind == kinds.REJECTED or kind == kinds.REFUSED:
            self._read_failure(data, at)
            return True
        if kinds.places_order(kind):
            self._read_placed(data, at)
        elif kind == kinds.EXECUTED:
            self._read_executed(data, at)
        elif kinds.reduces_order(kind):
            self._read_reduced(data, at)
        elif kind == kinds.MOVED or kind == kinds.REFILLED:
            self._read_moved(data, at)
        else:
            return False
        self.order_id = self.id_base + self.reference
        if reports.header_has_details(data, at):
            self._read_details(data, details.start(kind, data, at))
        is_ended = self.open == 0 and kinds.reduces_order(kind) and self.reason != codes.CANCELED_AMOUNT_REACHED
        self.quantity = self.filled + (self.last_quantity if is_ended else self.open)
        if self.open == 0:
            self.ending = ending_of(kind, self.reason, self.filled)
        return True

    def read_broken(self, data: bytes, at: i64) -> bool:
        """In place of `read`, for one side of a busted trade. Its order's sums no longer count that."""
        if reports.header_kind(data, at) != kinds.BROKEN:
            return False
        self._begin(kinds.BROKEN, data, at)
        start = at + reports.BROKEN_SIZE
        self.order_id = reports.broken_order_id(data, at)
        self.ref = reports.broken_ref(data, at)
        self.client_id = (start, start + reports.broken_client_id_length(data, at))
        self.instrument = reports.broken_instrument(data, at)
        self.side = reports.broken_side(data, at)
        self.last_quantity = reports.broken_quantity(data, at)
        self.last_price = reports.broken_price(data, at)
        self.match = reports.broken_match(data, at)
        self.fee = reports.broken_fee(data, at)
        self.tax = reports.broken_tax(data, at)
        self.open = reports.broken_open(data, at)
        self.filled = reports.broken_filled(data, at)
        self.value = reports.broken_value(data, at)
        self.quantity = reports.broken_order_quantity(data, at)
        self.ending = reports.broken_ending(data, at)
        return True

    def text(self, span: Span) -> bytes:
        return self.data[span[0] : span[1]]

    def own_client_id(self) -> bytes:
        """The order's, also where a cancel has one of its own."""
        has_two = self.kind != kinds.REPLACED and self.old_client_id[1] > self.old_client_id[0]
        return self.text(self.old_client_id if has_two else self.client_id)

    def _begin(self, kind: i64, data: bytes, at: i64) -> None:
        self.data = data
        self.kind = kind
        self.account = reports.header_account(data, at)
        self.key_number = reports.header_key(data, at)
        self.time_ns = reports.header_time(data, at)
        self.client_id = (0, 0)
        self.old_client_id = (0, 0)
        self.symbol = (0, 0)
        self.fee = (0, 0)
        self.tax = (0, 0)
        self.has_terms = False
        self.options = PLAIN
        self.order_id = self.reference = self.instrument = self.side = self.entered_ns = self.ending = 0
        self.price = self.pricing = self.time_in_force = self.quantity = self.open = self.filled = self.value = 0
        self.last_quantity = self.last_price = self.liquidity = self.match = self.reason = self.command = 0

    def _read_placed(self, data: bytes, at: i64) -> None:
        fields = at + reports.PLACED_SIZE
        self.reference = reports.placed_order_id(data, at)
        self.ref = order_fields.order_ref(data, fields)
        self.instrument = order_fields.order_instrument(data, fields)
        self.side = order_fields.order_side(data, fields)
        self.open = order_fields.order_quantity(data, fields)
        self.has_terms = True
        self.price = order_fields.order_price(data, fields)
        self.pricing = order_fields.order_pricing(data, fields)
        self.time_in_force = order_fields.order_time_in_force(data, fields)
        self.client_id = _short_id(data, fields + order_fields.ORDER_CLIENT_ID_AT)
        if order_fields.order_appendage_length(data, fields):
            self.options = parse_options(order_fields.order_appendage(data, fields))

    def _read_executed(self, data: bytes, at: i64) -> None:
        self.reference = reports.executed_order_id(data, at)
        self.ref = reports.executed_ref(data, at)
        self.instrument = reports.executed_instrument(data, at)
        self.side = reports.executed_side(data, at)
        self.open = reports.executed_open(data, at)
        self.last_quantity = self.filled = reports.executed_quantity(data, at)
        self.last_price = reports.executed_price(data, at)
        self.value = self.last_price * self.filled
        self.liquidity = reports.executed_liquidity(data, at)
        self.match = reports.executed_match(data, at)
        self.fee = reports.executed_fee(data, at)
        self.tax = details.tax(data, at)

    def _read_reduced(self, data: bytes, at: i64) -> None:
        self.reference = reports.reduced_order_id(data, at)
        self.ref = reports.reduced_ref(data, at)
        self.instrument = reports.reduced_instrument(data, at)
        self.side = reports.reduced_side(data, at)
        self.open = reports.reduced_open(data, at)
        self.last_quantity = reports.reduced_quantity(data, at)
        self.reason = reports.reduced_reason(data, at)

    def _read_moved(self, data: bytes, at: i64) -> None:
        self.reference = reports.moved_order_id(data, at)
        self.ref = reports.moved_ref(data, at)
        self.instrument = reports.moved_instrument(data, at)
        self.side = reports.moved_side(data, at)
        self.open = reports.moved_open(data, at)
        self.price = reports.moved_price(data, at)

    def _read_details(self, data: bytes, at: i64) -> None:
        self.order_id = self.id_base + layout.progress_first_id(data, at)
        self.filled = layout.progress_filled(data, at)
        self.value = layout.progress_value(data, at)
        if layout.progress_has_terms(data, at) == 0:
            return
        at += layout.PROGRESS_SIZE
        self.has_terms = True
        self.entered_ns = layout.terms_entered(data, at)
        self.price = layout.terms_price(data, at)
        self.pricing = layout.terms_pricing(data, at)
        self.time_in_force = layout.terms_time_in_force(data, at)
        own = at + layout.TERMS_SIZE
        other = own + layout.terms_long_id_length(data, at)
        appendage = other + layout.terms_other_id_length(data, at)
        self.client_id = (own, other) if other > own else _short_id(data, at + layout.TERMS_CLIENT_ID_AT)
        if self.kind == kinds.REPLACED:
            self.old_client_id = (other, appendage)
        else:
            self._rename((other, appendage))
        if layout.terms_appendage_length(data, at):
            self.options = parse_options(data[appendage : appendage + layout.terms_appendage_length(data, at)])

    def _rename(self, request_id: Span) -> None:
        if request_id[1] > request_id[0]:
            self.old_client_id = self.client_id
            self.client_id = request_id

    def _read_failure(self, data: bytes, at: i64) -> None:
        if self.kind == kinds.REFUSED:
            self.reason = reports.refused_reason(data, at)
            self.open = reports.refused_open(data, at)
            self.filled = reports.refused_filled(data, at)
            self.ending = reports.refused_ending(data, at)
            at += reports.REFUSED_SIZE
        else:
            self.ref = reports.rejected_ref(data, at)
            self.reason = reports.rejected_reason(data, at)
            self.client_id = _short_id(data, at + reports.REJECTED_CLIENT_ID_AT)
            if reports.header_has_details(data, at) == 0:
                return
            at += reports.REJECTED_SIZE
        self.ref = layout.names_ref(data, at)
        self.order_id = layout.names_order_id(data, at)
        own, asked = _own_id(data, at), names_end(data, at)
        if own[1] > own[0]:
            self.client_id = own
        self.old_client_id = (own[1], asked)
        self.command = layout.asked_command(data, asked)
        self.instrument = layout.asked_instrument(data, asked)
        self.side = layout.asked_side(data, asked)
        self.quantity = layout.asked_quantity(data, asked)
        self.price = layout.asked_price(data, asked)
        self.pricing = layout.asked_pricing(data, asked)
        symbol = asked + layout.ASKED_SIZE
        self.symbol = (symbol, symbol + layout.asked_symbol_length(data, asked))


def _own_id(data: bytes, names_at: i64) -> Span:
    start = names_at + layout.NAMES_SIZE
    return start, start + layout.names_client_id_length(data, names_at)


def _short_id(data: bytes, start: i64) -> Span:
    end = start + SHORT_ID_BYTES
    while end - start >= 4 and read_i32_le(data, end - 4) == FOUR_BLANKS:
        end -= 4
    while end > start and (data[end - 1] == 0x20 or data[end - 1] == 0):
        end -= 1
    return start, end

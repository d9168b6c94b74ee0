"""What each application message of a client asks for."""

from collections.abc import Callable, Sequence
from typing import Final, final

from mypy_extensions import i64

from gapless.domain.ledger import Ledger
from gapless.domain.order import is_sell
from gapless.ports.fix import acceptor, securities, status, values
from gapless.ports.fix.acceptor import MAX_ECHO_BYTES, Acceptor
from gapless.ports.fix.executions import Executions, mass_cancel_refusal
from gapless.ports.fix.listings import Listings
from gapless.ports.fix.market_data import SUBSCRIBE, UNSUBSCRIBE, MarketData, Subscriber
from gapless.ports.fix.numbering import Numbering
from gapless.ports.fix.orders import Orders
from gapless.ports.fix.pacing import Paces
from gapless.ports.fix.status import Answers
from gapless_protocol import codes
from gapless_protocol.fix import tags
from gapless_protocol.fix.message import Message
from gapless_protocol.fix.writer import Draft, field

# MsgType
NEW_ORDER: Final = 0x44  # D
CANCEL: Final = 0x46  # F
REPLACE: Final = 0x47  # G
ORDER_STATUS: Final = 0x48  # H
MARKET_DATA: Final = 0x56  # V
SECURITY_STATUS: Final = 0x65  # e
BUSINESS_REJECT: Final = 0x6A  # j
MASS_CANCEL: Final = 0x71  # q
SECURITY_LIST: Final = 0x78  # x
MASS_STATUS: Final = 0x4146  # AF

# Of MassCancelRequestType and MassStatusReqType
ONE_SECURITY: Final = 1
ALL_ORDERS: Final = 7
# Of SecurityListRequestType
BY_SYMBOL: Final = 0
ALL_SECURITIES: Final = 4
UNKNOWN_SECURITY: Final = 2  # a BusinessRejectReason
ORDERS_PER_CREDIT: Final = 1_000  # that a mass status looks at


@final
class Requests:
    """All connections share it."""

    def __init__(self, ledgers: Sequence[Ledger], on_market_data: Callable[[], None] | None) -> None:
        self.message = Message()
        self.listings = Listings(ledgers)
        self.executions = Executions(ledgers, self.listings)
        self.orders = Orders(self.listings, self.message)
        self.market_data = MarketData(self.listings, on_market_data)
        self.statuses = securities.Statuses(ledgers)
        self.paces: dict[int, Paces] = {}  # by account

    def is_order(self) -> bool:
        """Whether the message goes to an engine. A query waits until all of those are answered."""
        kind = self.message.kind
        return kind == NEW_ORDER or kind == CANCEL or kind == REPLACE or kind == MASS_CANCEL

    def take_order(self, session: Acceptor, numbering: Numbering, utc_ns: i64) -> bool:
        """Returns False if the message must be offered again once answers have come."""
        kind = self.message.kind
        if session.next_in > numbering.last_in:
            session.reject_business(acceptor.OTHER_REASON, "the key has used up the numbers of this trading day")
            return True
        if numbering.alone_in and numbering.waits_for_alone(session.next_in):
            return False
        if kind == NEW_ORDER:
            is_taken = self.orders.enter(numbering, utc_ns)
        elif kind == CANCEL:
            is_taken = self.orders.cancel(numbering)
        elif kind == REPLACE:
            is_taken = self.orders.replace(numbering, utc_ns)
        else:
            is_taken = self._cancel_all(session, numbering)
        if is_taken:
            session.consume()
        return is_taken

    def take_query(self, client: Subscriber, session: Acceptor, numbering: Numbering) -> Answers | None:
        kind, answers = self.message.kind, None
        if kind == MASS_STATUS:
            return self._mass_status(session, numbering)
        if kind == ORDER_STATUS:
            answers = self._order_status(numbering)
        elif kind == SECURITY_LIST:
            answers = self._security_list()
        elif kind == SECURITY_STATUS:
            self._security_status(client)
        elif kind == MARKET_DATA:
            self.market_data.take(client, numbering.sources[0].session.account_number, self.message)
        elif kind != BUSINESS_REJECT:
            session.reject_business(acceptor.UNSUPPORTED_MESSAGE, "this message type is not served")
            return None
        session.consume()
        return answers

    def leave(self, client: Subscriber) -> None:
        self.market_data.leave(client)
        self.statuses.leave(client)

    def _cancel_all(self, session: Acceptor, numbering: Numbering) -> bool:
        message = self.message
        scope, side = message.value(tags.MASS_CANCEL_REQUEST_TYPE) - 0x30, values.side(message.value(tags.SIDE))
        listing = self.listings.named(message) if scope == ONE_SECURITY else None
        if scope == ONE_SECURITY and listing is None:
            reason, text = 1, "invalid_symbol"
        elif scope != ONE_SECURITY and (scope != ALL_ORDERS or message.has(tags.SYMBOL)):
            reason, text = 0, "MassCancelRequestType must be 1 with a Symbol, or 7 without"
        elif message.has(tags.SIDE) and side != codes.BUY and not is_sell(side):
            reason, text = 99, "invalid_side"
        else:
            return self.orders.cancel_all(numbering, listing)
        fields = mass_cancel_refusal(
            self._echo(tags.CL_ORD_ID), self._echo(tags.MASS_CANCEL_REQUEST_TYPE), reason, text
        )
        session.drafts.append(Draft(b"r", fields))
        return True

    def _order_status(self, numbering: Numbering) -> Answers:
        client_id = self._echo(tags.CL_ORD_ID)
        order_id = self.orders.order_id(len(numbering.sources))
        index = order_id // codes.PARTITION_IDS if order_id else self.orders.partition_of(numbering, client_id)
        asked = field(tags.CL_ORD_ID, client_id) + field(tags.SIDE, self._echo(tags.SIDE))
        asked += field(tags.SYMBOL, self._echo(tags.SYMBOL) or values.NO_SYMBOL)
        echo = field(tags.ORD_STATUS_REQ_ID, self._echo(tags.ORD_STATUS_REQ_ID))
        return status.order_status(self.listings, numbering.sources[index], order_id, client_id, echo, asked)

    def _mass_status(self, session: Acceptor, numbering: Numbering) -> Answers | None:
        message, home = self.message, numbering.sources[0]
        scope = message.value(tags.MASS_STATUS_REQ_TYPE)
        listing = self.listings.named(message) if scope == ONE_SECURITY else None
        key = home.session.stream.key
        if key is not None and key.for_firm:  # an empty answer would say that its accounts have no orders
            session.reject_business(acceptor.OTHER_REASON, "a firm's key has no mass status; use a key of the account")
            return None
        if scope != ONE_SECURITY and scope != ALL_ORDERS:
            session.reject_business(acceptor.OTHER_REASON, "MassStatusReqType must be 1 or 7")
            return None
        if scope == ONE_SECURITY and listing is None:
            session.reject_business(UNKNOWN_SECURITY, "invalid_symbol")
            return None
        count = sum([int(source.session.attachment.account.orders.count) for source in numbering.sources])
        home.partition.throttle.charge(home.session, count // ORDERS_PER_CREDIT)
        side = values.side(message.value(tags.SIDE)) if message.has(tags.SIDE) else i64(0)
        echo = field(tags.MASS_STATUS_REQ_ID, self._echo(tags.MASS_STATUS_REQ_ID))
        session.consume()
        return status.mass_status(self.listings, numbering.sources, listing, side, echo)

    def _security_list(self) -> Answers:
        request_id, scope = self._echo(tags.SECURITY_REQ_ID), self.message.value(tags.SECURITY_LIST_REQUEST_TYPE)
        if scope != BY_SYMBOL and scope != ALL_SECURITIES:
            return iter([securities.no_security_list(request_id, securities.UNSUPPORTED)])
        listings = self.listings.listed()
        if scope == BY_SYMBOL and self.message.has(tags.SYMBOL):
            named = self.listings.named(self.message)
            listings = [] if named is None else [named]
        if not listings:
            return iter([securities.no_security_list(request_id, securities.NONE_FOUND)])
        return securities.security_list(request_id, listings)

    def _security_status(self, client: Subscriber) -> None:
        request_id, listing = self._echo(tags.SECURITY_STATUS_REQ_ID), self.listings.named(self.message)
        kind = self.message.value(tags.SUBSCRIPTION_REQUEST_TYPE)
        if listing is None:
            client.send(securities.unknown_security(request_id, self._echo(tags.SYMBOL)))
        elif kind == UNSUBSCRIBE:
            self.statuses.unsubscribe(client, listing)
        else:
            self.statuses.tell(client, listing, request_id, kind == SUBSCRIBE)

    def _echo(self, tag: i64) -> bytes:
        return self.message.text(tag)[:MAX_ECHO_BYTES]

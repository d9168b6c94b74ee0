"""What a web process and a gateway tell each other. A frame is a JSON list of these messages.

The link starts at `gateway.control`, with `HELLO` as its first frame. It carries many sessions, each of one key.
Prices are in steps and quantities in lots.
"""

from enum import IntEnum, auto

import msgspec

from gapless.domain import changes

HELLO = b"web link 1"
MAX_LISTED = 10_000  # fills or orders in one answer


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Open(Message):
    """Logs the key in on every partition."""

    session: int
    key: str
    customer: str  # for a firm's key
    address: str
    takes_over: bool


class Close(Message):
    session: int


class Watch(Message):
    """Turns the session's `Event`s and `BalancesChanged` on or off."""

    session: int
    is_on: bool


class SendVenues(Message):
    session: int = 0


class Request(Message, kw_only=True):
    """Gets one `Answer` or `Failure`. One with a mark, which comes from its signature, is carried out only once."""

    id: int = 0
    session: int = 0
    partition: int = 0
    mark: int = 0
    expires_s: int = 0


class Place(Request):
    instrument: int
    side: int
    lots: int
    price: int  # 0 for a market order
    time_in_force: int
    appendage: bytes
    client_id: str


class Cancel(Request):
    instrument: int
    order_id: int
    client_id: str


class CancelAll(Request):
    instrument: int


class Read(Request):
    """Waits for the account's commands in flight, and then answers with nothing. Its subclasses answer with more."""


class ReadOrder(Read):
    """An open one."""

    instrument: int
    order_id: int
    client_id: str


class ReadOrders(Read):
    instrument: int  # 0 for all


class ReadBalances(Read):
    pass


class OrderState(msgspec.Struct, array_like=True, gc=False):
    instrument: int
    order_id: int
    client_id: str
    side: int
    price: int  # 0 for a market order
    time_in_force: int
    appendage: bytes
    quantity: int
    open: int
    filled: int
    value: int  # the sum of price times lots over its fills
    entered_ns: int
    updated_ns: int
    cancel_reason: int
    is_waiting: bool  # for its stop price


class Fill(msgspec.Struct, array_like=True, gc=False):
    trade: int
    price: int
    lots: int
    fee: int  # with any tax, in the quote asset
    is_maker: bool


class Balance(msgspec.Struct, array_like=True, gc=False):
    asset: int
    total: int
    held: int


class Answer(Message):
    id: int
    orders: list[OrderState]
    fills: list[Fill]
    balances: list[Balance]


class Cause(IntEnum):
    """Each but the last says that nothing was done."""

    REJECTED = auto()
    REPLAYED = auto()
    WOULD_TRIGGER = auto()
    THROTTLED = auto()
    TOO_MANY_TO_LIST = auto()
    NOT_SENT = auto()
    UNKNOWN_OUTCOME = auto()


class Failure(Message):
    id: int
    cause: Cause
    reason: int = 0  # of a rejection


class Opened(Message):
    """Sent again when any of this changes."""

    session: int
    key: changes.KeySet
    account: changes.AccountSet
    delay_ms: int  # a sandbox's fault


class Ended(Message):
    """Its requests have all been answered."""

    session: int
    is_denied: bool
    cause: str


class Event(Message):
    session: int
    partition: int
    seq: int
    kind: int  # of the report
    order: OrderState
    fill: Fill | None


class BalancesChanged(Message):
    session: int
    time_ns: int
    balances: list[Balance]


class Deposited(Message):
    """Or withdrawn, if the amount is negative."""

    session: int
    time_ns: int
    asset: int
    amount: int


class Venues(Message):
    """A snapshot of each partition, without accounts. It comes first, and again after `SendVenues`."""

    snapshots: list[bytes]


class VenueChanged(Message):
    partition: int
    change: changes.AnyChange


ToGateway = (
    Open | Close | Watch | SendVenues | Place | Cancel | CancelAll | Read | ReadOrder | ReadOrders | ReadBalances
)
ToWeb = Answer | Failure | Opened | Ended | Event | BalancesChanged | Deposited | Venues | VenueChanged

encode = msgspec.json.Encoder().encode
decode_at_gateway = msgspec.json.Decoder(list[ToGateway]).decode
decode_at_web = msgspec.json.Decoder(list[ToWeb]).decode

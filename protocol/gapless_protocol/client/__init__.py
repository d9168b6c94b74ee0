"""Order entry: decimals in and out, and no order lost or doubled by a broken connection."""

from gapless_protocol.client.blocking import BlockingClient
from gapless_protocol.client.calls import OrderState
from gapless_protocol.client.errors import (
    BacklogError,
    ClientError,
    ClosedError,
    DisplacedError,
    LoginError,
    OutcomeUnknownError,
    RejectedError,
)
from gapless_protocol.client.firm import Copy, follow_firm
from gapless_protocol.client.options import Options
from gapless_protocol.client.orders import Balance, Event, Instrument, Order
from gapless_protocol.client.trading import Client

__all__ = [
    "BacklogError",
    "Balance",
    "BlockingClient",
    "Client",
    "ClientError",
    "ClosedError",
    "Copy",
    "DisplacedError",
    "Event",
    "Instrument",
    "LoginError",
    "Options",
    "Order",
    "OrderState",
    "OutcomeUnknownError",
    "RejectedError",
    "follow_firm",
]

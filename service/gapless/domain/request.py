"""A request's names, and what it asked for if it failed. Commands and reports carry both in the same bytes."""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import details

KEPT_BYTES: Final = 128  # of a text that is too long to be valid; cut there, it still is


def _kept(text: bytes) -> bytes:
    return text if len(text) <= KEPT_BYTES else text[:KEPT_BYTES]


@final
class Request:
    """Filled anew for each use."""

    def __init__(self) -> None:
        self.ref: i64 = 0
        self.client_id = b""
        # The order that it is about
        self.owner: i64 = 0
        self.order_id: i64 = 0
        self.old_client_id = b""
        # What it asked for
        self.command: i64 = 0
        self.instrument: i64 = 0
        self.symbol = b""
        self.side: i64 = 0
        self.quantity: i64 = 0
        self.price: i64 = 0
        self.pricing: i64 = 0

    def name(self, ref: i64, client_id: bytes, owner: i64) -> None:
        self.ref = ref
        self.client_id = _kept(client_id)
        self.about(owner, 0, b"")

    def about(self, owner: i64, order_id: i64, old_client_id: bytes) -> None:
        self.owner = owner
        self.order_id = order_id
        self.old_client_id = _kept(old_client_id)

    def ask(self, command: i64, instrument: i64, symbol: bytes, side: i64, quantity: i64) -> None:
        self.command = command
        self.instrument = instrument
        self.symbol = _kept(symbol)
        self.side = side
        self.quantity = quantity
        self.at_price(kinds.LIMIT, 0)

    def at_price(self, pricing: i64, price: i64) -> None:
        self.pricing = kinds.LIMIT if pricing == kinds.LIMIT else kinds.MARKET
        self.price = price if pricing == kinds.LIMIT else i64(0)

    def names_size(self) -> i64:
        return details.NAMES_SIZE + len(self.client_id) + len(self.old_client_id)

    def write_names(self, out: BytesWriter) -> None:
        details.write_names(out, self.ref, self.order_id, self.owner, len(self.client_id), len(self.old_client_id))
        out.write(self.client_id)
        out.write(self.old_client_id)

    def read_names(self, data: bytes, at: i64) -> None:
        start = at + details.NAMES_SIZE
        middle = start + details.names_client_id_length(data, at)
        self.ref = details.names_ref(data, at)
        self.client_id = data[start:middle]
        self.about(details.names_owner(data, at), details.names_order_id(data, at), data[middle : names_end(data, at)])

    def size(self) -> i64:
        return self.names_size() + details.ASKED_SIZE + len(self.symbol)

    def write(self, out: BytesWriter) -> None:
        self.write_names(out)
        details.write_asked(
            out, self.command, self.instrument, self.side, self.quantity, self.price, self.pricing, self.symbol
        )

    def read(self, data: bytes, at: i64) -> None:
        self.read_names(data, at)
        at = names_end(data, at)
        self.ask(
            details.asked_command(data, at),
            details.asked_instrument(data, at),
            details.asked_symbol(data, at),
            details.asked_side(data, at),
            details.asked_quantity(data, at),
        )
        self.at_price(details.asked_pricing(data, at), details.asked_price(data, at))


def names_end(data: bytes, at: i64) -> i64:
    texts = details.names_client_id_length(data, at) + details.names_old_client_id_length(data, at)
    return at + details.NAMES_SIZE + texts

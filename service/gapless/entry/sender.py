"""Writes a session's commands. A port passes orders to `PreTrade`, and all its other requests here.

`ref` is a request's own number, which must be above its key's last. A web key gives 0, and so may any cancel.
"""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import commands
from gapless.domain.commands import bare
from gapless.domain.order import Order, order_key
from gapless.domain.request import Request
from gapless.domain.young_orders import YoungOrders
from gapless.entry.in_flight import InFlight
from gapless.entry.session import Session
from gapless_protocol import rejections
from gapless_protocol.text import pack_client_id

NO_CLIENT_ID = pack_client_id("")  # not Final: compiled, a final tuple of native integers reads as unset


@final
class Sender:
    def __init__(self, in_flight: InFlight, young_orders: YoungOrders) -> None:
        self.in_flight: Final = in_flight
        self.young_orders = young_orders
        self.ledger = young_orders.ledger
        self.request = Request()

    def takes_order_ids(self, session: Session) -> bool:
        """Ask before naming an order by its lifelong id. If not, offer the request again once answers have come.

        Such ids need an index of the account's orders. We and the engine build ours in step, a part for each command.
        """
        attachment = session.attachment
        if not attachment.is_indexed and not self.in_flight.is_unanswered(attachment.index_number):
            self.young_orders.build_all()
            attachment.is_indexed = attachment.account.index_some()
            self.in_flight.add(bare(kinds.INDEX, attachment.account.number))
            attachment.index_number = self.in_flight.outbox.last_number
        return attachment.is_indexed

    def find(self, session: Session, order_id: i64, client_id: bytes) -> Order | None:
        """An open order: any of the account's by its lifelong id, or with 0, the key's own by its client id."""
        self.young_orders.build_all()
        return self.ledger.named_order(session.attachment.account, session.stream, order_id, client_id)

    def find_own(self, session: Session, ref: i64) -> Order | None:
        """The key's open order with that UserRefNum."""
        self.young_orders.build_all()
        return session.attachment.account.order(order_key(session.key_number, ref))

    def enter(self, session: Session, order: Order) -> None:
        """For `PreTrade` alone, as is `replace`."""
        size = commands.HEADER_SIZE + order.fields_size()
        if len(order.long_id) == 0:
            order.write_fields(self.in_flight.begin(session, kinds.ENTER, size))
            return
        self.request.name(order.key, order.long_id, session.key_number)
        out = self._begin_named(session, kinds.ENTER, size)
        order.write_fields(out)
        self.request.write_names(out)

    def replace(self, session: Session, order: Order, old: Order) -> None:
        size = commands.REPLACE_SIZE + order.fields_size()
        is_plain = len(order.long_id) == 0 and session.stream.is_ouch and old.owner() == session.key_number
        if is_plain:
            out = self.in_flight.begin(session, kinds.REPLACE, size)
        else:
            self._name_replace(order, old)
            out = self._begin_named(session, kinds.REPLACE, size)
        commands.write_replace(out, old.ref())
        order.write_fields(out)
        if not is_plain:
            self.request.write_names(out)
        self.note_freeing(session)

    def resize(self, session: Session, kind: i64, order_ref: i64, quantity: i64, side: i64) -> None:
        """A cancel or a modify of the key's own order with that UserRefNum."""
        commands.write_resize(self.in_flight.begin(session, kind, commands.RESIZE_SIZE), order_ref, quantity, side)
        self.note_freeing(session)

    def cancel(
        self, session: Session, ref: i64, client_id: bytes, order_id: i64, old_client_id: bytes, quantity: i64 = 0
    ) -> None:
        """Names its order as `find` does, but that may still be in flight. `quantity` is OUCH's intended size."""
        self.request.name(ref, client_id, session.key_number)
        self.request.about(session.key_number, order_id, old_client_id)
        out = self._begin_named(session, kinds.CANCEL, commands.RESIZE_SIZE)
        commands.write_resize(out, 0, quantity, 0)
        self.request.write_names(out)
        self.note_freeing(session)

    def control(
        self, session: Session, kind: i64, ref: i64, client_id: bytes, firm: i64, symbol: i64, appendage: bytes
    ) -> None:
        """A mass cancel, a disable or an enable."""
        self.request.name(ref, client_id, session.key_number)
        out = self._begin_named(session, kind, commands.CONTROL_SIZE + len(appendage))
        commands.write_control(out, ref, firm, symbol, appendage)
        self.request.write_names(out)
        self.note_freeing(session)

    def reject(self, session: Session, order: Order, reason: i64, instrument: i64, symbol: bytes = b"") -> None:
        """A rejection passes through the engine too, so that it has its place in the replay."""
        self.request.name(order.key, order.long_id, session.key_number)
        self._reject_order(session, kinds.ENTER, order, 0, reason, instrument, symbol)

    def reject_replace(self, session: Session, order: Order, old: Order, reason: i64, spares_old: bool) -> None:
        """Unless it `spares_old`, an OUCH key's invalid replace cancels its order."""
        self._name_replace(order, old)
        old_ref = i64(0) if spares_old and session.stream.is_ouch else old.ref()
        self._reject_order(session, kinds.REPLACE, order, old_ref, reason, old.instrument, b"")

    def refuse_replace(self, session: Session, order: Order, old_ref: i64, order_id: i64, old_client_id: bytes) -> None:
        """Of an order that is not open."""
        self.request.name(order.key, order.long_id, session.key_number)
        self.request.about(session.key_number, order_id, old_client_id)
        self._reject_order(session, kinds.REPLACE, order, old_ref, rejections.UNKNOWN_ORDER, 0, b"")

    def reject_control(
        self, session: Session, kind: i64, ref: i64, client_id: bytes, reason: i64, symbol: bytes
    ) -> None:
        self.request.name(ref, client_id, session.key_number)
        self.request.ask(kind, 0, symbol, 0, 0)
        self._reject(session, 0, reason, NO_CLIENT_ID)

    def note_freeing(self, session: Session) -> None:
        """The latest command may free funds, so an order that lacks them waits for its answer."""
        session.attachment.freeing_number = session.attachment.last_number

    def _name_replace(self, order: Order, old: Order) -> None:
        self.request.name(order.key, order.long_id, 0)
        self.request.about(old.owner(), self.ledger.lifelong_id(old), old.long_id)

    def _begin_named(self, session: Session, kind: i64, size: i64) -> BytesWriter:
        return self.in_flight.begin_with_details(session, kind, size + self.request.names_size())

    def _reject_order(
        self, session: Session, command: i64, order: Order, old_ref: i64, reason: i64, instrument: i64, symbol: bytes
    ) -> None:
        self.request.ask(command, instrument, symbol, order.side, order.open)
        self.request.at_price(i64(order.pricing), order.price)
        self._reject(session, old_ref, reason, order.client_id)

    def _reject(self, session: Session, old_ref: i64, reason: i64, client_id: tuple[i64, i64]) -> None:
        out = self.in_flight.begin_with_details(session, kinds.REJECT, commands.REJECT_SIZE + self.request.size())
        commands.write_reject(out, self.request.ref, old_ref, reason, client_id)
        self.request.write(out)

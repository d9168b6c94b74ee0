"""Reports a request that takes no effect, with what it asked for."""

from typing import final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.codecs import commands, order_fields
from gapless.domain.keys import Stream
from gapless.domain.order import Order, fields_end
from gapless.domain.request import Request
from gapless.engine.reporter import Reporter
from gapless_protocol import rejections


@final
class Refusals:
    """Each method that takes `data` and `at` takes the command."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.request = Request()

    def read_names(self, stream: Stream, data: bytes, at: i64, names_at: i64, ref: i64) -> Request:
        if commands.header_has_details(data, at):
            self.request.read_names(data, names_at)
        else:
            self.request.name(ref, b"", stream.key_number)
        return self.request

    def order(
        self, account: Account, stream: Stream, reason: i64, old: Order | None, data: bytes, at: i64, fields: i64
    ) -> None:
        request = self.read_names(stream, data, at, fields_end(data, fields), order_fields.order_ref(data, fields))
        request.ask(
            kinds.ENTER if fields == at + commands.HEADER_SIZE else kinds.REPLACE,
            order_fields.order_instrument(data, fields),
            b"",
            order_fields.order_side(data, fields),
            order_fields.order_quantity(data, fields),
        )
        request.at_price(order_fields.order_pricing(data, fields), order_fields.order_price(data, fields))
        old_ref = commands.replace_old_ref(data, at) if request.command == kinds.REPLACE else i64(0)
        self.turn_down(account, stream, reason, old_ref, old, order_fields.order_client_id(data, fields))

    def resize(self, account: Account, stream: Stream, reason: i64, order: Order | None, data: bytes, at: i64) -> None:
        request = self.read_names(stream, data, at, at + commands.RESIZE_SIZE, 0)
        side, quantity = commands.resize_side(data, at), commands.resize_quantity(data, at)
        request.ask(commands.header_kind(data, at), 0, b"", side, quantity)
        self._describe(order)
        self.reporter.refused(account, stream, reason, commands.resize_ref(data, at), order, request)

    def turn_down(
        self, account: Account, stream: Stream, reason: i64, old_ref: i64, old: Order | None, client_id: tuple[i64, i64]
    ) -> None:
        """Of the request that was read last. OUCH rejects a replace as it does an order, and ignores a void one."""
        request = self.request
        self._describe(old)
        if kinds.carries_order(request.command) and stream.has_used(request.client_id):
            reason = rejections.REPEATED_CLIENT_ID  # whatever else is wrong, a retry must learn that it is one
        if reason == rejections.UNKNOWN_ORDER or (request.command == kinds.REPLACE and not stream.is_ouch):
            self.reporter.refused(account, stream, reason, old_ref, old, request)
        else:
            self.reporter.rejected(account, stream, reason, client_id, request)

    def _describe(self, order: Order | None) -> None:
        if order is not None:
            request = self.request
            request.about(order.owner(), self.reporter.ledger.lifelong_id(order), order.long_id)
            request.instrument = order.instrument
            request.side = request.side or order.side

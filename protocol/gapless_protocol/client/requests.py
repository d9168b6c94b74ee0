"""The requests that await an answer, and their bytes.

A request gets its UserRefNum when it is first written. After a new login nothing is written until the missed messages
have been read. The exchange refuses whatever the old connection still had in flight, so a request that is unanswered
then has had no effect, and is written again.
"""

import math
from typing import final

from librt.strings import BytesWriter, write_u16_be
from mypy_extensions import i64, u16

from gapless_protocol import codes, soup
from gapless_protocol.appendage import element
from gapless_protocol.client.orders import (
    ACCOUNT_ORDERS,
    BALANCES,
    CANCEL,
    CANCEL_BY_ID,
    DIRECTORY,
    DISABLE,
    ENTER,
    MASS_CANCEL,
    REPLACE,
    Order,
    Request,
)
from gapless_protocol.codecs import ouch
from gapless_protocol.text import BLANK_FIRM


@final
class Requests:
    def __init__(self) -> None:
        self.pending: dict[Request, None] = {}  # a dict, for its order
        self.by_ref: dict[int, Request] = {}
        self.unsent: dict[Order, Request] = {}  # orders made while offline, which a cancel can still hold back
        self.queries: list[Request] = []  # written on this connection; replies come in the same order
        self.settled: list[object] = []  # requests and orders whose waiters can now be woken
        self.out = BytesWriter()
        self.live = False
        self.now_s = 0.0  # on the monotonic clock; the shell sets it before it adds requests
        self.max_queue_s = math.inf
        self.confirmed_ref: i64 = 0  # the highest UserRefNum that the exchange has sent us
        self.used_ref: i64 = 0  # the highest that is confirmed, or was sent on this connection

    def add(self, request: Request) -> None:
        """Makes it wholly or not at all. Where this module is not compiled, Ctrl-C can come at any line."""
        request.made_s = self.now_s
        order, size = request.order, i64(len(self.out))
        newest_ref = i64(0) if order is None else order.newest_ref
        try:
            self.pending[request] = None
            if order is not None and request.kind != ENTER:
                if order.changes is None:
                    order.changes = [request]
                else:
                    order.changes.append(request)
            if self.live:
                self._write(request)
            elif order is not None and request.kind == ENTER:
                self.unsent[order] = request
        except BaseException:
            self._take_back(request, size, newest_ref)
            raise

    def probe(self, kind: i64 = BALANCES) -> None:
        """Sends a query that nobody awaits, unless one is pending. Its answer shows that the engine is there."""
        if self.live and not any(query.kind == kind for query in self.queries):
            self._write(Request(kind, None))

    def answer(self, request: Request, rejection: str) -> None:
        request.answered = True
        request.rejection = rejection
        del self.pending[request]
        self.release_ref(request)
        if request.watched:
            self.settled.append(request)

    def release_ref(self, request: Request) -> None:
        if request.ref:
            del self.by_ref[request.ref]
            request.ref = 0

    def note_ref(self, ref: i64) -> None:
        if self.confirmed_ref < ref < codes.FIRST_CARRIED_REF:
            self.confirmed_ref = ref

    def take_output(self) -> bytes:
        data = self.out.getvalue()
        self.out.truncate(0)
        return data

    def go_offline(self) -> None:
        self.live = False
        self.queries = []
        self.out.truncate(0)

    def requeue(self) -> None:
        """Keeps the unanswered requests for the next session. The one that ended did not act on them."""
        self.go_offline()
        for request in self.pending:
            self.release_ref(request)
            request.sent = False
            if request.kind == ENTER and request.order is not None:
                request.order.ref = 0
                self.unsent[request.order] = request

    def go_live(self) -> None:
        self.live = True
        self.unsent = {}
        self.used_ref = self.confirmed_ref
        for request in self.pending:
            self.release_ref(request)
            if request.order is not None:
                request.order.newest_ref = request.order.ref
        for request in self.pending:
            self._write(request)

    def retarget(self, order: Order) -> None:
        """After a rejected replace, resends the later changes, which named the replacement that was never made."""
        order.newest_ref = order.ref
        for request in order.changes or []:
            self.release_ref(request)
            del self.pending[request]
            self.pending[request] = None
            if self.live:
                self._write(request)
                for query in self.queries:
                    query.overtaken = True

    def answer_query(self, rejection: str = "") -> None:
        """An answered query shows that all earlier requests are answered. If one was resent after it, asks again."""
        query = self.queries.pop(0)
        if query not in self.pending:  # a probe
            return
        if query.overtaken and query.kind != CANCEL_BY_ID:
            query.overtaken = False
            del self.pending[query]
            self.add(query)
        else:
            self.answer(query, rejection)

    def _take_back(self, request: Request, size: i64, newest_ref: i64) -> None:
        """Its UserRefNum stays unused: they need only ascend."""
        self.out.truncate(size)
        self.pending.pop(request, None)
        self.by_ref.pop(request.ref, None)
        self.queries = [query for query in self.queries if query is not request]
        order = request.order
        if order is not None:
            order.newest_ref = newest_ref
            if request.kind == ENTER:
                self.unsent.pop(order, None)
            elif order.changes is not None:
                kept = [change for change in order.changes if change is not request]
                order.changes = kept if kept else None

    def _assign_ref(self, request: Request) -> i64:
        self.used_ref += 1
        request.ref = self.used_ref
        self.by_ref[request.ref] = request
        return request.ref

    def _write(self, request: Request) -> None:
        request.sent = True
        out, order, handling = self.out, request.order, request.handling
        if order is None:
            self._write_control(request)
        elif request.kind == ENTER:
            order.ref = order.newest_ref = self._assign_ref(request)
            handling = order.handling
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.ENTER_SIZE + len(handling.appendage))
            ouch.write_enter(
                out,
                order.ref,
                order.side_code,
                order.lots,
                order.instrument.word,
                order.price_units,
                handling.time_in_force,
                handling.display,
                handling.capacity,
                codes.NO,
                handling.cross,
                order.client_id_words,
                handling.appendage,
            )
        elif request.kind == CANCEL:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.CANCEL_SIZE)
            ouch.write_cancel(out, order.newest_ref, max(request.lots - order.uncounted_lots, 0) if request.lots else 0)
        elif request.kind == REPLACE:
            old_ref = order.newest_ref
            order.newest_ref = self._assign_ref(request)
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.REPLACE_SIZE + len(handling.appendage))
            ouch.write_replace(
                out,
                old_ref,
                request.ref,
                max(request.lots - order.uncounted_lots, 0),
                request.price_units,
                handling.time_in_force,
                handling.display,
                codes.NO,
                order.client_id_words,
                handling.appendage,
            )

    def _write_control(self, request: Request) -> None:
        out = self.out
        if request.kind == BALANCES or request.kind == DIRECTORY:
            self.queries.append(request)
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.BALANCE_QUERY_SIZE)
            if request.kind == BALANCES:
                ouch.write_balance_query(out)
            else:
                ouch.write_directory_query(out)
        elif request.kind == ACCOUNT_ORDERS:
            self.queries.append(request)
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.ACCOUNT_ORDERS_QUERY_SIZE)
            ouch.write_account_orders_query(out)
        elif request.kind == CANCEL_BY_ID:
            self.queries.append(request)
            appendage = element(codes.TAG_ORDER_ID, int(request.symbol).to_bytes(8, "big"))
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.CANCEL_SIZE + soup.LENGTH_BYTES + len(appendage))
            ouch.write_cancel(out, 0, 0)
            write_u16_be(out, u16(len(appendage)))
            out.write(appendage)
        elif request.kind == MASS_CANCEL:
            appendage = request.handling.appendage
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.MASS_CANCEL_SIZE + len(appendage))
            ouch.write_mass_cancel(out, self._assign_ref(request), BLANK_FIRM, request.symbol, appendage)
        else:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.DISABLE_SIZE)
            if request.kind == DISABLE:
                ouch.write_disable(out, self._assign_ref(request), BLANK_FIRM, b"")
            else:
                ouch.write_enable(out, self._assign_ref(request), BLANK_FIRM, b"")

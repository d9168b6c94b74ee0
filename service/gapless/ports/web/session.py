"""One web key on one partition: its requests wait their turn, become commands, and are answered from the reports."""

from collections import deque
from typing import Final, Protocol, final

from mypy_extensions import i64, u8

from gapless.domain import commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.options import parse_options
from gapless.domain.order import Order
from gapless.domain.order_report import OrderReport
from gapless.domain.order_walk import OrderWalk
from gapless.entry import session as states
from gapless.entry.partition import Partition
from gapless.entry.sender import NO_CLIENT_ID
from gapless.entry.session import Ending, Session
from gapless.ports.web import views
from gapless.ports.web.replays import Replays
from gapless.ports.web.user_stream import UserStream
from gapless.rpc import web_link
from gapless.rpc.web_link import MAX_LISTED, Answer, Cause, Failure, Message, Request
from gapless_protocol import codes, rejections
from gapless_protocol.text import BLANK_FIRM

MAX_WAITING: Final = 16_384  # requests of one session that are not sent yet, or are reads
WORKING_PATIENCE_NS: Final = 1_000_000_000  # then an accepted order is answered as it stands
# What a list of open orders is charged to the budget, as bytes of a reply
LOOKED_AT_BYTES: Final = 2
LISTED_BYTES: Final = 40
CHANGES: Final = (web_link.Place, web_link.Cancel, web_link.CancelAll)


class Owner(Protocol):
    def note_busy(self, session: "WebSession") -> None: ...
    def on_opened(self, session_id: int) -> None: ...
    def end(self, session_id: int, is_denied: bool, cause: str) -> None: ...


@final
class Pending:
    """A request that waits for a command's answer."""

    def __init__(self, request: Request, number: i64, since_ns: i64) -> None:
        self.request = request
        self.number = number
        self.since_ns = since_ns
        self.answer = Answer(request.id, [], [], [])
        self.walk: OrderWalk | None = None  # for a list of open orders


@final
class WebSession(Session):
    def __init__(
        self, owner: Owner, opening: web_link.Open, partition: Partition, replays: Replays, out: list[Message]
    ) -> None:
        super().__init__("", f"{opening.address}:0")
        self.id = opening.session
        self.key_kind, self.username, self.takes_over = "web", opening.key, opening.takes_over
        self.customer = opening.customer
        self.hears_account = True
        self.owner = owner
        self.partition = partition
        self.replays = replays
        self.out = out
        self.is_busy = False  # its owner will call `advance`
        self.messages: i64 = 0
        self.rejections: i64 = 0
        self.user_stream: UserStream | None = None
        self.order = Order()  # filled anew for each request
        self.report = OrderReport(partition.ledger.id_base)
        self.unsent: deque[tuple[Request, int]] = deque()  # each with when it came
        self.sent: deque[Pending] = deque()
        self.reads: deque[Pending] = deque()
        self.working: dict[int, Pending] = {}  # accepted orders that may yet trade on arrival, by id
        self.canceling: list[Pending] = []

    def take(self, request: Request) -> None:
        self.read_ns = self.partition.now_ns
        self.messages += 1
        if len(self.unsent) + len(self.reads) >= MAX_WAITING:
            self._fail(request, Cause.THROTTLED)
        elif isinstance(request, CHANGES) and request.instrument > len(self.partition.ledger.instruments):
            self._fail(request, Cause.NOT_SENT)  # the web process has heard of it from another gateway
        elif len(self.unsent) or not self._start(request):
            self.unsent.append((request, int(self.read_ns)))
        self.note_busy()

    def note_busy(self) -> None:
        if not self.is_busy:
            self.is_busy = True
            self.owner.note_busy(self)

    def on_opened(self) -> None:
        self.owner.on_opened(self.id)

    def on_ended(self, ending: Ending, cause: str) -> None:
        self.owner.end(self.id, ending is Ending.DENIED, cause)

    def on_report(self, kind: i64, data: bytes, at: i64) -> None:
        stream = self.user_stream
        pending = self._answered_by(data, at) if len(self.sent) else None
        if kind == kinds.ECHOED or (pending is None and stream is None and not self.working and not self.canceling):
            return
        self.note_busy()
        report = self.report
        is_about_order = report.read(data, at)
        if stream is not None:
            stream.on_legs(data, at)
            if is_about_order:
                stream.on_order(report, data, at)
        if pending is not None:
            self._on_answer(pending, kind, data, at)
        elif is_about_order and kinds.changes_order(kind):
            self._on_later_report(kind, data, at)

    def advance(self) -> bool:
        """Does what the reports so far allow. Returns whether anything still waits."""
        in_flight, account = self.partition.in_flight, self.attachment.account
        while len(self.sent) and not in_flight.is_unanswered(self.sent[0].number):  # the engine ignored it
            self._fail(self.sent.popleft().request, Cause.NOT_SENT)
        if self.working:
            self._finish_working()
        if self.canceling and not self.partition.ledger.backlog.is_canceling(account.number):
            self.out.extend([each.answer for each in self.canceling if not in_flight.is_unanswered(each.number)])
            self.canceling = [each for each in self.canceling if in_flight.is_unanswered(each.number)]
        self._start_unsent()
        while len(self.reads) and not in_flight.is_unanswered(self.reads[0].number):
            if not self.partition.throttle.take_turn(self):
                break
            if self._read(self.reads[0]):
                self.reads.popleft()
        if self.user_stream is not None:
            if not self._takes_order_ids():
                return True
            self.user_stream.flush(account)
        return bool(self.unsent or self.sent or self.reads or self.working or self.canceling)

    def give_up(self) -> None:
        """Answers all that waits, and hears no more."""
        for request in [request for request, _ in self.unsent] + [pending.request for pending in self.reads]:
            self._fail(request, Cause.NOT_SENT)
        for pending in [*self.sent, *self.canceling]:
            self._fail(pending.request, Cause.UNKNOWN_OUTCOME)
        self.out.extend([pending.answer for pending in self.working.values()])
        self.unsent, self.sent, self.reads = deque(), deque(), deque()
        self.working, self.canceling, self.user_stream = {}, [], None

    def _start_unsent(self) -> None:
        oldest_ns = self.partition.now_ns - self.partition.settings.stale_order_ms * 1_000_000
        while len(self.unsent) and self.state == states.OPEN:
            request, came_ns = self.unsent[0]
            if came_ns < oldest_ns:
                self._fail(request, Cause.NOT_SENT)
            elif not self._start(request):
                return
            self.unsent.popleft()

    def _start(self, request: Request) -> bool:
        """Returns False if it must be offered again."""
        partition = self.partition
        if not partition.throttle.take_turn(self) or not self._takes_order_ids():
            return False
        mark: i64 = request.mark
        if mark and request.expires_s < self.replays.oldest_s:
            return self._fail(request, Cause.NOT_SENT)
        if mark and self.replays.has(mark, request.expires_s):
            return self._fail(request, Cause.REPLAYED)
        before = self.attachment.last_number
        if isinstance(request, web_link.Read):
            self.reads.append(Pending(request, before, 0))
            is_done = True
        elif isinstance(request, web_link.Cancel):
            is_done = self._cancel(request)
        elif not partition.throttle.admits(self):
            return bool(partition.throttle.cause(self)) and self._fail(request, Cause.THROTTLED)
        elif isinstance(request, web_link.Place):
            is_done = self._place(request)
        elif not partition.throttle.admits_control(self):
            return False
        else:
            assert isinstance(request, web_link.CancelAll)
            symbol = partition.ledger.instrument(request.instrument).symbol
            partition.sender.control(self, kinds.MASS_CANCEL_ACCOUNT, 0, b"", BLANK_FIRM, symbol, b"")
            is_done = True
        if is_done and mark:
            self.replays.add(mark, request.expires_s)
        if self.attachment.last_number != before:
            self.sent.append(Pending(request, self.attachment.last_number, partition.now_ns))
            partition.services.send_soon()
        return is_done

    def _takes_order_ids(self) -> bool:
        """Nearly every request needs them."""
        if not self.attachment.is_indexed:
            self.partition.services.send_soon()
        return self.partition.sender.takes_order_ids(self)

    def _place(self, request: web_link.Place) -> bool:
        order, instrument = self.order, self.partition.ledger.instrument(request.instrument)
        order.key, order.client_id, order.long_id = 0, NO_CLIENT_ID, request.client_id.encode()
        order.side, order.open, order.price = request.side, request.lots, request.price
        order.pricing = u8(kinds.LIMIT if order.price else kinds.MARKET)
        order.time_in_force = u8(request.time_in_force)
        order.options = parse_options(request.appendage)
        order.display, order.capacity = u8(codes.VISIBLE), u8(codes.AGENCY)
        order.sweep, order.cross = u8(codes.NO), u8(codes.CONTINUOUS)
        stop, last = order.options.stop_price, instrument.last_price
        is_reached = stop > 0 and last > 0 and (last >= stop if order.side == codes.BUY else last <= stop)
        if is_reached and not self.stream.has_used(order.long_id):
            # A retry of an order in flight must not be told that it was refused.
            return self.in_flight == 0 and self._fail(request, Cause.WOULD_TRIGGER)
        return self.partition.pretrade.enter(self, order, instrument)

    def _cancel(self, request: web_link.Cancel) -> bool:
        partition = self.partition
        order = self._find(request.instrument, request.order_id, request.client_id)
        if order is None:  # it may be one of those in flight
            return self.in_flight == 0 and self._fail(request, Cause.REJECTED, rejections.UNKNOWN_ORDER)
        if not partition.throttle.admits(self) and not partition.throttle.admits_live_cancel(self):
            return False
        partition.sender.cancel(self, 0, b"", partition.ledger.lifelong_id(order), b"")
        return True

    def _find(self, instrument: i64, order_id: i64, client_id: str) -> Order | None:
        """By a client id, the key's own order comes before those of the account's other keys."""
        ledger, account, name = self.partition.ledger, self.attachment.account, client_id.encode()
        order = ledger.named_order(account, self.stream, order_id, name)
        if order is None and order_id == 0:
            for stream in account.streams:
                if order is None and stream.has_used(name):
                    order = ledger.named_order(account, stream, 0, name)
        if order is None or order.instrument != instrument:
            return None
        return order if not client_id or order.client_text().rstrip("\0 ") == client_id else None

    def _read(self, pending: Pending) -> bool:
        """Returns False if it has more to do."""
        request, answer = pending.request, pending.answer
        ledger, account = self.partition.ledger, self.attachment.account
        if isinstance(request, web_link.ReadOrders):
            return self._list_orders(pending, request.instrument)
        if isinstance(request, web_link.ReadOrder):
            order = self._find(request.instrument, request.order_id, request.client_id)
            answer.orders = [] if order is None else [views.held(ledger, order)]
        elif isinstance(request, web_link.ReadBalances):
            answer.balances = [views.balance(account, held.key) for held in account.holdings()]
            self._use_turn(account.balances.count)
        self.out.append(answer)
        return True

    def _list_orders(self, pending: Pending, instrument: i64) -> bool:
        table, walk, listed = self.attachment.account.orders, pending.walk, pending.answer.orders
        if walk is None:
            if table.count > MAX_LISTED // 10 and self.budget.credit <= 0:
                return self._fail(pending.request, Cause.THROTTLED)
            self.partition.throttle.charge_reply(self, table.count * LOOKED_AT_BYTES)
            table.shrink_if_sparse()
            walk = pending.walk = OrderWalk(table)
        if walk.starts_over():
            listed.clear()
        for order in walk.step():
            if instrument == 0 or order.instrument == instrument:
                listed.append(views.held(self.partition.ledger, order))
        self._use_turn(len(table.buckets) // 2)
        if len(listed) > MAX_LISTED:
            return self._fail(pending.request, Cause.TOO_MANY_TO_LIST)
        if walk.is_done:
            self.partition.throttle.charge_reply(self, len(listed) * LISTED_BYTES)
            self.out.append(pending.answer)
        return walk.is_done

    def _use_turn(self, packets: i64) -> None:
        self.turn_left = min(self.turn_left, max(self.turn_left - packets, 0))

    def _answered_by(self, data: bytes, at: i64) -> Pending | None:
        if reports.header_source(data, at) != self.partition.source:
            return None
        number = reports.header_number(data, at)
        while len(self.sent) and self.sent[0].number < number:
            self._fail(self.sent.popleft().request, Cause.NOT_SENT)
        return self.sent.popleft() if len(self.sent) and self.sent[0].number == number else None

    def _on_answer(self, pending: Pending, kind: i64, data: bytes, at: i64) -> None:
        report = self.report
        if kind == kinds.REJECTED or kind == kinds.REFUSED:
            self.rejections += 1
            self._fail(pending.request, Cause.REJECTED, report.reason)
        elif kind == kinds.MASS_CANCELED:  # the cancels follow it, and a mark follows them
            self.partition.in_flight.add(commands.bare(kinds.MARK, self.account_number))
            self.partition.services.send_soon()
            pending.number = self.partition.outbox.last_number
            self.canceling.append(pending)
        else:
            pending.answer.orders.append(views.reported(report, data, at))
            place = reports.placed_place(data, at) if kind == kinds.ACCEPTED else i64(kinds.RESTING)
            if place == kinds.TAKING or place == kinds.QUEUED:
                pending.since_ns = self.partition.now_ns
                self.working[report.order_id] = pending
            else:
                self.out.append(pending.answer)

    def _on_later_report(self, kind: i64, data: bytes, at: i64) -> None:
        report = self.report
        pending = self.working.get(report.order_id)
        if pending is not None:
            pending.answer.orders[0] = views.reported(report, data, at)
            if kind == kinds.EXECUTED and len(pending.answer.fills) < MAX_LISTED:
                pending.answer.fills.append(views.fill(report))
            if report.open == 0:
                self.out.append(self.working.pop(report.order_id).answer)
        if kind == kinds.CANCELED and report.reason == codes.CANCELED_BY_USER and report.open == 0:
            for pending in self.canceling:
                assert isinstance(pending.request, web_link.CancelAll)
                if pending.request.instrument == report.instrument:
                    if len(pending.answer.orders) < MAX_LISTED:
                        pending.answer.orders.append(views.reported(report, data, at))
                    break

    def _finish_working(self) -> None:
        for order_id, pending in list(self.working.items()):
            is_late = self.partition.now_ns - pending.since_ns > WORKING_PATIENCE_NS
            if is_late or not views.is_working(self.partition.sender.find(self, order_id, b"")):
                self.out.append(self.working.pop(order_id).answer)

    def _fail(self, request: Request, cause: Cause, reason: i64 = 0) -> bool:
        self.out.append(Failure(request.id, cause, reason))
        return True

"""A gateway's side of one engine: commands go out, and reports are folded and passed to the sessions they concern.

After any call the shell calls `flush`, then sends what the outbox holds.
"""

from collections.abc import Callable
from functools import partial
from typing import Final, Protocol, cast, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, keys, kinds
from gapless.domain.codecs import reports
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.order_walk import STEP_SLOTS, OrderWalk
from gapless.domain.young_orders import YoungOrders
from gapless.entry.fast_forward import UpdateBuffer
from gapless.entry.in_flight import RING, InFlight
from gapless.entry.pretrade import SECOND_NS, PreTrade
from gapless.entry.sender import Sender
from gapless.entry.services import Services
from gapless.entry.session import Attachment
from gapless.entry.throttle import Throttle
from gapless_protocol import mold
from gapless_protocol.reorder import Sink

BUSY_BYTES: Final = 2_048  # of reports at once. With fewer, to put off building their orders gains nothing


class Port:
    """One protocol's sessions on one partition."""

    def flush(self) -> None:
        """Writes what the sessions have heard, and offers again the requests that had to wait."""

    def on_timer(self) -> None:
        pass

    def on_listing(self, instrument: Instrument) -> None:
        """The instrument is new, or its rules have changed."""

    def on_change(self, ledger: Ledger, change: changes.Change) -> None:
        """Any change, once the partition's ledger has it."""


class Holder(Protocol):
    """Of an attachment."""

    def on_lost(self, attachment: Attachment) -> None: ...
    def on_password_reset(self) -> None: ...
    def on_key_changed(self, key: changes.KeySet) -> None: ...
    def on_firm_changed(self, change: changes.AccountSet | changes.KeySet) -> None: ...


@final
class Partition(Sink):
    def __init__(
        self,
        ledger: Ledger,
        source: i64,
        services: Services,
        settings: GatewaySettings,
        on_joined: Callable[[bytes], None],
        ring: i64 = RING,
    ) -> None:
        self.ledger: Final = ledger
        # Build them before you look at an order of an account that has only OUCH keys.
        self.young_orders: Final = YoungOrders(ledger)
        self.source = source
        self.services = services
        self.settings = settings
        self.in_flight: Final = InFlight(source, ring)
        self.outbox = self.in_flight.outbox
        self.sender = Sender(self.in_flight, self.young_orders)
        self.pretrade = PreTrade(self.sender, ledger.backlog)
        self.throttle: Final = Throttle(ledger, self.in_flight, services, settings.void_requests_per_s)
        self.updates: Final = UpdateBuffer(ledger, services, settings.update_buffer)
        self.ports: list[Port] = []
        self.now_ns: i64 = 0
        self.timer_ns: i64 = 0
        self.accepted_seq: i64 = 0  # the last Accepted of an account that is attached here
        self.rejections: dict[int, int] = {}  # by reason
        self.replayed_messages: i64 = 0  # to clients that resumed
        # By account number
        self.attachments = vec[Attachment | None]()
        self.holders: dict[int, Holder] = {}
        self.rate_credits_ns: dict[int, int] = {}  # so that a new login earns no new burst
        self.password_reset_seqs: dict[int, int] = {}
        self.firm_change_seqs: dict[int, int] = {}  # when it was last suspended, or one of its firm keys changed
        self.acting_firms: set[int] = set()  # those that have logged in here for a customer
        self.in_flight.add(commands.change(changes.Joined("gateway", settings.control)))
        self.in_flight.when_answered(on_joined)

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        ledger = self.ledger
        updates = self.updates
        young_orders = self.young_orders
        is_busy = end - start >= BUSY_BYTES
        before_seq = ledger.seq
        ready = start
        while start < end:
            if start >= ready:
                ready = young_orders.look_ahead(data, start, end) if is_busy else ledger.look_ahead(data, start, end)
            kind, account = reports.header_kind(data, start), reports.header_account(data, start)
            # FIX and the web API look at orders at any time, and all reports of their accounts have details.
            if kind == kinds.ACCEPTED and (
                not is_busy or reports.header_has_details(data, start) or self.attachment(account) is None
            ):
                ledger.apply(data, start)
            else:
                young_orders.apply(data, start)
            updates.put(data, start)
            if reports.header_source(data, start) == self.source:
                self.in_flight.on_answer(reports.header_number(data, start), data, start)
            attachment = self.attachment(account)
            if attachment is not None:
                self._tell(attachment, kind, data, start)
            if kind == kinds.CHANGED:
                self._on_change(change_in(data, start))
            if ledger.seq >= updates.wake_seq:
                updates.wake()
            start = mold.block_end(data, start)
        if is_busy:
            young_orders.reserve_some(2 * (ledger.seq - before_seq))  # twice, since a login may empty the pool

    def flush(self, now_ns: i64) -> None:
        self.now_ns = now_ns
        for port in self.ports:
            port.flush()
        self.in_flight.time_acks(now_ns)

    def on_timer(self, now_ns: i64) -> None:
        self.now_ns = now_ns
        last_ns, self.timer_ns = self.timer_ns or now_ns, now_ns
        self.in_flight.note_stale(last_ns, now_ns - self.settings.stale_order_ms * 1_000_000)
        attachments = [cast(Attachment, self.attachments[number]) for number in self.holders]
        self.throttle.on_timer(attachments, now_ns, now_ns - last_ns)
        self.pretrade.queues.forget_served(set(self.ledger.backlog.books))
        self.updates.forget_closed()
        for port in self.ports:
            port.on_timer()

    def attachment(self, account: i64) -> Attachment | None:
        return self.attachments[account] if account < len(self.attachments) else None

    def attach(
        self, attachment: Attachment, holder: Holder, key_number: i64, if_unowned: bool, then: Callable[[bytes], None]
    ) -> None:
        """From here on the ledger follows the account. It opens that key's session too."""
        number = attachment.account.number
        earlier = self.attachment(number)
        if earlier is not None:
            self._forget(earlier)
        while len(self.attachments) <= number:
            self.attachments = append(self.attachments, None)
        self.attachments[number] = attachment
        self.holders[number] = holder
        self.ledger.put_account(number, attachment.account)
        attachment.rate_credit_ns = self.rate_credits_ns.get(number, self.now_ns - SECOND_NS)
        greet = self.settings.start_of_day_event
        self._send(commands.opening(kinds.ATTACH, keys.route(number, key_number), greet, if_unowned))
        self.in_flight.when_answered(then)

    def open_session(self, route: i64) -> None:
        self._send(commands.opening(kinds.OPEN_SESSION, route, self.settings.start_of_day_event, False))

    def close_session(self, route: i64) -> None:
        self._send(commands.bare(kinds.CLOSE_SESSION, route))

    def confirm(self, attachment: Attachment, then: Callable[[bytes], None]) -> None:
        """By the time of the answer, an earlier loss of the account has been heard."""
        self._send(commands.bare(kinds.MARK, attachment.account.number))
        self.in_flight.when_answered(then)

    def detach(self, attachment: Attachment, is_disconnect: bool) -> None:
        number = attachment.account.number
        if self.attachment(number) is attachment:
            self._forget(attachment)
            self._send(commands.bare(kinds.DETACH if is_disconnect else kinds.RELEASE, number))
        attachment.is_closed = True
        if len(attachment.account.orders.buckets) > STEP_SLOTS:
            self.services.call_soon(partial(self._free_orders, OrderWalk(attachment.account.orders)))

    def _free_orders(self, walk: OrderWalk) -> None:
        """A million of them, freed with their account, would hold up every other client."""
        for order in walk.step():
            walk.table.remove(order)
        if not walk.is_done:
            self.services.call_soon(partial(self._free_orders, walk))

    def _send(self, command: bytes) -> None:
        self.in_flight.add(command)
        self.services.send_soon()

    def _forget(self, attachment: Attachment) -> Holder:
        number = attachment.account.number
        if attachment.account.max_rate:
            self.rate_credits_ns[number] = attachment.rate_credit_ns
        attachment.is_closed = True
        self.young_orders.build_all()
        self.attachments[number] = None
        self.ledger.put_account(number, None)
        return self.holders.pop(number)

    def _ends_on_arrival(self, data: bytes, at: i64) -> bool:
        """Whether the command that placed an order went on to cancel it, with no report between."""
        return (
            self.ledger.seq == self.accepted_seq + 1
            and reports.header_source(data, at) == 0
            and reports.reduced_order_id(data, at) == self.ledger.last_order_id
        )

    def _tell(self, attachment: Attachment, kind: i64, data: bytes, at: i64) -> None:
        if kinds.is_for_client(kind) or kinds.is_aside(kind):
            attachment.budget.sent += 1
            key_number = reports.header_key(data, at)
            if kind == kinds.ACCEPTED or kind == kinds.REPLACED:
                if kind == kinds.ACCEPTED:
                    self.accepted_seq = self.ledger.seq
                if reports.placed_place(data, at) == kinds.QUEUED:
                    self.young_orders.build_all()
                    self.pretrade.queues.add(attachment.account, data, at)
            elif (kind == kinds.CANCELED or kind == kinds.PREVENTED) and self._ends_on_arrival(data, at):
                self.throttle.charge_miss(attachment, key_number)
            for session in attachment.sessions:
                if session.key_number == key_number or (
                    session.hears_account and kind != kinds.ECHOED and kind != kinds.COPIED
                ):
                    session.on_report(kind, data, at)
            if kind == kinds.REJECTED and len(attachment.sessions):
                reason = int(reports.rejected_reason(data, at))
                self.rejections[reason] = self.rejections.get(reason, 0) + 1
        elif attachment.is_confirmed and attachment.account.owner != self.source:
            self._forget(attachment).on_lost(attachment)

    def _on_firm_changed(self, change: changes.AccountSet | changes.KeySet) -> None:
        self.firm_change_seqs[change.account] = self.ledger.seq
        if change.account in self.acting_firms:
            for holder in list(self.holders.values()):
                holder.on_firm_changed(change)

    def _on_change(self, change: changes.Change) -> None:
        for port in self.ports:
            port.on_change(self.ledger, change)
        if isinstance(change, changes.InstrumentSet) and change.listed:
            for port in self.ports:
                port.on_listing(self.ledger.instrument(change.instrument))
        elif isinstance(change, changes.ActionFinished) and self.outbox.answered_number:  # else its join says so
            self._send(commands.change(changes.ActionHeard(self.ledger.seq)))
        elif isinstance(change, changes.KeySet):
            if change.account in self.holders:
                self.holders[change.account].on_key_changed(change)
            if change.for_firm:
                self._on_firm_changed(change)
        elif isinstance(change, changes.AccountSet) and change.suspended:
            self._on_firm_changed(change)
        elif isinstance(change, changes.Noted) and change.ends_sessions is True:
            self.password_reset_seqs[change.account] = self.ledger.seq
            if change.account in self.holders:
                self.holders[change.account].on_password_reset()

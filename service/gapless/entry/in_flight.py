"""Commands in flight, and the funds that each keeps pending until its answer comes."""

from collections import deque
from collections.abc import Callable
from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import keys, kinds, money
from gapless.domain.account import Balance
from gapless.domain.codecs import reports
from gapless.domain.money import Amount
from gapless.entry.session import Session
from gapless.runtime import histogram
from gapless.stream.outbox import Outbox
from gapless_protocol import mold

MAX_PER_SESSION: Final = 16_384
MAX_FROM_CLIENTS: Final = 49_152
MAX_BEFORE_LOGIN: Final = 65_536  # the rest of the ring is for each account's attach and detach
RING: Final = 131_072


@final
class InFlight:
    """Answers come in the order of the commands, so a ring indexed by command number holds them."""

    def __init__(self, source: i64, ring: i64) -> None:
        self.outbox: Final = Outbox(source)
        self.mask: Final = ring - 1
        self.most_from_clients: Final = ring * MAX_FROM_CLIENTS // RING
        self.sessions = vec[Session | None]([None] * int(ring))
        self.balances = vec[Balance | None]([None] * int(ring))
        self.amounts = vec[i64]([0] * int(2 * ring))  # both words of each
        self.read_ns = vec[i64]([0] * int(ring))
        self.callbacks: deque[tuple[int, Callable[[bytes], None]]] = deque()
        self.callback_number: i64 = 0  # of the first of them
        self.ages: deque[tuple[int, int]] = deque()  # a time, and the last command that may be that old
        self.timed_number: i64 = 0
        self.ack_times = histogram.durations()

    def has_room(self, session: Session) -> bool:
        return session.in_flight < MAX_PER_SESSION and self.outbox.in_flight() < self.most_from_clients

    def is_unanswered(self, number: i64) -> bool:
        return number > self.outbox.answered_number

    def begin(self, session: Session, kind: i64, size: i64) -> BytesWriter:
        """Starts a command of the session's key. The caller writes its body."""
        return self._begin(session, kind, session.route(), size)

    def begin_with_details(self, session: Session, kind: i64, size: i64) -> BytesWriter:
        return self._begin(session, kind, session.route() | keys.WITH_DETAILS, size)

    def _begin(self, session: Session, kind: i64, route: i64, size: i64) -> BytesWriter:
        attachment = session.attachment
        attachment.last_number = self.outbox.begin(kind, route, size)
        slot = attachment.last_number & self.mask
        self.sessions[slot] = session
        self.read_ns[slot] = session.read_ns
        session.in_flight += 1
        session.budget.credit -= 1
        attachment.budget.credit -= 1
        return self.outbox.out

    def add(self, command: bytes) -> None:
        """A command of the gateway's own."""
        self.read_ns[self.outbox.add(command) & self.mask] = 0

    def reserve(self, balance: Balance, amount: Amount) -> None:
        """For the latest command."""
        slot = self.outbox.last_number & self.mask
        self.balances[slot] = balance
        self.amounts[2 * slot] = amount[0]
        self.amounts[2 * slot + 1] = amount[1]
        balance.pending_amount = money.add(balance.pending_amount, amount)

    def when_answered(self, then: Callable[[bytes], None]) -> None:
        """`then` takes the report that answers the latest command."""
        self.callbacks.append((int(self.outbox.last_number), then))
        self.callback_number = self.callbacks[0][0]

    def on_answer(self, number: i64, data: bytes, at: i64) -> None:
        """Releases what the command kept pending."""
        if self.outbox.is_second_join(number):
            return
        if number != self.outbox.answered_number + 1 or number > self.outbox.last_number:
            raise ValueError(f"command {number} was answered after command {self.outbox.answered_number}")
        self.outbox.answered_number = number
        slot = number & self.mask
        balance = self.balances[slot]
        if balance is not None:
            amount = self.amounts[2 * slot], self.amounts[2 * slot + 1]
            balance.pending_amount = money.subtract(balance.pending_amount, amount)
            self.balances[slot] = None
        session = self.sessions[slot]
        if session is not None:
            self.sessions[slot] = None
            session.in_flight -= 1
            if kinds.changes_order(reports.header_kind(data, at)):
                session.budget.reward()
                session.attachment.budget.reward()
        if number == self.callback_number:
            self._call_back(data[at : mold.block_end(data, at)])

    def note_stale(self, since_ns: i64, stale_ns: i64) -> None:
        """The commands added since the last call are no older than `since_ns`. Those from `stale_ns` are too old."""
        if self.outbox.in_flight():
            self.ages.append((int(since_ns), int(self.outbox.last_number)))
        while self.ages and self.ages[0][0] <= stale_ns:
            self.outbox.stale_number = self.ages.popleft()[1]

    def time_acks(self, now_ns: i64) -> None:
        """`now_ns` is when the answers so far were ready to be written."""
        while self.timed_number < self.outbox.answered_number:
            read_ns = self.read_ns[(self.timed_number + 1) & self.mask]
            count: i64 = 0
            while self.timed_number < self.outbox.answered_number:
                if self.read_ns[(self.timed_number + 1) & self.mask] != read_ns:
                    break
                self.timed_number += 1
                count += 1
            if read_ns:
                self.ack_times.observe(now_ns - read_ns, count)

    def _call_back(self, report: bytes) -> None:
        then = self.callbacks.popleft()[1]
        if self.callbacks:
            self.callback_number = self.callbacks[0][0]
        then(report)

"""Decides when a port stops reading a session. Waiting needs no rejection, and so no journal space.

Before each request a port calls `take_turn` and `admits`. If either says no, it offers the request
again at its next flush.
"""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain.ledger import Ledger
from gapless.entry.budget import REWARD, SECOND_NS, Budget
from gapless.entry.in_flight import MAX_PER_SESSION, InFlight
from gapless.entry.services import Services
from gapless.entry.session import Attachment, Session
from gapless_protocol.reorder import NEVER

# A session gets three quarters of its account's budget, so that a faulty one leaves some to the others.
ACCOUNT_BURST: Final = 48_000
SHARED_WINDOW: Final = 4_096  # requests in flight, once another session could wait behind them
CONTROL_WINDOW: Final = 256  # likewise, for a request that takes many times as long as an order
FULL_DISK_BURST: Final = 256
FULL_DISK_SLOWDOWN: Final = 8
REPLY_BYTES_PER_CREDIT: Final = 16_384
LONGEST_DEBT_S: Final = 5  # for reports beyond a low disk's pace


@final
class Throttle:
    """One partition's budgets. They outlive connections, so a new login earns no new burst."""

    def __init__(self, ledger: Ledger, in_flight: InFlight, services: Services, void_per_s: i64) -> None:
        self.ledger = ledger
        self.in_flight: Final = in_flight
        self.services = services
        self.void_per_s = void_per_s
        self.window: i64 = MAX_PER_SESSION
        self.of_accounts: dict[int, Budget] = {}
        self.of_sessions: dict[tuple[int, str], Budget] = {}  # by account with key, and channel

    def take_turn(self, session: Session) -> bool:
        """For each packet, even one that makes no command. The next turn comes once the other sockets were read."""
        session.turn_left -= 1
        if session.turn_left == -1:
            self.services.call_soon(session.start_turn)
        return session.turn_left >= 0

    def admits(self, session: Session) -> bool:
        shared = session.attachment.budget
        return (
            session.budget.credit > 0
            and session.in_flight < self.window
            and shared.credit > 0
            and shared.sent < shared.sent_limit
            and self.in_flight.has_room(session)
        )

    def admits_live_cancel(self, session: Session) -> bool:
        """Past any budget a session may still cancel its open orders, one at a time."""
        return session.in_flight == 0 and self.in_flight.has_room(session)

    def admits_control(self, session: Session) -> bool:
        """A mass cancel, a disable or an enable."""
        return session.in_flight < CONTROL_WINDOW

    def cause(self, session: Session) -> str:
        """Why the session is throttled, if it is. Its requests in flight may yet prove useful."""
        shared = session.attachment.budget
        if shared.sent >= shared.sent_limit:
            return "low disk"
        # Of a budget that is spent, only what the last moment refilled is ever left.
        left = min(session.budget.credit, shared.credit) + session.in_flight
        return "void requests" if left < self.void_per_s and left < session.budget.burst // 2 else ""

    def charge_reply(self, session: Session, size: i64) -> None:
        """A long answer to a query takes the gateway's time, if no journal space."""
        self.charge(session, size // REPLY_BYTES_PER_CREDIT)

    def charge_miss(self, attachment: Attachment, key_number: i64) -> None:
        """Takes back the reward for an order that was accepted, and cancelled before it had traded or rested."""
        attachment.budget.credit -= REWARD
        for session in attachment.sessions:
            if session.key_number == key_number:
                session.budget.credit -= REWARD

    def charge(self, session: Session, credits: i64) -> None:
        session.budget.credit -= credits
        session.attachment.budget.credit -= credits

    def on_opened(self, session: Session, now_ns: i64) -> None:
        number, attachment = int(session.account_number), session.attachment
        attachment.budget = self.of_accounts.setdefault(number, Budget(ACCOUNT_BURST, now_ns))
        name = (int(session.route()), session.channel)
        session.budget = self.of_sessions.setdefault(name, Budget(ACCOUNT_BURST, now_ns))
        self._refill(attachment, now_ns, 0)

    def on_timer(self, attachments: list[Attachment], now_ns: i64, elapsed_ns: i64) -> None:
        sessions: i64 = 0
        for attachment in attachments:
            sessions += len(attachment.sessions)
            self._refill(attachment, now_ns, elapsed_ns)
        self.window = SHARED_WINDOW if sessions > 1 else MAX_PER_SESSION

    def _refill(self, attachment: Attachment, now_ns: i64, elapsed_ns: i64) -> None:
        if len(attachment.sessions) == 0:
            return
        backlog, shared = self.ledger.backlog, attachment.budget
        burst = FULL_DISK_BURST if backlog.is_disk_full else ACCOUNT_BURST
        per_s = max(self.void_per_s // FULL_DISK_SLOWDOWN, 1) if backlog.is_disk_full else self.void_per_s
        shared.refill(burst, per_s, now_ns)
        for session in attachment.sessions:
            session.budget.refill(burst * 3 // 4, max(per_s * 3 // 4, 1), now_ns)
        pace, sent = backlog.disk_pace, shared.sent
        if pace == 0:
            shared.sent_limit = NEVER
        else:
            limit = max(min(shared.sent_limit, sent + pace), sent - pace * LONGEST_DEBT_S)
            shared.sent_limit = min(limit + pace * min(elapsed_ns, SECOND_NS) // SECOND_NS, sent + pace)

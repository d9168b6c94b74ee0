"""How much work the present turn may still do. It is counted in reports, so the journal reproduces where it ran out."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain.ledger import Ledger

COMMAND_REPORTS: Final = 8  # each command brings these, so a long batch of ordinary orders is never deferred
LOOKS_PER_REPORT: Final = 16  # orders that can be read in the time that a report takes
SLICES_PER_TURN: Final = 4


def slice_reports(ledger: Ledger) -> i64:
    return max(ledger.turn_reports // SLICES_PER_TURN, 1)


@final
class Budget:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger: Final = ledger
        self.end_seq: i64 = 0
        self.granted: i64 = 0
        self.may_overrun = False

    def start_batch(self) -> None:
        self.may_overrun = not self.ledger.backlog.throttled
        self.granted = self.ledger.turn_reports if self.may_overrun else i64(0)
        self.end_seq = self.ledger.seq + self.granted

    def start_command(self) -> None:
        turn = self.ledger.turn_reports
        self.end_seq = min(self.end_seq, self.ledger.seq + turn) + min(turn, COMMAND_REPORTS)

    def start_slice(self) -> None:
        self.may_overrun = True
        self.granted = slice_reports(self.ledger)
        self.end_seq = self.ledger.seq + self.granted

    def left(self) -> i64:
        return self.end_seq - self.ledger.seq

    def used(self) -> i64:
        """By this batch, beyond what its commands brought."""
        return self.granted - self.left()

    def is_spent(self) -> bool:
        return self.ledger.seq >= self.end_seq

    def allows_indivisible(self) -> bool:
        """Whether a step may begin that cannot stop halfway. Each such step has a limit of its own."""
        return self.may_overrun and not self.is_spent()

    def look(self, count: i64) -> None:
        self.end_seq -= count // LOOKS_PER_REPORT

    def spend(self, reports: i64) -> None:
        """For work that takes as long as that many reports."""
        self.end_seq -= reports

"""How far a sandbox's time is ahead of the host's. The journal holds it, so it outlives a restart or a failover.

The admin API asks for a lead in one memo. The engine moves, does the work that is then due, and confirms in another.
"""

from typing import Final, final

from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.engine.sequencer import Sequencer

REACHED_MEMO: Final = "clock lead reached"


def reached_lead_ns(ledger: Ledger) -> int:
    return int(ledger.memos.get(REACHED_MEMO, "0"))


@final
class SandboxClock:
    """Unlike a jump of the host's clock, a move counts towards lifetimes and auctions."""

    def __init__(self, sequencer: Sequencer) -> None:
        self.lead_ns = sequencer.ledger.clock_lead_ns()  # the sequencer started with it
        self._sequencer = sequencer
        self._seq_before_timer = 0

    def before_timer(self) -> bool:
        """Returns whether the clock has moved."""
        sequencer = self._sequencer
        self._seq_before_timer = sequencer.ledger.seq
        moved_ns = sequencer.ledger.clock_lead_ns() - self.lead_ns
        if moved_ns:
            self.lead_ns += moved_ns
            sequencer.clock.offset_ns += moved_ns
            sequencer.auctions_due_ns = 0
        return moved_ns != 0

    def after_timer(self, now_ns: int) -> None:
        sequencer, ledger = self._sequencer, self._sequencer.ledger
        is_idle = ledger.seq == self._seq_before_timer and len(sequencer.slicer.auctions_to_tick) == 0
        if is_idle and reached_lead_ns(ledger) != self.lead_ns:
            sequencer.make(changes.MemoSet(REACHED_MEMO, str(self.lead_ns), actor="engine"), now_ns)

"""Bounds two costs of FIX that no void request pays for: the time to read odd messages, and unasked journal marks.

An account's sessions share each bound, and are served in the order in which they came to wait.
"""

from typing import Final, final

from mypy_extensions import i64

from gapless.entry.budget import SECOND_NS

# Reading is counted in steps; see `Acceptor.steps`. Each takes less than a tenth of what it is charged.
STEP_NS: Final = 5_000
STEPS_AT_ONCE: Final = 20_000
FREE_STEPS: Final = 24  # of a request
SESSION_MESSAGE_STEPS: Final = 2
MARK_NS: Final = SECOND_NS // 100
MARKS_AT_ONCE: Final = 3_000


@final
class Pace:
    def __init__(self, step_ns: i64, at_once: i64) -> None:
        self.step_ns = step_ns
        self.burst_ns = step_ns * at_once
        self.paid_ns: i64 = -self.burst_ns

    def charge(self, steps: i64, now_ns: i64) -> i64:
        """Returns when the session that took them may go on."""
        self.paid_ns = max(self.paid_ns, now_ns - self.burst_ns) + steps * self.step_ns
        return self.paid_ns


@final
class Paces:
    """Of one account. They outlive its connections."""

    def __init__(self) -> None:
        self.reading = Pace(STEP_NS, STEPS_AT_ONCE)
        self.marks = Pace(MARK_NS, MARKS_AT_ONCE)

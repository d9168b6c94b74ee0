"""How many requests that change nothing a session, or an account, may still send. Each one takes journal space."""

from typing import Final, final

from mypy_extensions import i64

from gapless_protocol.reorder import NEVER

SECOND_NS: Final = 1_000_000_000
REWARD: Final = 2
LONGEST_REFILL_NS: Final = 3_600 * SECOND_NS  # keeps the product with a rate inside 64 bits


@final
class Budget:
    """Each request costs one credit when it is sent. One that proves useful gets it back, and earns another."""

    def __init__(self, burst: i64, now_ns: i64) -> None:
        self.burst = burst
        self.credit = burst
        self.refilled_ns = now_ns
        self.sent: i64 = 0  # an account's reports, over all its keys
        self.sent_limit: i64 = NEVER  # while the disk is low, an account waits once it was sent this many messages

    def reward(self) -> None:
        self.credit = min(self.credit + REWARD, self.burst)

    def refill(self, burst: i64, per_s: i64, now_ns: i64) -> None:
        self.refilled_ns = max(self.refilled_ns, now_ns - LONGEST_REFILL_NS)
        earned = max(now_ns - self.refilled_ns, 0) * per_s // SECOND_NS
        self.refilled_ns += earned * SECOND_NS // per_s
        self.burst = burst
        self.credit = min(self.credit + earned, burst)

"""The time of day for reports, read from a monotonic clock so that a jump of the host's is noticed first."""

from typing import Final, final

from mypy_extensions import i64

STEP_NS: Final = 1_000_000_000  # a smaller correction is no jump: the time stands still for it, or skips it


@final
class Clock:
    def __init__(self, offset_ns: i64) -> None:
        self.offset_ns = offset_ns  # the time of day, less the monotonic clock
        self.steps: i64 = 0
        self.last_step_ns: i64 = 0

    def follow(self, monotonic_ns: i64, wall_ns: i64, last_report_ns: i64) -> i64:
        """Returns how far the time of day has jumped, or 0. The last report may be from before a restart."""
        step_ns = wall_ns - max(monotonic_ns + self.offset_ns, last_report_ns)
        self.offset_ns = wall_ns - monotonic_ns
        if -STEP_NS < step_ns < STEP_NS:
            return 0
        self.steps += 1
        self.last_step_ns = step_ns
        return step_ns

"""Finds the date and time of an OUCH timestamp, which counts from midnight in a time zone that OUCH never names."""

import time
from typing import Final, final

from mypy_extensions import i64

QUARTER_HOUR_NS: Final = 900_000_000_000  # every time zone's offset is a multiple
MAX_SKEW_NS: Final = 450_000_000_000
PROMPT_NS: Final = 5_000_000_000
DAY_NS: Final = 86_400_000_000_000


@final
class VenueClock:
    def __init__(self) -> None:
        self.now_ns: i64 = 0  # since 1970 by our own clock, at the last read
        self.is_simulated = False  # then its owner sets `now_ns`, and no real clock is read
        self.lead_ns: i64 = 0  # how far a sandbox's clock has been moved
        self._midnight_ns: i64 = 0  # a midnight in the venue's time zone, on any date
        self._skew_ns: i64 = 0  # how far our clock is ahead of the venue's

    def read(self) -> i64:
        if not self.is_simulated:
            self.now_ns = time.time_ns() + self.lead_ns
        return self.now_ns

    def steady_s(self) -> float:
        return float(self.now_ns) / 1e9 if self.is_simulated else time.monotonic()

    def move(self, venue_ns: i64, utc_offset_ns: i64) -> None:
        self.lead_ns = venue_ns - time.time_ns()
        self._midnight_ns, self._skew_ns = -utc_offset_ns, 0

    def lifetime_s(self) -> float:
        """The clock on which orders expire."""
        return self.steady_s() + float(self.lead_ns) / 1e9

    def learn(self, time_ns: i64, tolerance_ns: i64) -> None:
        """Works out the time zone from a fresh timestamp. One that fits no zone within the tolerance is ignored."""
        if self.lead_ns:
            return  # `move` gave the zone, and while a sandbox's clock moves, a fresh timestamp may be hours old
        midnight_ns = self.now_ns - time_ns
        nearest_ns = (midnight_ns + MAX_SKEW_NS) // QUARTER_HOUR_NS * QUARTER_HOUR_NS
        if -tolerance_ns <= midnight_ns - nearest_ns <= tolerance_ns:
            self._midnight_ns = nearest_ns
            self._skew_ns = midnight_ns - nearest_ns

    def age_s(self, time_ns: i64) -> float:
        return float(self.read() - self._skew_ns - self.epoch_ns(time_ns)) / 1e9

    def epoch_ns(self, time_ns: i64) -> i64:
        """The last moment with that time of day."""
        latest_ns = self.now_ns + MAX_SKEW_NS
        return latest_ns - (latest_ns - self._midnight_ns - time_ns) % DAY_NS

"""The signed requests that were carried out. One gateway has an account, so it sees those of every web process."""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from gapless_protocol.intmap import IntMap

CLOCK_ERROR_S: Final = 5  # between this host and a web process's


@final
class Replays:
    def __init__(self, clock_s: Callable[[], float]) -> None:
        self.clock_s = clock_s
        self.oldest_s = 0  # the marks that expire before this are forgotten
        self.by_expiry: dict[int, IntMap] = {}

    def has(self, mark: i64, expires_s: int) -> bool:
        marks = self.by_expiry.get(expires_s)
        return marks is not None and marks.get(mark) != 0

    def add(self, mark: i64, expires_s: int) -> None:
        if expires_s not in self.by_expiry:
            oldest_s = self.oldest_s = int(self.clock_s()) - CLOCK_ERROR_S
            self.by_expiry = {second: marks for second, marks in self.by_expiry.items() if second >= oldest_s}
            self.by_expiry[expires_s] = IntMap(2)
        self.by_expiry[expires_s].set(mark, 1)

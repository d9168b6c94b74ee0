"""Slows down guessing, for one name from one address, so that no other login suffers."""

from collections import OrderedDict

FREE_FAILURES = 5
FAILURE_COST_NS = 2_000_000_000
REMEMBERED = 100_000


class Throttle:
    """An attempt is charged up front, so that parallel guesses count too."""

    def __init__(self) -> None:
        self._paid_off_ns: OrderedDict[tuple[str, str], int] = OrderedDict()

    def admit(self, name: str, peer: str, now_ns: int) -> bool:
        paid_off_ns = max(self._paid_off_ns.get((name, peer), now_ns), now_ns)
        if paid_off_ns - now_ns > (FREE_FAILURES - 1) * FAILURE_COST_NS:
            return False
        self._paid_off_ns[name, peer] = paid_off_ns + FAILURE_COST_NS
        self._paid_off_ns.move_to_end((name, peer))
        if len(self._paid_off_ns) > REMEMBERED:
            self._paid_off_ns.popitem(last=False)
        return True

    def refund(self, name: str, peer: str) -> None:
        if (name, peer) in self._paid_off_ns:
            self._paid_off_ns[name, peer] -= FAILURE_COST_NS

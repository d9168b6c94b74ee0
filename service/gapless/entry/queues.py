"""Each account's orders that wait in a busy book. They delay all who come after them, so they have a limit."""

from collections import deque
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.codecs import order_fields, reports
from gapless.domain.order import order_key

MAX_QUEUED: Final = 1_000


@final
class Queues:
    def __init__(self) -> None:
        self.is_any = False
        self.keys: dict[tuple[int, int], deque[int]] = {}  # by account and instrument; some may have left the queue

    def add(self, account: Account, data: bytes, at: i64) -> None:
        """Takes the report that placed the order."""
        ref = order_fields.order_ref(data, at + reports.PLACED_SIZE)
        order = account.order(order_key(reports.header_key(data, at), ref))
        if order is not None:
            self.is_any = True
            keys = self.keys.setdefault((int(account.number), int(order.instrument)), deque())
            keys.append(int(order.key))
            _drop_served(keys, account)

    def is_full(self, account: Account, instrument: i64) -> bool:
        keys = self.keys.get((int(account.number), int(instrument)))
        if keys is None:
            return False
        _drop_served(keys, account)
        return len(keys) >= MAX_QUEUED

    def forget_served(self, busy: set[int]) -> None:
        self.keys = {name: keys for name, keys in self.keys.items() if name[1] in busy}
        self.is_any = len(self.keys) > 0


def _drop_served(keys: deque[int], account: Account) -> None:
    while len(keys):
        order = account.order(keys[0])
        if order is not None and order.place == kinds.QUEUED:
            return
        keys.popleft()

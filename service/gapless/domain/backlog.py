"""Work that the engine has begun and not finished. It is part of the ledger, so a restart goes on with it."""

from typing import final

from mypy_extensions import i64

from gapless.domain import changes, kinds
from gapless.domain.limits import MAX_PENDING_FILTERS, MAX_PENDING_PER_FILTER
from gapless.domain.order import Order, is_sell
from gapless_protocol import codes
from gapless_protocol.text import BLANK_FIRM


@final
class CancelFilter:
    """A native copy of a CancelDeferred, which report `seq` carried."""

    def __init__(self, spec: changes.CancelDeferred, seq: i64) -> None:
        self.spec = spec
        self.seq = seq
        self.reason: i64 = spec.reason
        self.last_order_id: i64 = spec.last_order_id
        self.instrument: i64 = spec.instrument
        self.group: i64 = spec.group
        self.side: i64 = spec.side
        self.firm: i64 = spec.firm
        self.key: i64 = spec.key
        self.only_day = spec.only == "day"
        self.only_cross = spec.only == "cross"
        self.only_immediate = spec.only == "immediate"

    def covers(self, order: Order) -> bool:
        """The caller has checked the account."""
        options = order.options
        if order.id > self.last_order_id or (self.instrument != 0 and self.instrument != order.instrument):
            return False
        if self.key >= 0 and self.key != order.owner():
            return False
        if self.only_day:
            return not options.until_canceled
        if self.only_cross or self.only_immediate:
            is_left = order.cross != codes.CONTINUOUS if self.only_cross else order.is_immediate()
            return is_left and order.place == kinds.RESTING
        return (
            (self.firm == BLANK_FIRM or options.firm == BLANK_FIRM or options.firm == self.firm)
            and (self.group == 0 or self.group == options.group)
            # Whoever cancels the sells means the short sales too.
            and (self.side == 0 or self.side == order.side or (self.side == codes.SELL and is_sell(order.side)))
        )


@final
class Backlog:
    def __init__(self) -> None:
        # By account, with 0 for cancels across accounts; then by instrument and group, with 0 for any.
        self.cancels: dict[int, dict[int, list[CancelFilter]]] = {}
        self.has_cancels = False
        self.books: dict[int, changes.MatchingDeferred] = {}
        self.day_roll = changes.DayRollDeferred()
        self.action: changes.ActionDeferred | None = None
        self.disk_pace: i64 = 0
        self.is_disk_full = False
        self.throttled = False

    def is_empty(self) -> bool:
        return not self.has_cancels and len(self.books) == 0 and not self.day_roll.stage and self.action is None

    def is_canceling(self, account: i64) -> bool:
        return self.has_cancels and account in self.cancels

    def has_room_for(self, cancel: changes.CancelDeferred) -> bool:
        filters = self.cancels.get(cancel.account, {})
        similar = filters.get(_key(cancel.instrument, cancel.group), [])
        return len(filters) < MAX_PENDING_FILTERS and len(similar) < MAX_PENDING_PER_FILTER

    def cancel_reason(self, order: Order) -> i64:
        """Not 0 if a deferred cancel covers the order, which then may do nothing but be cancelled."""
        own, others = self.cancels.get(order.account), self.cancels.get(0)
        reason = i64(0) if own is None else _reason_in(own, order)
        return reason if reason or others is None else _reason_in(others, order)

    def apply(self, change: changes.Deferral, seq: i64) -> None:
        if isinstance(change, changes.CancelDeferred):
            self._add(CancelFilter(change, seq))
        elif isinstance(change, changes.CancelsFinished):
            self._finish(change.account, change.through_seq)
        elif isinstance(change, changes.MatchingDeferred):
            self.books[change.instrument] = change
            if not change.is_busy:
                del self.books[change.instrument]
        elif isinstance(change, changes.DayRollDeferred):
            self.day_roll = change
        elif isinstance(change, changes.ActionDeferred):
            self.action = change
        elif isinstance(change, changes.Throttled):
            self.throttled = change.on
        elif isinstance(change, changes.DiskSpace):
            self.disk_pace, self.is_disk_full = change.pace, change.is_full
        self.has_cancels = len(self.cancels) > 0

    def as_changes(self) -> list[tuple[int, changes.Deferral]]:
        """What `apply` needs to give this state again."""
        by_seq = {
            int(each.seq): each.spec for scope in self.cancels.values() for some in scope.values() for each in some
        }
        made: list[tuple[int, changes.Deferral]] = [(seq, by_seq[seq]) for seq in sorted(by_seq)]
        made += [(0, self.books[number]) for number in sorted(self.books)]
        if self.day_roll.stage:
            made.append((0, self.day_roll))
        if self.action is not None:
            made.append((0, self.action))
        if self.throttled:
            made.append((0, changes.Throttled(True)))
        if self.disk_pace or self.is_disk_full:
            made.append((0, changes.DiskSpace(self.disk_pace, self.is_disk_full)))
        return made

    def _add(self, new: CancelFilter) -> None:
        similar = self.cancels.setdefault(new.spec.account, {}).setdefault(_key(new.instrument, new.group), [])
        # A repeat covers all that the last one did. The first stays, or constant repeats would keep it from finishing.
        same = [old for old in similar if _narrowing(old) == _narrowing(new)]
        if len(same) > 1:
            similar.remove(same[-1])
        similar.append(new)

    def _finish(self, account: i64, through_seq: i64) -> None:
        left: dict[int, list[CancelFilter]] = {}
        for key, similar in self.cancels.pop(account, {}).items():
            if later := [each for each in similar if each.seq > through_seq]:
                left[key] = later
        if left:
            self.cancels[account] = left


def _narrowing(cancel: CancelFilter) -> tuple[int, int, int, str]:
    return cancel.key, cancel.side, cancel.firm, cancel.spec.only


def _key(instrument: i64, group: i64) -> i64:
    return instrument << 16 | group


def _reason_in(filters: dict[int, list[CancelFilter]], order: Order) -> i64:
    group = order.options.group
    reason = _first_reason(filters.get(0), order) or _first_reason(filters.get(_key(order.instrument, 0)), order)
    if reason or group == 0:
        return reason
    return _first_reason(filters.get(group), order) or _first_reason(filters.get(_key(order.instrument, group)), order)


def _first_reason(filters: list[CancelFilter] | None, order: Order) -> i64:
    if filters is not None:
        for each in filters:
            if each.covers(order):
                return each.reason
    return 0

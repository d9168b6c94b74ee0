"""Pages of reports from the index, newest first, each for a bounded amount of work."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gapless.history.index import Found, Index, Window, time_of

PAGE_WORK = 2_400  # for a hundred items; see Index.work
Item = TypeVar("Item")


class Page(NamedTuple, Generic[Item]):
    items: list[Item]
    before_seq: int = 0  # where the search goes on; 0 if it has ended
    reached_ns: int = 0
    is_pruned: bool = False  # it ended where stored history begins


def allowance(limit: int) -> int:
    return PAGE_WORK * max(limit, 100) // 100


def newest(
    index: Index,
    wanted: set[int],
    window: Window,
    limit: int,
    keep: Callable[[bytes], bool] = lambda report: True,
    is_rare: bool = False,
    share: float = 1.0,
) -> Page[Found]:
    """A search for a rare key may read every filter. `share` is its part of the page's work."""
    items: list[Found] = []
    last_work = index.work + allowance(limit) * share + (index.span_count() if is_rare else 0)
    for found, part in index.search(wanted, window):
        for one in found:
            if keep(one[1]):
                items.append(one)
                if len(items) == limit:
                    return Page(items, one[0], time_of(one))
        if index.work > last_work:
            return Page(items, part.first_seq, part.earliest_ns)
    return Page(items, is_pruned=index.begins_within(window))


def movements(index: Index, equal: dict[str, int | str], window: Window, limit: int) -> Page[Found]:
    items = index.movements(equal, window, limit)
    if len(items) == limit:
        return Page(items, items[-1][0], time_of(items[-1]))
    return Page(items, is_pruned=index.begins_within(window))

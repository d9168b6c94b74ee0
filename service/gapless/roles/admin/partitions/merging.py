"""One page of history from a page of each partition's."""

from collections import deque

from gapless.roles.admin.api.past import Item, PastPage


def merged(pages: list[PastPage[Item]], limit: int) -> PastPage[Item]:
    """Takes the newest item for as long as no partition can have a newer one that it has yet to find."""
    queues = [deque(page.items) for page in pages]
    items: list[Item] = []
    while waiting := [queue for queue in queues if queue]:
        newest = max(waiting, key=lambda queue: queue[0].time)
        horizon = max((page.reached or "" for page, queue in zip(pages, queues, strict=True) if not queue), default="")
        if len(items) >= limit or newest[0].time < horizon:
            break
        seq = newest[0].seq
        while newest and newest[0].seq == seq:  # the items of one report share a place
            items.append(newest.popleft())
    places = [str(queue[0].seq + 1) if queue else page.next or "0" for page, queue in zip(pages, queues, strict=True)]
    reached = max(queue[0].time if queue else page.reached or "" for page, queue in zip(pages, queues, strict=True))
    following = None if set(places) == {"0"} else ".".join(places)
    return PastPage(items, following, reached or None, any(page.pruned for page in pages))

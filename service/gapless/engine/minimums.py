"""Whether an order with a minimum quantity can get it."""

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain.limits import MAX_FILLS_FOR_MINIMUM
from gapless.domain.order import Level, Order
from gapless.engine.book import Book
from gapless.engine.market import Market
from gapless_protocol import codes


def can_fill(market: Market, book: Book, order: Order, wanted: i64, self_trade: i64) -> bool:
    """Counts what would trade before a price limit, and before an own order that would stop or shrink this one."""
    instrument = book.instrument
    opposite = book.opposite(order.side)
    lifted: list[Level] = []
    blocked = False
    steps: i64 = 0
    reference = instrument.reference
    while wanted > 0 and not blocked and opposite.reaches(order.price):
        lifted.append(opposite.lift_best())
        floors, reserves = vec[i64](), vec[i64]()  # of icebergs, in the order in which they would refill
        refills: i64 = 0
        maker = lifted[-1].first
        while wanted > 0 and not blocked and (maker is not None or refills < len(floors)):
            floor: i64 = 0
            left: i64 = 0
            part: i64 = 0
            steps += 1
            if steps > MAX_FILLS_FOR_MINIMUM:
                blocked = True
            elif maker is None:
                floor, left = floors[refills], reserves[refills]
                part = min(floor, left)
                refills += 1
            elif market.is_due(maker):
                pass
            elif maker.account == order.account and self_trade != codes.ALLOW_SELF_TRADE:
                blocked = self_trade != codes.CANCEL_OLDEST
            elif instrument.allows_trade(maker.price, reference):
                reference = reference or maker.price  # the first trade ever sets it
                floor, left, part = maker.options.max_floor, maker.open, maker.shown or maker.open
            else:
                blocked = True
            wanted -= part
            if left > part:
                floors, reserves = append(floors, floor), append(reserves, left - part)
            if maker is not None:
                maker = maker.behind
    opposite.put_back(lifted)
    market.budget.look(steps)
    market.budget.spend(len(lifted) - 1 if len(lifted) else 0)
    return wanted <= 0

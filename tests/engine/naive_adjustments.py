"""docs/adjustments.md on top of the naive matcher."""

from fractions import Fraction
from math import ceil, floor

from tests.engine import naive


class Matcher(naive.Matcher):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.trades = {}  # by number: the price, and what it did to each account's cash and shares
        self.sides = {}  # likewise: its quantity, and the births of its orders

    def bust(self, match, accept_debt):
        """Returns whether it is made."""
        price, moved = self.trades[match]
        for account, (cash, shares) in moved.items():
            for amount, totals, buys in ((cash, self.cash, True), (shares, self.shares, False)):
                if amount > max(totals[account] - self.held(account, buys), 0) and not accept_debt:
                    return False
        for account, (cash, shares) in moved.items():
            self.cash[account] -= cash
            self.shares[account] -= shares
        quantity, births = self.sides[match]
        for order in self.orders:
            order.fills += ((-quantity, price),) * (order.birth in births)
        del self.trades[match]
        return True

    def adjust(self, ratio, cash):
        """`cash` is for one unit: of a fraction if the ratio is not 1, and otherwise the dividend."""
        if self.phase not in ("halted", "closed"):
            self.set_phase("halted")

        def moved(price):
            return price - cash if ratio == 1 else price / ratio

        steps = [lambda: self._pay(ratio, cash), lambda: self._restate_all(ratio, moved)]
        for step in steps[:: -1 if ratio < 1 else 1]:
            step()
        for name in ("reference", "mark", "last"):
            if price := getattr(self, name):
                setattr(self, name, ceil(moved(price) / self.tick - Fraction(1, 2)) * self.tick)
        self.trades.clear()
        self.cancel_stale()

    def _pay(self, ratio, cash):
        kept = 0
        for account, shares in list(self.shares.items()):
            self.shares[account] = floor(shares * ratio)
            owed = cash * (shares if ratio == 1 else shares * ratio - self.shares[account])
            self.cash[account] += floor(owed)
            kept += owed - floor(owed)
        self.cash[naive.FEES] += floor(kept)

    def _restate_all(self, ratio, moved):
        def rank(order):
            return 0 if order.waiting else 2**31 - 1 - order.price if order.buys else order.price, order.arrival

        for order in sorted(self.orders, key=rank):
            if ratio != 1 or order.buys != order.waiting:
                self._restate(order, ratio, moved)

    def _restate(self, order, ratio, moved):
        def on_tick(price, is_down):
            return (floor if is_down else ceil)(moved(price) / self.tick) * self.tick

        free = (self.cash if order.buys else self.shares)[order.account] - self.held(order.account, order.buys)
        funds, lots = order.hold + max(free, 0), floor(order.open * ratio)
        order.price = order.held_at = on_tick(order.price, order.buys or ratio == 1)
        lots = min(lots, funds // (order.hold // order.open))
        if lots == 0:
            self.cancel(order, "S")
            return
        order.open, order.stop = lots, order.stop and on_tick(order.stop, not order.buys)
        if filled := sum(quantity for quantity, _ in order.fills):
            kept = floor(filled * ratio)
            value = floor(Fraction(sum(quantity * price for quantity, price in order.fills) * kept) / filled / ratio)
            order.fills = ((kept, Fraction(value, kept or 1)),)
        for name in ("floor", "minimum"):
            setattr(order, name, getattr(order, name) and max(min(floor(getattr(order, name) * ratio), lots), 1))
        self._tell(order, "U", order.ref, lots)
        self._queue(order)

    def _trade(self, quantity, price, *sides):
        cash, shares = self.cash.copy(), self.shares.copy()
        super()._trade(quantity, price, *sides)
        moved = {each: (self.cash[each] - cash[each], self.shares[each] - shares[each]) for each in list(self.cash)}
        self.trades[self.matches] = price, moved
        self.sides[self.matches] = quantity, {side[0].birth for side in sides}

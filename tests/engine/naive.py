"""docs/trading-rules.md for one instrument, in one plain list and exact fractions. It imports nothing of gapless."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from math import ceil, floor

CROSSES = {"opening": "O", "closing": "C", "reopening": "H"}
FEES = 1


def share(amount, parts_per_million):
    return Fraction(amount * parts_per_million, 1_000_000)


@dataclass(eq=False)
class Order:
    account: int
    ref: int
    buys: bool
    open: int
    price: int | None  # None asks for a market order
    ioc: bool = False
    hidden: bool = False
    cross: str = "N"
    floor: int = 0
    minimum: int = 0
    post_only: bool = False
    stop: int = 0
    lifetime: int = 0
    until_canceled: bool = False
    strategy: str = "N"
    amount: int = 0  # of money; then `open` is only a cap
    # Set by the matcher
    market: bool = False
    lot: int = 1
    held_at: int = 0
    waiting: bool = False
    shown: int = 0
    done: int = 0
    fills: tuple = ()  # quantity and price, over its whole life
    birth: int = 0  # its rank among all orders, by when each was first accepted
    arrival: int = 0
    expires: int = 0
    maker_rate: int = 0
    taker_rate: int = 0
    spent: int = 0

    @property
    def fleeting(self):
        return self.ioc or self.market or self.cross != "N"

    @property
    def dark(self):
        return self.hidden or self.fleeting

    @property
    def hold(self):
        if self.amount and self.buys:
            return self.amount - self.spent
        value = self.held_at * self.lot
        with_fee = value + ceil(share(value, max(self.maker_rate, self.taker_rate)))
        return self.open * (with_fee if self.buys else self.lot)

    def cost(self, quantity, price):
        """What a fill takes out of its amount."""
        value = quantity * self.lot * price
        return value + ceil(share(value, self.taker_rate)) * self.buys

    def affords(self, quantity, price):
        return not self.amount or self.spent + self.cost(quantity, price) <= self.amount

    def accepts(self, price):
        return price <= self.price if self.buys else price >= self.price

    def stopped_by(self, price):
        return price >= self.stop if self.buys else price <= self.stop


class Matcher:
    def __init__(self, tick, collar, pause_s, lot=1):
        self.lot = lot  # units of the base asset; a price is that of one unit
        self.tick, self.collar, self.pause_s = tick, collar, pause_s
        self.band = self.volatility = self.maker_rate = self.taker_rate = 0
        self.orders, self.events, self.prints = [], [], []
        self.cash, self.shares = defaultdict(int), defaultdict(int)
        self.phase, self.until, self.now = "trading", 0, 0
        self.reference = self.mark = self.last = self.matches = 0
        self.arrivals = count(1)
        self.tick_table, self.tax_account = (), FEES
        self.daily_limit = self.daily_reference = self.min_value = self.tax_rate = 0
        self.own_rates, self.credit = defaultdict(dict), defaultdict(int)  # credit is by account and side

    def is_on_tick(self, price):
        return price % [self.tick, *(tick for start, tick in self.tick_table if start <= price)][-1] == 0

    def on_tick(self, price, direction):
        return next(each for each in count(price, direction) if self.is_on_tick(each))

    def free(self, account, buys):
        return (self.cash if buys else self.shares)[account] + self.credit[account, buys] - self.held(account, buys)

    def held(self, account, buys):
        return sum(order.hold for order in self.orders if (order.account, order.buys) == (account, buys))

    def find(self, account, ref):
        return next((order for order in self.orders if (order.account, order.ref) == (account, ref)), None)

    def enter(self, order, old=None):
        order.lot = self.lot
        order.market, order.maker_rate, order.taker_rate = order.price is None, self.maker_rate, self.taker_rate
        vars(order).update(self.own_rates[order.account])
        if order.market:
            anchor = order.stop or self.mark
            reach = floor(share(anchor, self.collar))
            order.price = self.on_tick(anchor + reach, -1) if order.buys else self.on_tick(anchor - reach, 1)
        if order.amount:
            self._bind_amount(order)
        order.held_at = order.price
        if order.market and self.phase != "trading" and not order.stop:
            while self._beyond_band(order) or not self.is_on_tick(order.price):
                order.price += -1 if order.buys else 1
        is_too_small = self._is_too_small(order)
        if old:
            order.done, order.open = old.done, max(order.open - old.done, 0)
        if reason := self._rejection(order, old) or 0x142 * is_too_small:
            self._tell(order, "J", reason)
            return
        if old:
            self.orders.remove(old)
            self._tell(old, "U", order.ref, order.open)
        else:
            self._tell(order, "A", order.open)
        if order.open == 0:
            return
        order.fills, order.birth = (old.fills, old.birth) if old else ((), next(self.arrivals))
        self.orders.append(order)
        order.expires = order.lifetime and self.now + order.lifetime
        self._queue(order)
        triggered = old and not old.waiting and old.stop == order.stop and not order.ioc and not order.market
        if order.stop and not triggered and not (self.phase == "trading" and self.last and order.stopped_by(self.last)):
            order.waiting = True
        elif self.phase == "trading":
            self._work(order)
            self._run_stops()

    def resize(self, order, size):
        cut = order.open - max(size - order.done, 0)
        if cut > 0:
            self.cancel(order, "U", cut)

    def cancel(self, order, reason, quantity=None):
        self._tell(order, "C", quantity or order.open, reason)
        self._reduce(order, quantity or order.open)

    def set_reference(self, price):
        self.reference = self.mark = self.daily_reference = price
        self.cancel_stale()

    def cancel_stale(self):
        for order in self._side(True) + self._side(False):
            if self._beyond_band(order):
                self.cancel(order, "K")

    def wait(self, seconds):
        self.now += seconds
        for order in sorted(self.orders, key=lambda order: (order.expires, order.account, order.ref)):
            if 0 < order.expires <= self.now:
                self.cancel(order, "T")
        if 0 < self.until <= self.now:
            self.set_phase("trading")

    def set_phase(self, phase):
        if (self.phase, phase) == ("closing", "closed") or (
            phase == "trading" and (self.phase in CROSSES or self.clearing()[1])
        ):
            self._cross()
        for order in sorted(self.orders, key=lambda order: order.arrival):
            over = order.cross != "N" or (order.fleeting and phase in ("trading", "closed"))
            if over and not order.waiting and phase != self.phase:
                self.cancel(order, "I")
        self.phase, self.until = phase, 0
        self.cancel_stale()
        self.prints = [self.last] if self.last else []
        self._run_stops()

    def clearing(self, public=False):
        """Tries every tick."""

        def size(order):
            return order.open if not public or (order.fleeting and not order.hidden) else order.shown

        bids, asks = ([order for order in self._side(buys) if size(order)] for buys in (True, False))
        if not bids or not asks or bids[0].price < asks[0].price:
            return 0, 0, 0
        outcomes = []
        for price in filter(self.is_on_tick, range(asks[0].price, bids[0].price + 1)):
            demand, supply = (sum(size(order) for order in side if order.accepts(price)) for side in (bids, asks))
            outcomes.append((price, min(demand, supply), demand - supply))
        anchor = self.mark or (asks[0].price + bids[0].price) // 2
        return min(outcomes, key=lambda it: (-it[1], abs(it[2]), abs(it[0] - anchor), it[0]))

    def _bind_amount(self, order):
        order.ioc, order.strategy = True, order.strategy.replace("D", "W")
        order.open = min(order.open, order.amount // (self.lot * (self.tick if order.buys else order.price)))
        owned = self.free(order.account, False) // self.lot
        if not order.buys and owned >= max(order.amount // (self.lot * self.mark), 1):
            order.open = min(order.open, owned)

    def _is_too_small(self, order):
        price = (order.stop or self.mark) if order.market else order.price
        return order.open * self.lot * price < self.min_value or 0 < order.amount < self.min_value

    def _rejection(self, order, old):
        if order.amount and not order.open:
            return 0x142
        needed = order.hold
        if old:
            # Every number of fills that could come before the replace and leave it something to replace.
            lot, old_lot = order.hold // max(order.open, 1), old.hold // old.open
            needed = max(max(order.open - fills, 0) * lot - (old.open - fills) * old_lot for fills in range(old.open))
        if needed > max(self.free(order.account, order.buys), 0):
            return 0x20
        if self.phase in ("halted", "closed"):
            return 0x07 if self.phase == "halted" else 0x02
        if order.cross not in ("N", CROSSES.get(self.phase)):
            return 0x14
        if self.phase != "trading" and order.ioc and order.cross == "N" and not order.stop:
            return 0x10A
        return 0 if order.market or self._in_limits(order.price) else 0x06

    def _within(self, price, width, reference):
        return not width or not reference or abs(price - reference) <= share(reference, width)

    def _beyond_band(self, order):
        limits = (self.band, self.reference), (self.daily_limit, self.daily_reference)
        return any(not self._within(order.price, width, anchor) and order.accepts(anchor) for width, anchor in limits)

    def _in_limits(self, price):
        in_band = self._within(price, self.band, self.reference)
        return in_band and self._within(price, self.daily_limit, self.daily_reference)

    def _side(self, buys):
        side = [order for order in self.orders if order.buys == buys and not order.waiting]
        return sorted(side, key=lambda order: (-order.price if buys else order.price, order.dark, order.arrival))

    def _makers(self, taker):
        return [maker for maker in self._side(not taker.buys) if taker.accepts(maker.price)]

    def _can_trade(self, taker):
        return any(self._in_limits(maker.price) for maker in self._makers(taker)[:1])

    def _queue(self, order):
        order.arrival = next(self.arrivals)
        order.shown = 0 if order.dark else min(order.open, order.floor or order.open)

    def _work(self, order):
        if order.post_only and self._makers(order):
            self.cancel(order, "G")
            return
        if self._fillable(order) >= min(order.minimum, order.open):
            self._match(order)
        next_price = next((maker.price for maker in self._makers(order)), self.last)
        if order.open and order.spent and not order.affords(1, next_price):
            self.cancel(order, "a")
        elif order.open and order.fleeting:
            beyond_collar = order.market and self._side(not order.buys) and not self._can_trade(order)
            self.cancel(order, "K" if beyond_collar else "I")
        elif order.open and self._beyond_band(order):
            self.cancel(order, "K")
        elif order.open:
            order.shown = 0 if order.dark else min(order.open, order.floor or order.open)

    def _fillable(self, taker):
        """Plays the match on a list of parts, without changing anything."""
        parts = [(maker, maker.shown or maker.open, maker.open) for maker in self._makers(taker)]
        total, reference = 0, self.reference
        while parts:
            maker, part, left = parts.pop(0)
            if maker.account == taker.account and taker.strategy != "N":
                if taker.strategy == "O":
                    continue
                break
            if not all(self._within(maker.price, width, reference) for width in (self.volatility, self.band)):
                break
            if not self._in_limits(maker.price):
                break
            total, reference = total + part, reference or maker.price
            if left > part:
                place = sum(other.price == maker.price and not other.dark for other, _, _ in parts)
                parts.insert(place, (maker, min(maker.floor, left - part), left - part))
        return total

    def _match(self, taker):
        while taker.open and self._can_trade(taker):
            maker = self._makers(taker)[0]
            if not taker.affords(1, maker.price):
                return
            if maker.account == taker.account and taker.strategy != "N":
                smaller = min(maker.open, taker.open)
                for order in {"O": [maker], "W": [taker]}.get(taker.strategy, [maker, taker]):
                    quantity = smaller if taker.strategy == "D" else order.open
                    self._tell(order, "D", quantity)
                    order.done += quantity
                    self._reduce(order, quantity)
            elif self._within(maker.price, self.volatility, self.reference):
                quantity = min(taker.open, maker.shown or maker.open)
                while not taker.affords(quantity, maker.price):
                    quantity -= 1
                taker.spent += taker.cost(quantity, maker.price) * bool(taker.amount)
                taker_fee = ceil(share(quantity * self.lot * maker.price, taker.taker_rate))
                maker_fee = max(ceil(share(quantity * self.lot * maker.price, maker.maker_rate)), -taker_fee)
                self._trade(
                    quantity, maker.price, (maker, "J" if maker.dark else "A", maker_fee), (taker, "R", taker_fee)
                )
                self._refill(maker)
            else:
                self.phase, self.until = "reopening", self.now + self.pause_s
                return

    def _cross(self):
        price, left, _ = self.clearing()
        flag = {"opening": "O", "closing": "C"}.get(self.phase, "K")
        while left:
            pair = self._side(True)[0], self._side(False)[0]
            quantity = min(order.open for order in pair)
            sides = [(order, flag, ceil(share(quantity * self.lot * price, order.taker_rate))) for order in pair]
            self._trade(quantity, price, *sides)
            left -= quantity
        for order in self._side(True) + self._side(False):
            self._refill(order)
        self.reference = price or self.reference

    def _trade(self, quantity, price, *sides):
        self.matches += 1
        for order, flag, fee in sides:
            bought = self.lot * (quantity if order.buys else -quantity)
            self.shares[order.account] += bought
            tax = 0 if order.buys else floor(share(-bought * price, self.tax_rate))
            self.cash[order.account] -= bought * price + fee + tax
            self.cash[self.tax_account] += tax
            self.cash[FEES] += fee
            self._tell(order, "E", quantity, price, flag, fee, tax, self.matches)
            order.fills += ((quantity, price),)
            order.done, order.shown = order.done + quantity, max(order.shown - quantity, 0)
            self._reduce(order, quantity)
        self.last = self.mark = price
        self.reference = self.reference or price
        self.prints.append(price)

    def _refill(self, order):
        if order.open and not order.shown and not order.dark:
            self._queue(order)
            self._tell(order, "R")

    def _run_stops(self):
        while self.prints:
            prints, self.prints = self.prints, []
            wave = [order for order in self.orders if order.waiting and any(map(order.stopped_by, prints))]
            if self.phase != "trading":
                return
            wave.sort(key=lambda order: order.arrival)
            for order in wave:
                self._queue(order)
            for order in wave:
                if self.phase == "trading":
                    order.waiting = False
                    self._queue(order)
                    self._work(order)

    def _reduce(self, order, quantity):
        order.open -= quantity
        order.shown = min(order.shown, order.open)
        if order.open == 0:
            self.orders.remove(order)

    def _tell(self, order, kind, *details):
        self.events.append((order.account, (kind, order.ref, *details)))

"""Splits, dividends and busts: their arithmetic, and what the ledger remembers of them."""

from math import gcd
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes
from gapless.domain.instrument import ADJUSTING, Instrument
from gapless.domain.money import to_int
from gapless.domain.order import FILLED, Order
from gapless_protocol import codes

# Why a balance was adjusted
SPLIT: Final = 0x53  # S
DIVIDEND: Final = 0x44  # D
ROUNDING: Final = 0x52  # R: what rounding kept from all holders goes to the fee account
CAUSES: Final[dict[int, str]] = {SPLIT: "split", DIVIDEND: "dividend", ROUNDING: "rounding"}


@final
class Adjustments:
    def __init__(self) -> None:
        self.actions: dict[str, changes.ActionFinished] = {}  # by id
        self.busts: dict[int, None] = {}  # trade numbers, in their order
        self.debts: dict[tuple[int, int], None] = {}  # each account and asset that either has ever overdrawn


def entitlement(action: changes.CorporateAction, balance: int) -> tuple[int, int, int]:
    """The new balance, the cash, and what rounding kept of that cash, in parts of `rounding_parts`.

    Both are rounded down. A split pays cash for the fraction, and a dividend for the whole balance.
    """
    kept, fraction = divmod(balance * action.new, action.old)
    cash, rest = divmod((fraction if action.is_split() else balance) * action.cash, rounding_parts(action))
    return kept, cash, rest


def rounding_parts(action: changes.CorporateAction) -> int:
    return action.per * action.old


@final
class Repricing:
    """What an action does to one instrument's prices. A dividend in another asset than its quote does nothing."""

    def __init__(self, action: changes.CorporateAction, instrument: Instrument) -> None:
        self.instrument = instrument
        self.times: int = action.old
        self.over: int = action.new
        self.less: int = 0
        if not action.is_split() and action.cash_asset == instrument.quote:
            less = action.cash * to_int(instrument.lot) * int(instrument.price_step)
            over = action.per * to_int(instrument.step_value)
            self.less = less // gcd(less, over)
            self.times = self.over = over // gcd(less, over)

    def down(self, price: int) -> int:
        """On the tick; 0 if there is no such price."""
        exact = (price * self.times - self.less) // self.over
        return int(self.instrument.round_down(exact)) if 0 < exact <= codes.MAX_PRICE else 0

    def up(self, price: int) -> int:
        exact = -((self.less - price * self.times) // self.over)
        rounded = int(self.instrument.round_up(exact)) if 0 < exact <= codes.MAX_PRICE else 0
        return rounded if rounded <= codes.MAX_PRICE else 0

    def nearest(self, price: int) -> int:
        if price == 0 or (self.times == self.over and self.less == 0):
            return price
        down, up = self.down(price), self.up(price)
        is_nearer_up = 2 * (price * self.times - self.less) > (down + up) * self.over
        return up if down == 0 or (up and is_nearer_up) else down


def split_sums(action: changes.CorporateAction, order: Order, price_step: int) -> tuple[int, int]:
    """What the order has filled, and its value, in the new lots. A fraction of a lot is left out of both."""
    if not action.is_split() or order.filled == 0:
        return order.filled, order.value
    exact = int(order.filled) * action.new
    filled = exact // action.old
    value = min(int(order.value) * filled * action.old // exact, filled * codes.MAX_PRICE)
    return filled, value // price_step * price_step


def begin_action(instrument: Instrument) -> None:
    instrument.action_seq = ADJUSTING
    instrument.configure(instrument.spec)  # lifts the bands, since its orders have old and new prices for a while


def finish_action(action: changes.CorporateAction, instrument: Instrument, seq: i64) -> None:
    prices = Repricing(action, instrument)
    mark = prices.nearest(instrument.mark)
    instrument.action_seq = seq
    instrument.last_price = prices.nearest(instrument.last_price)
    instrument.previous_close = prices.nearest(instrument.previous_close)
    instrument.daily_reference = prices.nearest(instrument.daily_reference)
    instrument.set_reference(prices.nearest(instrument.reference))
    instrument.mark = mark


def undo_trade(bust: changes.TradeBusted, instrument: Instrument) -> None:
    """For one of today's. If the instrument has traded since the day was added up, its last price stands."""
    if instrument.volume == bust.day.volume + bust.quantity:
        if instrument.mark == instrument.last_price:
            # With no trade left, `last_price` is the previous close, which a reference set by hand outranks.
            untraded = 0 if bust.day.last_price else instrument.daily_reference
            instrument.mark = untraded or bust.last_price or instrument.reference
        instrument.last_price = bust.last_price
    instrument.volume = max(instrument.volume - bust.quantity, 0)


def without_fill(filled: int, value: int, quantity: int, price: int) -> tuple[int, int]:
    """An order's sums. Version 1 of the journal did not keep them, so they may lack the fill."""
    return (filled - quantity, max(value - quantity * price, 0)) if filled > quantity else (0, 0)


def ending_after_bust(ending: int) -> int:
    """Nothing is open again, so an order that was filled now counts as cancelled."""
    return codes.CANCELED_BY_OPERATOR if ending == FILLED else ending


def after_bust(bust: changes.TradeBusted, fill: changes.BustedFill, order: Order | None) -> changes.BustedOrder:
    """`order` is the fill's, if it is open. It then shrinks by the fill, whereas one that has ended keeps its size."""
    if order is not None:
        filled, value = without_fill(order.filled, order.value, bust.quantity, bust.price)
        return changes.BustedOrder(
            fill.order_id, 0, order.client_text().rstrip("\0"), filled + order.open, filled, value
        )
    as_of_fill = changes.BustedOrder(fill.order_id, FILLED, fill.client_id, fill.filled, fill.filled, fill.value)
    was = next((each for each in bust.orders if each.order_id == fill.order_id and each.ending), as_of_fill)
    filled, value = without_fill(was.filled, was.value, bust.quantity, bust.price)
    return changes.BustedOrder(fill.order_id, ending_after_bust(was.ending), was.client_id, was.quantity, filled, value)


def _movements(bust: changes.TradeBusted, instrument: Instrument) -> list[tuple[int, int, int]]:
    """Each account, asset and amount that the trade's reports gave."""
    base, quote = int(instrument.base), int(instrument.quote)
    moved = [(fill.account, base, fill.base_amount) for fill in bust.fills]
    moved += [(fill.account, quote, fill.quote_amount) for fill in bust.fills]
    return moved + [(account, quote, amount) for _, account, amount in bust.fees]


def gross_debits(bust: changes.TradeBusted, instrument: Instrument) -> list[tuple[int, int, int]]:
    """What each report of the bust takes back. In a self-trade, an earlier report may have added as much."""
    return [movement for movement in _movements(bust, instrument) if movement[2] > 0]


def refunds(bust: changes.TradeBusted, instrument: Instrument) -> dict[tuple[int, int], int]:
    """What the bust adds to each balance, by account and asset."""
    sums: dict[tuple[int, int], int] = {}
    for account, asset, amount in _movements(bust, instrument):
        sums[account, asset] = sums.get((account, asset), 0) - amount
    return sums


def debits(bust: changes.TradeBusted, instrument: Instrument) -> list[tuple[int, int, int]]:
    """Each account, asset and amount that the bust takes back."""
    return [(key[0], key[1], -amount) for key, amount in refunds(bust, instrument).items() if amount < 0]

"""Carries out a split or a dividend, in slices. Nothing can trade or transfer its asset until it has finished.

Its two stages are the balances, account by account, and the open orders. A reverse split takes the orders first, so
that no account ever holds more than it has.
"""

from typing import Final, cast, final

from librt.strings import BytesWriter
from msgspec import structs
from mypy_extensions import i64

from gapless.domain import adjustments, changes, kinds, money
from gapless.domain.account import Account, Balance
from gapless.domain.adjustments import Repricing
from gapless.domain.instrument import ADJUSTING, Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.limits import MAX_LOTS_IN_LIFE, MAX_SUPPLY
from gapless.domain.options import Options, parse_options
from gapless.domain.order import Order
from gapless.engine import phases
from gapless.engine.budget import LOOKS_PER_REPORT
from gapless.engine.market import Market
from gapless_protocol import codes
from gapless_protocol.appendage import element, elements

HALT_REASON: Final = "M1"  # Nasdaq's code for a corporate action
REPORTS_PER_STEP: Final = 4  # one balance or order takes as long as that many plain reports
SECOND_NS: Final = 1_000_000_000


def is_due(ledger: Ledger, progress: changes.ActionDeferred, order: Order) -> bool:
    """A dividend changes only the orders that the fall in price would set off: bids, and sell stops."""
    instrument = ledger.instrument(order.instrument)
    if instrument.action_seq != ADJUSTING or order.id > progress.last_order_id:
        return False
    if progress.action.is_split():
        return True
    is_bid = order.side == codes.BUY
    return progress.action.cash_asset == instrument.quote and is_bid != (order.place == kinds.WAITING)


def priority(order: Order) -> int:
    """Orders come again in this order, so two prices that merge into one keep their ranks."""
    rank = codes.MARKET_PRICE - order.price if order.side == codes.BUY else order.price
    return (0 if order.place == kinds.WAITING else int(rank)) << 64 | int(order.id)


@final
class CorporateActions:
    def __init__(self, market: Market) -> None:
        self.market = market
        self.ledger = market.ledger
        self.reporter = market.reporter

    def begin(self, action: changes.CorporateAction) -> None:
        self.reporter.changed(action)
        for instrument in self.ledger.instruments:
            if (
                instrument.base == action.asset
                and instrument.phase != kinds.HALTED
                and instrument.phase != kinds.CLOSED
            ):
                halt = changes.PhaseSet(instrument.number, "halted", HALT_REASON, by_operator=True, actor=action.actor)
                phases.change_phase(self.market, self.market.book(instrument.number), halt)

    def advance(self, listed: list[int]) -> None:
        """`listed` has the addresses of the next orders to restate. A 0 says that there are no more."""
        progress = self.ledger.backlog.action
        if progress is None:
            return
        if progress.stage == "orders":
            self._restate_orders(progress, listed)
        else:
            self._adjust_balances(progress)

    def _end_stage(self, progress: changes.ActionDeferred) -> None:
        action = progress.action
        if progress.stage == action.first_stage():
            following: changes.ActionStage = "balances" if progress.stage == "orders" else "orders"
            self.reporter.changed(structs.replace(progress, stage=following))
            return
        rounding = progress.rounding // adjustments.rounding_parts(action)
        if rounding:
            self.reporter.adjusted(kinds.FEE_ACCOUNT, action, adjustments.ROUNDING, 0, rounding)
        self.reporter.changed(changes.ActionFinished(action, progress.holders, progress.paid + rounding))

    def _adjust_balances(self, progress: changes.ActionDeferred) -> None:
        action, budget = progress.action, self.market.budget
        cause: i64 = adjustments.SPLIT if action.is_split() else adjustments.DIVIDEND
        number: i64 = progress.account
        holders, paid, rounding, left = progress.holders, progress.paid, progress.rounding, progress.supply_left
        while (account := self.ledger.account(number)) is not None and not budget.is_spent():
            if action.is_split() and (credit := account.credits.get(action.asset, (0, 0))[0]):
                credit = min(-(-credit * action.new // action.old), MAX_SUPPLY)
                self.reporter.changed(changes.CreditSet(number, action.asset, credit, actor=action.actor), number)
            balance = cast("Balance | None", account.balances.get(action.asset))
            if balance is not None and (total := balance.total):
                kept, cash, rest = adjustments.entitlement(action, total)
                self.reporter.adjusted(number, action, cause, kept - total, cash)
                holders, paid, rounding, left = holders + 1, paid + cash, rounding + rest, left - total
                budget.spend(REPORTS_PER_STEP - 1)
            number += 1
            if number % LOOKS_PER_REPORT == 0:
                budget.spend(1)
        progress = structs.replace(
            progress, account=int(number), holders=holders, paid=paid, rounding=rounding, supply_left=left
        )
        if account is None:
            self._end_stage(progress)
        else:
            self.reporter.changed(progress)

    def _restate_orders(self, progress: changes.ActionDeferred, listed: list[int]) -> None:
        for address in listed:
            if address == 0:
                self._end_stage(progress)
                return
            order = self.ledger.order_at(address)
            if order is not None and is_due(self.ledger, progress, order) and not self.market.cancel_if_due(order):
                self._restate(progress.action, order)

    def _restate(self, action: changes.CorporateAction, old: Order) -> None:
        account, instrument = self.reporter.owner(old), self.ledger.instrument(old.instrument)
        prices, is_bid = Repricing(action, instrument), old.side == codes.BUY
        price = prices.down(old.price) if is_bid or not action.is_split() else prices.up(old.price)
        stop = old.options.stop_price and (prices.up if is_bid else prices.down)(old.options.stop_price)
        filled, value = adjustments.split_sums(action, old, instrument.price_step)
        lots = 0
        if price and (stop or not old.options.stop_price):
            lots = min(int(old.open) * action.new // action.old, int(instrument.max_quantity))
            lots = min(lots, MAX_LOTS_IN_LIFE - max(filled, int(old.done)))
        if lots <= 0 or instrument.is_too_valuable(price, lots):
            self.market.cancel(old, codes.CANCELED_BY_OPERATOR)
            return
        lot_hold = instrument.lot_hold(old.side, price, max(i64(old.maker_rate), i64(old.taker_rate)))
        lots = _funded(account, instrument, old, lots, money.to_int(lot_hold))
        if lots == 0:
            self.market.cancel(old, codes.CANCELED_BY_OPERATOR)
            return
        fields = BytesWriter()
        old.write_fields(fields)
        order = self.ledger.new_order(account, old.owner(), fields.getvalue(), 0)
        order.succeed(old)
        order.filled, order.value = filled, value
        order.long_id = old.long_id
        order.price = price
        order.open = lots
        order.lot_hold = lot_hold
        if len(old.options.appendage):
            order.options = self._options(action, old, lots, stop)
        self.market.accept(account, order, old, old.place)

    def _options(self, action: changes.CorporateAction, old: Order, lots: int, stop: int) -> Options:
        found = elements(old.options.appendage)

        def scaled(quantity: int) -> int:
            return quantity and max(min(quantity * action.new // action.old, lots), 1)

        floor = scaled(old.options.max_floor)
        seconds_left = -(int(self.reporter.steady_ns() - old.expires_ns) // SECOND_NS) if old.expires_ns else 0
        for tag, value in (
            (codes.TAG_STOP_PRICE, stop),
            (codes.TAG_MAX_FLOOR, floor),
            (codes.TAG_MIN_QUANTITY, scaled(old.options.min_quantity)),
            (codes.TAG_EXPIRE_TIME, seconds_left),
        ):
            if value:
                found[tag] = value.to_bytes(len(found[tag]), "big")
        return parse_options(b"".join([element(tag, value) for tag, value in found.items()]))


def _funded(account: Account, instrument: Instrument, old: Order, lots: int, lot_hold: int) -> int:
    """Each lot's fee is rounded up, so more lots can hold a little more."""
    balance, held = account.balance(instrument.hold_asset(old.side)), money.to_int(old.hold())
    if lots * lot_hold <= held or balance.covers(money.of(lots * lot_hold - held)):
        return lots
    return min((held + max(balance.spendable(), 0)) // lot_hold, lots)

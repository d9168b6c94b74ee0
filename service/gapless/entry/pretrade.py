"""The pre-trade check: an order passes if its hold fits in total + credit - held - pending."""

from typing import Final, final

from mypy_extensions import i32, i64

from gapless.domain import kinds, money
from gapless.domain.account import Account
from gapless.domain.amount_orders import lots_for
from gapless.domain.backlog import Backlog
from gapless.domain.changes import Transfer
from gapless.domain.commands import change
from gapless.domain.instrument import Instrument
from gapless.domain.limits import PARTS
from gapless.domain.money import Amount
from gapless.domain.order import Order
from gapless.entry.queues import Queues
from gapless.entry.sender import Sender
from gapless.entry.session import Session
from gapless.entry.validation import invalidity, is_off_tick
from gapless_protocol import codes, rejections

SECOND_NS: Final = 1_000_000_000
WAIT: Final = -1  # in place of a rejection: the verdict depends on what the engine has yet to do


@final
class PreTrade:
    """Sends an order on, or its rejection. Returns False if it must be offered again once answers have come."""

    def __init__(self, sender: Sender, backlog: Backlog) -> None:
        self.sender: Final = sender
        self.in_flight: Final = sender.in_flight
        self.backlog = backlog
        self.queues = Queues()

    def enter(self, session: Session, order: Order, instrument: Instrument) -> bool:
        reason = self._check(session, order, instrument)
        if reason == 0:
            balance = session.attachment.account.balance(instrument.hold_asset(order.side))
            hold = order.hold()
            if balance.covers(hold):
                self.sender.enter(session, order)
                self.in_flight.reserve(balance, hold)
                if order.pricing == kinds.MARKET_UNCOLLARED or order.options.is_for_amount:
                    self._note_overreserving(session)
                _use_rate(session)
                return True
            freeing = self.in_flight.is_unanswered(session.attachment.freeing_number)
            freeing = freeing or self.backlog.is_canceling(session.attachment.account.number)
            reason = WAIT if freeing else rejections.INSUFFICIENT_FUNDS
        if reason != WAIT:
            self.sender.reject(session, order, reason, instrument.number)
        return reason != WAIT

    def replace(self, session: Session, order: Order, old: Order, instrument: Instrument) -> bool:
        is_for_amount = order.options.is_for_amount or old.options.is_for_amount
        reason = i64(rejections.AMOUNT_CONFLICT) if is_for_amount else self._check(session, order, instrument)
        if reason == 0 and order.pricing == kinds.MARKET_UNCOLLARED:
            reason = rejections.NO_REFERENCE_PRICE
        if reason:
            if reason != WAIT:  # the tick may have changed unseen, so that fault leaves the order alone
                self.sender.reject_replace(session, order, old, reason, is_off_tick(order, reason))
            return reason != WAIT
        balance = session.attachment.account.balance(instrument.hold_asset(order.side))
        # The whole new hold is enough however the replace races with fills and with commands before it.
        amount = money.times(order.lot_hold, max(order.open - old.done, 0))
        is_whole = balance.covers(amount)
        if not is_whole:
            if self.is_busy(session):
                return False
            amount = _extra_hold(order, old)
            if not balance.covers(amount):
                if self.backlog.is_canceling(session.attachment.account.number):
                    return False
                self.sender.reject_replace(session, order, old, rejections.INSUFFICIENT_FUNDS, False)
                return True
        self.sender.replace(session, order, old)
        self.in_flight.reserve(balance, amount)
        if is_whole:
            self._note_overreserving(session)
        _use_rate(session)
        return True

    def withdraw(self, session: Session, transfer: Transfer) -> bool:
        balance = session.attachment.account.balance(transfer.asset)
        # What was bought on credit is no more its own than the credit.
        fits = -transfer.amount <= balance.available() and session.attachment.account.owed_asset() == 0
        if not fits and self.in_flight.is_unanswered(session.attachment.overreserving_number):
            return False
        if not self.in_flight.has_room(session):
            return False
        self.in_flight.add(change(transfer, fits))
        self.in_flight.reserve(balance, money.of(-transfer.amount if fits else 0))
        return True

    def is_busy(self, session: Session) -> bool:
        """Whether any session of the account has a command in flight."""
        return self.in_flight.is_unanswered(session.attachment.last_number)

    def _check(self, session: Session, order: Order, instrument: Instrument) -> i64:
        if self.queues.is_any and self.queues.is_full(session.attachment.account, instrument.number):
            return WAIT
        reason = invalidity(order, instrument) or _over_rate(session)
        if reason == 0 and len(order.long_id) and _is_used_on_any_partition(session, order.long_id):
            return rejections.REPEATED_CLIENT_ID
        return reason or self._bind(session, order, instrument)

    def _note_overreserving(self, session: Session) -> None:
        self.sender.note_freeing(session)
        session.attachment.overreserving_number = session.attachment.last_number

    def _bind(self, session: Session, order: Order, instrument: Instrument) -> i64:
        """Fixes the order's worst price, fee rates and hold for life."""
        account = session.attachment.account
        maker_rate, taker_rate = account.fee_rates(instrument)
        order.maker_rate, order.taker_rate = i32(maker_rate), i32(taker_rate)
        order.instrument = instrument.number
        if order.pricing != kinds.LIMIT:
            anchor = order.options.stop_price or instrument.mark
            if anchor:
                order.price = instrument.collared(order.side, anchor)
            elif self.is_busy(session):
                return WAIT
            else:
                order.pricing = kinds.MARKET_UNCOLLARED
                order.price = instrument.round_up(1)
                if order.holds_amount():
                    order.price = instrument.round_down(codes.MAX_PRICE)
                elif order.side == codes.BUY:
                    order.price = _affordable(instrument, account.balance(instrument.quote).spendable(), order)
            if order.options.is_for_amount:
                return _bind_amount(account, order, instrument)
        if instrument.is_too_valuable(order.price, order.open):
            return rejections.VALUE_TOO_LARGE
        order.lot_hold = instrument.lot_hold(order.side, order.price, _highest_rate(order))
        return 0


def _bind_amount(account: Account, order: Order, instrument: Instrument) -> i64:
    """A buy holds its amount. A sell holds the lots that its amount could take at its worst price."""
    amount, is_buy = order.options.amount, order.side == codes.BUY
    lots = lots_for(instrument, amount, instrument.round_up(1) if is_buy else order.price, 0)
    if lots == 0:
        return rejections.VALUE_TOO_SMALL
    if not is_buy:
        owned = max(account.balance(instrument.base).spendable(), 0) // money.to_int(instrument.lot)
        expected = lots_for(instrument, amount, instrument.mark, 0) if instrument.mark else i64(0)
        if max(int(expected), 1) <= owned < int(lots):
            lots = owned
    order.open = min(min(order.open, account.max_quantity), lots)
    order.time_in_force = codes.IMMEDIATE
    order.lot_hold = money.of(amount) if is_buy else instrument.lot
    return 0


def _highest_rate(order: Order) -> i64:
    return max(i64(order.maker_rate), i64(order.taker_rate))


def _affordable(instrument: Instrument, funds: int, order: Order) -> i64:
    """The highest price whose hold fits in `funds`, but at least one tick."""
    lot_value = funds // int(order.open) * PARTS // (PARTS + int(_highest_rate(order)))
    price = max(lot_value, 0) // money.to_int(instrument.step_value) * int(instrument.price_step)
    return max(instrument.round_down(min(price, codes.MAX_PRICE)), instrument.round_up(1))


def _extra_hold(order: Order, old: Order) -> Amount:
    """What a replace needs beyond the old hold, with nothing else in flight.

    The worst case is at an end: no fill comes first, or all but the last lot do. One more, and the replace is void.
    """
    wanted = order.open - old.done
    untouched = money.subtract(money.times(order.lot_hold, max(wanted, 0)), old.hold())
    nearly_filled = money.subtract(money.times(order.lot_hold, max(wanted - (old.open - 1), 0)), old.lot_hold)
    return money.larger(money.larger(untouched, nearly_filled), (0, 0))


def _is_used_on_any_partition(session: Session, client_id: bytes) -> bool:
    """Each engine knows only its own orders."""
    shares = session.attachment.account.shares
    return shares is not None and any(share.stream(session.key_number).has_used(client_id) for share in shares)


def _over_rate(session: Session) -> i64:
    """A second's worth of messages may come in one burst."""
    rate = session.attachment.account.max_rate
    if rate and session.attachment.rate_credit_ns + SECOND_NS // rate > session.read_ns:
        return rejections.MESSAGE_RATE
    return 0


def _use_rate(session: Session) -> None:
    rate = session.attachment.account.max_rate
    if rate:
        attachment = session.attachment
        attachment.rate_credit_ns = max(attachment.rate_credit_ns, session.read_ns - SECOND_NS) + SECOND_NS // rate

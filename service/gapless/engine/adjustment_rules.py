"""Whether a split, a dividend or a bust may be made now, and what must wait for one."""

from gapless.domain import adjustments, changes, limits, money
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless_protocol.amounts import to_text

DAY_IS_OVER = "clients and the feed cannot be told between days; do this once the day has started"


def refusal(ledger: Ledger, change: changes.Change, source: int, funds_checked: bool) -> changes.Refused | None:
    if isinstance(change, changes.CorporateAction):
        return _action_refusal(ledger, change)
    if isinstance(change, changes.TradeBusted):
        return _bust_refusal(ledger, change, source, funds_checked)
    progress = ledger.backlog.action
    if progress is not None and _disturbs(ledger, change, progress.action.asset):
        return _wait(ledger, progress)
    return None


def is_repeat(earlier: changes.CorporateAction, action: changes.CorporateAction) -> bool:
    """A split's price for fractions may come from the market, which has moved by the time of a retry."""
    if (earlier.asset, earlier.new, earlier.old) != (action.asset, action.new, action.old):
        return False
    same_cash = earlier.cash_asset == action.cash_asset and earlier.cash * action.per == action.cash * earlier.per
    return action.is_split() or same_cash


def _wait(ledger: Ledger, progress: changes.ActionDeferred) -> changes.Refused:
    name = ledger.asset(progress.action.asset).spec.name
    return changes.Refused(f"a split or dividend of {name} is in progress; try again in a moment")


def _disturbs(ledger: Ledger, change: changes.Change, asset: int) -> bool:
    if isinstance(change, changes.Transfer):
        return change.asset == asset and change.id not in ledger.transfers
    if isinstance(change, changes.CreditSet):
        return change.asset == asset
    if isinstance(change, changes.InstrumentSet):
        return asset in (change.base, change.quote)
    if isinstance(change, changes.PhaseSet | changes.ReferenceSet):
        return 0 < change.instrument <= len(ledger.instruments) and ledger.instrument(change.instrument).base == asset
    return isinstance(change, changes.DayEnded)


def _action_refusal(ledger: Ledger, action: changes.CorporateAction) -> changes.Refused | None:
    progress = ledger.backlog.action
    earlier = progress if progress is not None and progress.action.id == action.id else None
    if known := earlier or ledger.adjustments.actions.get(action.id):
        if is_repeat(known.action, action):
            return changes.Refused("this was applied before", "repeated")
        return changes.Refused("another split or dividend has this id")
    if progress is not None:
        return _wait(ledger, progress)
    reason = _action_fault(ledger, action)
    return changes.Refused(reason) if reason else None


def _action_fault(ledger: Ledger, action: changes.CorporateAction) -> str:
    if ledger.partitions > 1:
        return "with several partitions no engine has a whole balance, so splits and dividends are not possible"
    if not ledger.day_open or ledger.backlog.day_roll.stage:
        return DAY_IS_OVER
    if len(ledger.adjustments.actions) >= limits.MAX_ACTIONS:
        return f"the venue is at its limit of {limits.MAX_ACTIONS:,} splits and dividends"
    if not 0 < action.asset <= len(ledger.assets) or action.cash_asset > len(ledger.assets):
        return "there is no such asset"
    asset = ledger.asset(action.asset)
    if (
        action.cash < 0
        or action.per < 1
        or action.cash_asset == action.asset
        or (action.cash and not action.cash_asset)
    ):
        return f"the cash must be an amount of another asset than {asset.spec.name}"
    if not action.cash and (action.old > 1 or not action.is_split()):
        return "the amount is zero"
    if asset.supply * action.new // action.old > limits.MAX_SUPPLY:
        return f"the venue holds at most {to_text(limits.MAX_SUPPLY, asset.spec.decimals)} {asset.spec.name}"
    most_cash = max(len(ledger.accounts), 0 if action.is_split() else asset.supply) * action.cash // action.per
    if action.cash and ledger.asset(action.cash_asset).supply + most_cash > limits.MAX_SUPPLY:
        return "that pays more than the venue can hold"
    affected = [each for each in ledger.symbols.values() if action.asset in (each.base, each.quote)]
    if len(affected) > limits.MAX_ACTION_INSTRUMENTS:
        return f"more than {limits.MAX_ACTION_INSTRUMENTS} instruments trade {asset.spec.name}"
    return next(filter(None, (_instrument_fault(ledger, action, each) for each in affected)), "")


def _instrument_fault(ledger: Ledger, action: changes.CorporateAction, instrument: Instrument) -> str:
    symbol = instrument.spec.symbol
    if instrument.quote == action.asset:
        return f"{symbol} is priced in {ledger.asset(action.asset).spec.name}, so that can have no split or dividend"
    prices = adjustments.Repricing(action, instrument)
    for price in (instrument.mark, instrument.reference):
        if price and not prices.nearest(price):
            return f"the price {to_text(price, instrument.spec.price_decimals)} of {symbol} would leave its range"
    return ""


def _bust_refusal(
    ledger: Ledger, bust: changes.TradeBusted, source: int, funds_checked: bool
) -> changes.Refused | None:
    if bust.match in ledger.adjustments.busts:
        return changes.Refused("this trade was busted before", "repeated")
    if not 0 < bust.instrument <= len(ledger.instruments) or not 0 < bust.match <= ledger.last_match:
        return changes.Refused(f"there is no trade {bust.match}")
    if not ledger.day_open or ledger.backlog.day_roll.stage:
        return changes.Refused(DAY_IS_OVER)
    if len(ledger.adjustments.busts) >= limits.MAX_BUSTS:
        return changes.Refused(f"the venue is at its limit of {limits.MAX_BUSTS:,} busts")
    instrument = ledger.instrument(bust.instrument)
    if instrument.action_seq > bust.seq:
        return changes.Refused(f"a split or dividend came after trade {bust.match}; settle it with transfers instead")
    refunds = adjustments.refunds(bust, instrument)
    for number, _ in refunds:
        party = ledger.account(number)
        if party is not None and party.spec.closed:
            return changes.Refused(f"{party.spec.name} is closed; reopen it first")
    open_ids = {each.order_id for each in bust.orders if not each.ending}
    for fill in bust.fills:
        owner = ledger.account(fill.account)
        if owner and fill.order_id in open_ids and ledger.named_order(owner, owner, fill.order_id, b"") is None:
            return changes.Refused("one of its orders has just ended; try again", "ended")
    for number, asset, _ in adjustments.gross_debits(bust, instrument):
        account, amount = ledger.account(number), -refunds[number, asset]
        if account is None:
            return changes.Refused(f"there is no account {number}")
        if bust.accept_debt:
            continue
        if ledger.partitions > 1 and account.owner != source:
            return changes.Refused("one gateway must have every account that pays", "owned")
        if ledger.partitions == 1 and amount > 0 and not account.balance(asset).covers(money.of(amount)):
            return spent(ledger, account.spec.name, asset, amount, account.balance(asset).available())
    if not funds_checked and not bust.accept_debt:
        return changes.Refused("the proceeds are spent")
    return None


def spent(ledger: Ledger, name: str, asset: int, amount: int, available: int) -> changes.Refused:
    spec = ledger.asset(asset).spec
    return changes.Refused(
        f"the proceeds are spent: {name} must give back {to_text(amount, spec.decimals)} {spec.name}, and has "
        f"{to_text(available, spec.decimals)} available. Nothing changed; --accept-debt busts it anyway"
    )

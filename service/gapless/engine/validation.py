"""Whether an operator's change fits the ledger. Each function returns the reason to refuse it, or an empty string."""

import ipaddress
from itertools import pairwise
from math import gcd

from gapless.domain import changes, kinds, limits
from gapless.domain.instrument import lot_value_per_price_unit
from gapless.domain.ledger import Ledger
from gapless_protocol.amounts import to_text
from gapless_protocol.text import CODE_LENGTH, pack_symbol


def refusal_reason(ledger: Ledger, change: changes.Change) -> str:
    if isinstance(change, changes.Transfer):
        return _check_transfer(ledger, change)
    if isinstance(change, changes.CreditSet):
        return _check_credit(ledger, change)
    if isinstance(change, changes.AccountSet):
        return _check_account(ledger, change)
    if isinstance(change, changes.KeySet):
        return _check_key(ledger, change)
    if isinstance(change, changes.AssetSet):
        return _check_asset(ledger, change)
    if isinstance(change, changes.InstrumentSet):
        return _check_instrument(ledger, change)
    if isinstance(change, changes.ReferenceSet | changes.PhaseSet):
        return _check_listed(ledger, change.instrument)
    if isinstance(change, changes.OrdersCanceled):
        if change.account and ledger.account(change.account) is None:
            return f"there is no account {change.account}"
        return _check_listed(ledger, change.instrument) if change.instrument else ""
    stage = ledger.backlog.day_roll.stage
    has_ended = not ledger.day_open or stage == "closing"
    if isinstance(change, changes.DayEnded) and has_ended:
        return "the day has ended already"
    if isinstance(change, changes.DayEnded) and stage:
        return "the day is still starting; try again in a moment"
    if isinstance(change, changes.DayStarted) and not has_ended:
        return "the day has not ended; end it first"
    return ""


def _check_listed(ledger: Ledger, number: int) -> str:
    listed = 0 < number <= len(ledger.instruments) and ledger.instrument(number).listed
    return "" if listed else f"instrument {number} is not listed"


def _check_next_number(what: str, number: int, count: int, limit: int) -> str:
    if number != count + 1:
        return f"the next {what} is number {count + 1}, not {number}"
    return f"the venue is at its limit of {limit:,} {what}s" if number > limit else ""


def _check_code(ledger: Ledger, spec: changes.InstrumentSet) -> str:
    if bool(spec.code) != (len(spec.symbol) > CODE_LENGTH):
        return f"a symbol has a code if it is longer than {CODE_LENGTH} characters, and only then"
    code = spec.code or spec.symbol
    holder = ledger.symbols.get(pack_symbol(code))
    return f"OUCH and ITCH know {holder.spec.symbol} as {code} already" if holder else ""


def _check_transfer(ledger: Ledger, transfer: changes.Transfer) -> str:
    account = ledger.account(transfer.account)
    if account is None or not 0 < transfer.asset <= len(ledger.assets):
        return "there is no such account or asset"
    asset = ledger.asset(transfer.asset)
    name, decimals = asset.spec.name, asset.spec.decimals
    if transfer.amount == 0:
        return "the amount is zero"
    if transfer.amount > 0:
        if account.spec.closed:
            return f"{account.spec.name} is closed; reopen it first"
        if not asset.spec.listed:
            return f"{name} is delisted: it can only be withdrawn"
        if asset.supply + transfer.amount > limits.MAX_SUPPLY:
            return f"the venue holds at most {to_text(limits.MAX_SUPPLY, decimals)} {name}"
        return ""
    if -transfer.amount > limits.MAX_SUPPLY:
        return "insufficient funds: that is more than the venue can hold"
    if not ledger.venue.withdrawals:
        return "withdrawals are frozen"
    if account.spec.suspended and transfer.unless_suspended is True:
        return f"{account.spec.name} is suspended; if this withdrawal is meant, give --even-if-suspended"
    available = account.balance(transfer.asset).available()
    if -transfer.amount > available and ledger.partitions == 1:
        return f"insufficient funds: {to_text(max(available, 0), decimals)} {name} is available"
    if ledger.partitions == 1 and (owed := account.owed_asset()):
        return f"{account.spec.name} owes {ledger.asset(owed).spec.name}, and can withdraw nothing until that is repaid"
    if -transfer.amount > asset.supply:  # what was sold on credit has never been deposited
        return f"insufficient funds: the whole venue holds {to_text(asset.supply, decimals)} {name}"
    return ""


def _check_credit(ledger: Ledger, credit: changes.CreditSet) -> str:
    if ledger.account(credit.account) is None or not 0 < credit.asset <= len(ledger.assets):
        return "there is no such account or asset"
    if ledger.position().partition != 0:
        return "credit belongs to partition 0"
    most = to_text(limits.MAX_CREDIT, ledger.asset(credit.asset).spec.decimals)
    return "" if 0 <= credit.amount <= limits.MAX_CREDIT else f"credit is from 0 to {most}"


def _check_account(ledger: Ledger, spec: changes.AccountSet) -> str:
    account = ledger.account(spec.account)
    if ledger.account_names.get(spec.name.upper(), account) is not account or spec.name.upper() in ledger.key_names:
        return f"the name {spec.name} is taken"
    if ledger.external_ids.get(spec.external_id, account) is not account:
        return f"the id {spec.external_id} is taken"
    if not all(0 < asset <= len(ledger.assets) for asset, _ in spec.max_values):
        return "a value limit names an asset that does not exist"
    if not all(0 <= amount <= limits.MAX_SUPPLY for _, amount in spec.max_values):
        return "a value limit is negative, or more than the venue can hold"
    if spec.firm == spec.account:
        return f"{spec.name} cannot be its own firm; a firm's keys cover its own account anyway"
    if spec.closed and not spec.suspended:
        return f"{spec.name} is closed; reopen it first"
    is_closing = spec.closed and account is not None and not account.spec.closed and ledger.partitions == 1
    if is_closing and account is not None and (account.holdings() or account.orders.count):
        return f"{spec.name} is not empty"
    if account is None:
        return _check_next_number("account", spec.account, len(ledger.accounts), limits.MAX_ACCOUNTS)
    return "" if account.spec.name == spec.name else f"account {spec.account} is {account.spec.name}, for good"


def _check_key(ledger: Ledger, key: changes.KeySet) -> str:
    account, known = ledger.account(key.account), ledger.key_names.get(key.name.upper())
    if account is None:
        return f"there is no account {key.account}"
    for network in key.networks:
        try:
            ipaddress.ip_network(network)
        except ValueError as error:
            return f"networks: {error}; write one as 10.1.0.0/16"
    if known is not None and (known.account, known.key) == (key.account, key.key):
        if (known.name, known.kind, known.for_firm, known.firm) != (key.name, key.kind, key.for_firm, key.firm):
            return f"the name, kind and firm of key {known.name} cannot change"
        return f"key {known.name} is revoked, for good" if known.revoked and not key.revoked else ""
    if known is not None or key.name.upper() in ledger.account_names:
        return f"the name {key.name} is taken"
    if not key.revoked and not key.firm:
        if sum(not each.revoked and not each.firm for each in account.key_specs()) >= limits.MAX_KEYS:
            return f"{account.spec.name} is at its limit of {limits.MAX_KEYS} keys; revoke one first"
        if key.for_firm and key.read_only and len(account.firm_readers) >= limits.MAX_FIRM_READERS:
            return f"a firm has at most {limits.MAX_FIRM_READERS} read-only keys; revoke one first"
    return _check_next_number("key", key.key, account.last_key, limits.LAST_KEY)


def _check_asset(ledger: Ledger, spec: changes.AssetSet) -> str:
    known = ledger.asset_names.get(spec.name)
    if known is None:
        return _check_next_number("asset", spec.asset, len(ledger.assets), limits.MAX_ASSETS)
    if (known.spec.asset, known.spec.decimals) != (spec.asset, spec.decimals):
        return f"{spec.name} exists, with {known.spec.decimals} decimals; these cannot change"
    if not spec.listed:
        for instrument in ledger.symbols.values():
            if spec.asset in (instrument.base, instrument.quote):
                return f"{instrument.spec.symbol} trades {spec.name}; delist it first"
    return ""


def fixed_terms(spec: changes.InstrumentSet) -> tuple[object, ...]:
    """What gives an order's numbers their meaning."""
    return spec.base, spec.quote, spec.lot, spec.price_decimals, spec.code


def _check_instrument(ledger: Ledger, spec: changes.InstrumentSet) -> str:
    known = ledger.instrument_names.get(spec.symbol)
    if known is None:
        if not spec.listed:
            return f"{spec.symbol} is not listed"
        if text := _check_code(ledger, spec):
            return text
        if text := _check_next_number("instrument", spec.instrument, len(ledger.instruments), limits.MAX_INSTRUMENTS):
            return text
    elif known.number != spec.instrument:
        return f"{spec.symbol} is listed already"
    elif fixed_terms(known.spec) != fixed_terms(spec):
        return f"the assets, lot, price decimals and code of {spec.symbol} cannot change; delist it and list it again"
    for number in (spec.base, spec.quote):
        if not 0 < number <= len(ledger.assets) or not ledger.asset(number).spec.listed:
            return f"asset {number} is not listed"
    if spec.base == spec.quote:
        return "the base and quote assets are the same"
    if -spec.maker_rate > spec.taker_rate:
        return "the maker's rebate exceeds the taker's fee, which pays for it"
    if any(ledger.account(number) is None for number in spec.providers):
        return "a liquidity provider is not an account"
    collector = ledger.account(spec.tax_account)
    if spec.tax_account != kinds.FEE_ACCOUNT and collector is None:
        return "the tax account does not exist"
    if collector is not None and collector.spec.closed:
        return f"the tax account {collector.spec.name} is closed; reopen it first"
    if not 0 <= spec.min_value <= limits.MAX_SUPPLY:
        return "the minimum order value is negative, or more than the venue can hold"
    base, quote = ledger.asset(spec.base).spec, ledger.asset(spec.quote).spec
    ticks = [spec.tick, *(tick for _, tick in spec.tick_table)]
    return _check_tick_table(spec) or next(filter(None, (_check_tick(spec, tick, base, quote) for tick in ticks)), "")


def _check_tick_table(spec: changes.InstrumentSet) -> str:
    for (lower, _), (start, tick) in pairwise([(0, spec.tick), *spec.tick_table]):
        if start <= lower or tick == 0:
            return "a tick table's prices rise from row to row, and its ticks are above zero"
        if start % tick:
            price, step = (to_text(units, spec.price_decimals) for units in (start, tick))
            return f"the tick table's row for {price} does not start on its own tick, {step}"
    return ""


def _check_tick(spec: changes.InstrumentSet, tick: int, base: changes.AssetSet, quote: changes.AssetSet) -> str:
    if not 0 < spec.lot <= limits.MAX_LOT:
        return f"a lot is above zero, and at most {to_text(limits.MAX_LOT, base.decimals)} {base.name}"
    ratio = lot_value_per_price_unit(spec, base, quote)
    if ratio * tick > limits.MAX_SUPPLY:
        return "one tick of one lot is worth more than the venue can hold"
    if tick % ratio.denominator == 0:
        return ""
    factor = ratio.denominator // gcd(tick, ratio.denominator)
    return (
        f"tick times lot is no whole number of {to_text(1, quote.decimals)} {quote.name}; a tick of "
        f"{to_text(tick * factor, spec.price_decimals)} or a lot of "
        f"{to_text(spec.lot * factor, base.decimals)} works"
    )

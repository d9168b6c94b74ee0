"""Undoing a trade."""

import asyncio
import re
import secrets
import time
from typing import Any

from msgspec import structs

from gapless.domain import adjustments, changes
from gapless.domain.ledger import Ledger, Source
from gapless.errors import Refusal
from gapless.journal import trades
from gapless.roles.admin.api.adjustments import BustResult, NewBust
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, account_at
from gapless.roles.admin.endpoints.past import lot_text, with_orders
from gapless.roles.admin.engine_link import ANSWER_TIMEOUT_S, OWNER_RETRY_S
from gapless.roles.admin.errors import InvalidError, UnknownNameError, UnknownOutcomeError
from gapless.roles.admin.partitions.placement import require_partition
from gapless_protocol import codes
from gapless_protocol.amounts import to_text

route = Routes()


@route("POST", "/v1/trades/{number}/bust", Routing.BY_PARTITION)
async def bust_trade(context: AdminContext, actor: str, number: str, body: NewBust) -> BustResult:
    """Undo a trade, fees included. It applies once, however often it is asked for."""
    require_partition(body.partition or 0, context.settings.partitions)
    if not re.fullmatch(r"[0-9]{1,18}", number):
        raise InvalidError(f"the trade is {number[:64]!r}; allowed: its number, as exports and fills give it")
    match = int(number)
    async with context.busting:
        ledger = await context.engine.settled_ledger()
        if match in ledger.adjustments.busts:
            return BustResult(match, repeated=True)
        bust = structs.replace(await _find(context, match), accept_debt=body.accept_debt, actor=actor)
        if bust.seq > ledger.day_first_seq:
            bust = await _with_day(context, bust)
        for _ in range(len(bust.fills) + 1):  # each of its orders can end only once
            refused = await _send(context, await with_orders(context, bust))
            if refused is None or refused.code != "ended":
                break
    if refused is not None and refused.code != "repeated":
        raise Refusal(refused.reason)
    symbol, values = described(context.engine.ledger(), bust)[1:]
    price, quantity, buyer, seller = (values[name] for name in ("price", "quantity", "buyer", "seller"))
    lot = lot_text(ledger, ledger.instrument(bust.instrument))
    return BustResult(match, refused is not None, symbol, price, quantity, buyer, seller, lot)


def described(ledger: Ledger, bust: changes.TradeBusted) -> tuple[str, str, dict[str, Any]]:
    """As /v1/changes shows it."""
    spec = ledger.instrument(bust.instrument).spec
    values = {"trade": bust.match, "price": to_text(bust.price, spec.price_decimals), "quantity": bust.quantity}
    for fill in bust.fills:
        values["buyer" if fill.side == codes.BUY else "seller"] = account_at(ledger, fill.account).spec.name
    return "bust", spec.symbol, values | {"accept_debt": bust.accept_debt}


async def _find(context: AdminContext, match: int) -> changes.TradeBusted:
    if 0 < match <= context.engine.ledger().last_match and (bust := await context.find_trade(match)):
        return bust
    raise UnknownNameError(f"there is no trade {match}")


async def _with_day(context: AdminContext, bust: changes.TradeBusted) -> changes.TradeBusted:
    ledger = context.engine.ledger()
    instrument = ledger.instrument(bust.instrument)
    day = trades.DaySum(bust.instrument, {*ledger.adjustments.busts, bust.match})
    for _ in range(2):  # the second reads what came during the first
        seq, volume = context.engine.ledger().seq, instrument.volume
        await context.add_up(day, ledger.day_first_seq, seq)
    last_price = day.last_price or instrument.previous_close
    if day.last_price and day.last_trade_seq < instrument.action_seq:
        last_price = instrument.reference  # that trade's price is from before a split or dividend
    return structs.replace(bust, day=day.result(max(volume - bust.quantity, 0)), last_price=last_price)


async def _send(context: AdminContext, bust: changes.TradeBusted) -> changes.Refused | None:
    deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
    while True:
        ledger = context.engine.ledger()
        debits = adjustments.gross_debits(bust, ledger.instrument(bust.instrument))
        payers = [account_at(ledger, each[0]) for each in debits]
        gateway = None if bust.accept_debt else _checker(ledger, {payer.owner for payer in payers})
        if gateway is None:
            return next(iter(await context.engine.submit([bust])), None)
        refused = await context.engine.bust_at(gateway, bust, sorted({(one.number, one.spec.name) for one in payers}))
        if refused is None or refused.code != "owned":
            return refused
        if time.monotonic() > deadline_s:
            raise UnknownOutcomeError(f"no gateway checked the bust in time ({refused.reason}); repeat it")
        await asyncio.sleep(OWNER_RETRY_S)


def _checker(ledger: Ledger, owners: set[int]) -> Source | None:
    """The gateway that knows the payers' orders in flight. A lone engine checks whatever that one cannot."""
    gateways = [ledger.sources[owner] for owner in sorted(owners) if owner in ledger.sources]
    if ledger.partitions == 1:
        return next(iter(gateways), None)
    if len(gateways) > 1:
        raise Refusal(
            "its accounts are logged in at different gateways, so nothing can check both at once; "
            "bust it when one has logged out, or give --accept-debt"
        )
    gateways = gateways or [source for source in ledger.sources.values() if source.address]
    if not gateways:
        raise Refusal("with several partitions a bust needs a running gateway, or --accept-debt")
    return secrets.choice(gateways)

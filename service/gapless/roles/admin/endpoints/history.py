"""Pages of history: every movement of money, and every change with who made it."""

import asyncio
import time
from collections.abc import Callable, Container
from typing import Any, TypeVar

from msgspec import UNSET

from gapless.domain import changes, details, kinds, money
from gapless.domain.adjustments import CAUSES
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.order import is_sell
from gapless.domain.order_report import OrderReport
from gapless.domain.states import Position
from gapless.engine.calendar import DATE_MEMO
from gapless.errors import Refusal
from gapless.journal import files
from gapless.roles.admin.api import requests, responses
from gapless.roles.admin.api.decimals import price_text
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.api.times import time_text
from gapless.roles.admin.context import AdminContext, account_at, find_account
from gapless.roles.admin.endpoints import accounts, busts, calendar, corporate_actions, keys, market
from gapless.roles.admin.endpoints.journal_scan import Report, scan_pages
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.partitions.placement import require_partition
from gapless_protocol.amounts import to_text

SCAN_S = 1.0  # a page ends after this, however little it holds
POLL_S = 0.01
EVENT_KINDS = {
    "fill": kinds.EXECUTED,
    "fee": kinds.FEE,
    "tax": kinds.TAX,
    "transfer": kinds.CHANGED,
    "bust": kinds.BROKEN,
    "adjustment": kinds.ADJUSTED,
}
Item = TypeVar("Item")

route = Routes()


@route("GET", "/v1/events", Routing.BY_PARTITION)
async def list_events(context: AdminContext, query: requests.EventsQuery) -> responses.Events:
    """Page through or follow every fill, fee and transfer, in sequence. They add up to each account's totals."""
    wanted_kinds = set(EVENT_KINDS.values()) if query.type is UNSET else {EVENT_KINDS[query.type]}
    return responses.Events(*await _page(context, query, wanted_kinds, _event))


@route("GET", "/v1/changes", Routing.BY_PARTITION)
async def list_changes(context: AdminContext, query: requests.HistoryQuery) -> responses.Changes:
    """Page through or follow the changes that operators, the schedule, gapless.toml and the engine made."""
    return responses.Changes(*await _page(context, query, {kinds.CHANGED}, _change))


async def _page(
    context: AdminContext,
    query: requests.HistoryQuery,
    wanted_kinds: Container[int],
    describe: Callable[[Ledger, Report], Item | None],
) -> tuple[str, int, int, list[Item]]:
    require_partition(query.partition or 0, context.settings.partitions)
    ledger = context.engine.ledger()
    account = 0 if query.account is UNSET else find_account(ledger, query.account).number
    after_seq = files.numbers(context.history.disk, files.SEGMENT)[0] - 1 if query.after is UNSET else query.after
    _require_in_history(ledger, query.stream, after_seq)
    items: list[Item] = []

    async def scan(after_seq: int) -> int:
        deadline_s = time.monotonic() + SCAN_S
        async for found, through_seq in scan_pages(context, after_seq, ledger.seq, wanted_kinds, account):
            async for report in paced(found):
                if (item := describe(ledger, report)) is not None:
                    items.append(item)
                    if len(items) == query.limit:
                        return report.seq
            after_seq = through_seq
            if time.monotonic() > deadline_s:
                break
        return after_seq

    wait_until_s = time.monotonic() + query.wait_ms / 1000
    after_seq = await scan(after_seq)
    while not items and time.monotonic() < wait_until_s:
        await asyncio.sleep(POLL_S)
        after_seq = await scan(after_seq)
    head = ledger.position()
    return f"{head.identity}-{head.partition}-{head.term}", after_seq, head.seq, items


def _require_in_history(ledger: Ledger, stream: str, seq: int) -> None:
    if stream:
        identity, partition, term = stream.split("-")
        if not ledger.includes(Position(identity, int(partition), int(term), seq)):
            raise Refusal(
                f"report {seq} of stream {stream} is not in this journal, which was restored or lost its end; "
                "reconcile with the balances, then start from an earlier number without `stream`"
            )
    elif seq > ledger.seq:
        raise Refusal(f"after is {seq}, but the journal ends at report {ledger.seq}")


def _event(
    ledger: Ledger, report: Report
) -> responses.Fill | responses.Bust | responses.Adjustment | responses.Fee | responses.Transfer | None:
    seq, data, at = report
    # Only an account's reports have legs, and of the changes only a transfer.
    if not reports.header_legs(data, at):
        return None
    account = account_at(ledger, reports.header_account(data, at)).spec
    head = (seq, time_text(reports.header_time(data, at)), account.name, account.external_id)
    first_leg = _leg(ledger, data, at + reports.HEADER_SIZE)
    kind = reports.header_kind(data, at)
    if kind in (kinds.FEE, kinds.TAX):
        symbol = ledger.instrument(reports.fee_instrument(data, at)).spec.symbol
        event = responses.Fee if kind == kinds.FEE else responses.Tax
        return event(*head, reports.fee_match(data, at), symbol, *first_leg)
    if kind == kinds.CHANGED:
        transfer = change_in(data, at)
        assert isinstance(transfer, changes.Transfer)
        return responses.Transfer(*head, transfer.id, *first_leg, transfer.actor)
    second_leg = _leg(ledger, data, at + reports.HEADER_SIZE + reports.LEG_SIZE)
    if kind == kinds.ADJUSTED:
        cause, action_id = CAUSES[reports.adjusted_cause(data, at)], reports.adjusted_id(data, at).decode()
        currency = None if first_leg[0] == second_leg[0] else first_leg[0]
        return responses.Adjustment(*head, action_id, cause, *second_leg, currency, first_leg[1])
    if kind == kinds.BROKEN:
        spec = ledger.instrument(reports.broken_instrument(data, at)).spec
        return responses.Bust(
            *head,
            reports.broken_match(data, at),
            spec.symbol,
            "sell" if is_sell(reports.broken_side(data, at)) else "buy",
            reports.broken_quantity(data, at),
            price_text(spec, reports.broken_price(data, at)),
            *second_leg,
            *first_leg,
            to_text(money.to_int(reports.broken_fee(data, at)), ledger.asset(spec.quote).spec.decimals),
            to_text(money.to_int(reports.broken_tax(data, at)), ledger.asset(spec.quote).spec.decimals),
        )
    instrument = ledger.instrument(reports.executed_instrument(data, at))
    fill = OrderReport(ledger.id_base)
    fill.read(data, at)
    return responses.Fill(
        *head,
        reports.executed_match(data, at),
        instrument.spec.symbol,
        "sell" if is_sell(reports.executed_side(data, at)) else "buy",
        reports.executed_ref(data, at),
        reports.executed_order_id(data, at),
        reports.executed_quantity(data, at),
        price_text(instrument.spec, reports.executed_price(data, at)),
        chr(reports.executed_liquidity(data, at)),
        *second_leg,
        *first_leg,
        to_text(money.to_int(reports.executed_fee(data, at)), ledger.asset(instrument.quote).spec.decimals),
        to_text(money.to_int(details.tax(data, at)), ledger.asset(instrument.quote).spec.decimals),
        fill.order_id,
    )


def _leg(ledger: Ledger, data: bytes, at: int) -> tuple[str, str]:
    asset = ledger.asset(reports.leg_asset(data, at)).spec
    return asset.name, to_text(money.to_int(reports.leg_total(data, at)), asset.decimals)


def _change(ledger: Ledger, report: Report) -> responses.Change | None:
    change = change_in(report.data, report.at)
    described = _describe(ledger, change)
    if described is None:
        return None
    return responses.Change(
        report.seq, time_text(reports.header_time(report.data, report.at)), change.actor, *described
    )


def _describe(ledger: Ledger, change: changes.Change) -> tuple[str, str, dict[str, Any]] | None:
    """Action, subject and values; None for the roles' own bookkeeping."""

    def name(number: int) -> str:
        return account_at(ledger, number).spec.name if number else ""

    def symbol(number: int) -> str:
        return ledger.instrument(number).spec.symbol if number else ""

    match change:
        case changes.AccountSet():
            return "account", change.name, accounts.controls(ledger, change)
        case changes.KeySet() if not change.firm:
            return "key", name(change.account), {"key": change.name} | keys.settings(change)
        case changes.Transfer():
            asset = ledger.asset(change.asset).spec
            values = {"id": change.id, "asset": asset.name, "amount": to_text(abs(change.amount), asset.decimals)}
            return "deposit" if change.amount > 0 else "withdrawal", name(change.account), values
        case changes.CreditSet():
            asset = ledger.asset(change.asset).spec
            values = {"asset": asset.name, "amount": to_text(change.amount, asset.decimals)}
            return "credit", name(change.account), values
        case changes.AssetSet():
            return "asset", change.name, {"decimals": change.decimals, "listed": change.listed}
        case changes.InstrumentSet():
            return "instrument", change.symbol, market.shown_fields(ledger, change) | {"listed": change.listed}
        case changes.ReferenceSet():
            spec = ledger.instrument(change.instrument).spec
            return "reference", spec.symbol, {"price": price_text(spec, change.price)}
        case changes.PhaseSet():
            until = time_text(change.until_ns) if change.until_ns else None
            return "phase", symbol(change.instrument), {"phase": change.phase, "reason": change.reason, "until": until}
        case changes.VenueSet():
            return "venue", "", {"mode": change.mode, "withdrawals": change.withdrawals}
        case changes.DayEnded():
            return "day_end", "", {}
        case changes.DayStarted():
            return "day_start", "", {"session": change.session}
        case changes.OrdersCanceled():
            scope = {"symbol": symbol(change.instrument), "ref": change.ref or None}
            by_id = {"lifelong_id": change.lifelong_id} if change.lifelong_id else {}
            return "cancel", name(change.account), {**scope, **by_id}
        case changes.MemoSet() if change.key.startswith(DATE_MEMO):
            return calendar.described(change.key, change.text)
        case changes.CorporateAction():
            return corporate_actions.described(ledger, change)
        case changes.TradeBusted():
            return busts.described(ledger, change)
        case changes.Noted():
            return "note", name(change.account), {"text": change.text}
    return None

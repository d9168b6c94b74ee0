"""The API's searches over a journal on disk, and the same answers from reading every report."""

import contextlib
from decimal import Decimal
from types import SimpleNamespace

import msgspec

from gapless.config.home import Home
from gapless.domain import kinds
from gapless.domain.codecs import order_fields, reports
from gapless.history.worker import Worker
from gapless.journal import read_only
from gapless.journal.scan import Scan
from gapless.roles.admin.endpoints import past
from gapless_protocol import mold

SEARCHES = {"orders": past.search_orders, "fills": past.search_fills, "transfers": past.search_transfers}


def context_of(path, ledger):
    home = Home(path)
    engine, history = SimpleNamespace(ledger=lambda: ledger), SimpleNamespace(ledger=ledger)
    return SimpleNamespace(settings=home.settings, engine=engine, history=history, indexer=Worker(home, ledger))


async def page(context, what, **query):
    return await SEARCHES[what](context, msgspec.convert(query, SEARCHES[what].__annotations__["query"]))


async def search(context, what, **query):
    items, before = [], ""
    while before is not None:
        found = await page(context, what, before=before, **query)
        items, before = items + found.items, found.next
    return items


def each_report(path):
    with read_only.reading(path / "journal") as disk, contextlib.closing(Scan(disk, 0)) as scan:
        while (record := scan.next(disk.last_seq)) is not None:
            at = record.reports_at
            for seq in range(record.first_seq, record.last_seq + 1):
                yield seq, record.data[at : (at := mold.block_end(record.data, at))]


def outcomes(path):
    """Each accepted order, newest first. It joins reports by UserRefNum, which the index does not."""
    orders, by_ref = [], {}
    for seq, report in each_report(path):
        kind, account = reports.header_kind(report, 0), reports.header_account(report, 0)
        if kinds.places_order(kind):
            if kind == kinds.ACCEPTED:
                order = SimpleNamespace(seq=seq, id=reports.placed_order_id(report, 0), account=account, fills=[])
                orders.append(order)
            else:
                order = by_ref.pop((account, reports.placed_old_ref(report, 0)))
            for field in ("ref", "instrument", "price"):
                setattr(order, field, getattr(order_fields, f"order_{field}")(report, reports.PLACED_SIZE))
            order.open = order_fields.order_quantity(report, reports.PLACED_SIZE)
            by_ref[account, order.ref] = order
        elif kind == kinds.EXECUTED:
            order = by_ref[account, reports.executed_ref(report, 0)]
            order.fills.append((seq, reports.executed_quantity(report, 0), reports.executed_price(report, 0)))
            order.open = reports.executed_open(report, 0)
        elif kinds.reduces_order(kind):
            order = by_ref[account, reports.reduced_ref(report, 0)]
            order.open = reports.reduced_open(report, 0)
        else:
            continue
        order.status = "open" if order.open else "filled" if kind == kinds.EXECUTED else "canceled"
    with read_only.reading(path / "journal") as disk:
        ledger = disk.last_state()
    for order in orders:
        spec = ledger.instrument(order.instrument).spec
        order.lot = Decimal(spec.lot).scaleb(-ledger.asset(spec.base).spec.decimals)
    return orders[::-1]

"""Orders, fills and balances, as the link carries them."""

from mypy_extensions import i64

from gapless.domain import kinds, money
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.domain.order import Order
from gapless.domain.order_report import OrderReport
from gapless.rpc.web_link import Balance, Fill, OrderState
from gapless_protocol import codes


def reported(report: OrderReport, data: bytes, at: i64) -> OrderState:
    has_own_id = report.kind != kinds.REPLACED and report.old_client_id[1] > report.old_client_id[0]
    return OrderState(
        report.instrument,
        report.order_id,
        report.text(report.old_client_id if has_own_id else report.client_id).decode("latin-1"),
        report.side,
        report.price if report.pricing == kinds.LIMIT else 0,
        report.time_in_force,
        report.options.appendage,
        report.quantity,
        report.open,
        report.filled,
        report.value,
        report.entered_ns or report.time_ns,
        report.time_ns,
        report.reason,
        kinds.places_order(report.kind) and reports.placed_place(data, at) == kinds.WAITING,
    )


def held(ledger: Ledger, order: Order) -> OrderState:
    return OrderState(
        order.instrument,
        ledger.lifelong_id(order),
        order.client_text().rstrip("\0 "),
        order.side,
        order.price if order.pricing == kinds.LIMIT else 0,
        int(order.time_in_force),
        order.options.appendage,
        order.open + order.filled,
        order.open,
        order.filled,
        order.value,
        order.entered_ns,
        order.entered_ns,
        0,
        order.place == kinds.WAITING,
    )


def fill(report: OrderReport) -> Fill:
    is_maker = report.liquidity == codes.ADDED or report.liquidity == codes.ADDED_HIDDEN
    fee = money.to_int(money.add(report.fee, report.tax))
    return Fill(report.match, report.last_price, report.last_quantity, fee, is_maker)


def balance(account: Account, asset: i64) -> Balance:
    total, on_hold = account.balance(asset).combined()
    return Balance(asset, total, on_hold)


def is_working(order: Order | None) -> bool:
    """Whether the engine has yet to finish with its arrival."""
    return order is not None and (order.place == kinds.TAKING or order.place == kinds.QUEUED)

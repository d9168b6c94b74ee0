"""Orders, fills, balances and the user stream's events, as the API writes them."""

from functools import lru_cache
from typing import Any, NamedTuple

from gapless.domain import kinds
from gapless.domain.changes import SELF_TRADE as ACCOUNT_SELF_TRADE
from gapless.domain.changes import AccountSet
from gapless.domain.options import parse_options
from gapless.roles.web.new_orders import SELF_TRADE
from gapless.roles.web.venue import Listing, Venue, text
from gapless.rpc import web_link
from gapless.rpc.web_link import Balance, Fill, OrderState
from gapless_protocol import codes

Json = dict[str, Any]
MS = 1_000_000  # nanoseconds
SELF_TRADE_MODES = {code: mode for mode, code in SELF_TRADE.items()}
ENDINGS = {
    0: "FILLED",
    codes.CANCELED_AMOUNT_REACHED: "FILLED",
    codes.CANCELED_BY_USER: "CANCELED",
    codes.CANCELED_BY_OPERATOR: "CANCELED",
    codes.CANCELED_BY_SYSTEM: "CANCELED",
    codes.CANCELED_SELF_TRADE: "EXPIRED_IN_MATCH",
}
EXECUTION_TYPES = {kinds.ACCEPTED: "NEW", kinds.EXECUTED: "TRADE", kinds.PREVENTED: "TRADE_PREVENTION"}


class Terms(NamedTuple):
    type: str
    time_in_force: str
    self_trade: str
    stop_price: int
    iceberg: int
    amount: int


def status(order: OrderState) -> str:
    if order.open:
        return "PARTIALLY_FILLED" if order.filled else "NEW"
    return ENDINGS.get(order.cancel_reason, "EXPIRED")


def described(order: OrderState, listing: Listing, account: AccountSet) -> Json:
    """What every answer about an order has."""
    terms = _terms(order.price > 0, order.time_in_force, order.appendage, account.self_trade)
    found = {
        "symbol": listing.symbol,
        "orderId": order.order_id,
        "orderListId": -1,
        "clientOrderId": order.client_id,
        "price": listing.price_text(order.price),
        "origQty": listing.quantity_text(order.filled if terms.amount else order.quantity),
        "executedQty": listing.quantity_text(order.filled) if order.filled else "0",
        "origQuoteOrderQty": text(terms.amount, listing.quote.decimals),
        "cummulativeQuoteQty": listing.value_text(order.value) if order.value else "0",
        "status": status(order),
        "timeInForce": terms.time_in_force,
        "type": terms.type,
        "side": "BUY" if order.side == codes.BUY else "SELL",
        "workingTime": -1 if order.is_waiting else order.entered_ns // MS,
        "selfTradePreventionMode": terms.self_trade,
    }
    if terms.stop_price:
        found["stopPrice"] = listing.price_text(terms.stop_price)
    if terms.iceberg:
        found["icebergQty"] = listing.quantity_text(terms.iceberg)
    return found


def placed(answer: web_link.Answer, listing: Listing, account: AccountSet, detail: str) -> Json:
    order = answer.orders[0]
    found = described(order, listing, account)
    if detail == "ACK":
        found = {name: found[name] for name in ("symbol", "orderId", "orderListId", "clientOrderId")}
    elif detail == "FULL":
        found["fills"] = [_fill(fill, listing) for fill in answer.fills]
    found["transactTime"] = order.entered_ns // MS
    return found


def canceled(order: OrderState, listing: Listing, account: AccountSet, own_id: str = "") -> Json:
    names = {"origClientOrderId": order.client_id, "clientOrderId": own_id or order.client_id}
    return described(order, listing, account) | names | {"transactTime": order.updated_ns // MS}


def queried(order: OrderState, listing: Listing, account: AccountSet) -> Json:
    times = {"time": order.entered_ns // MS, "updateTime": order.updated_ns // MS, "isWorking": not order.is_waiting}
    return {"stopPrice": "0", "icebergQty": "0"} | described(order, listing, account) | times


def free_and_locked(balance: Balance, venue: Venue) -> tuple[str, str, str]:
    """With the asset's name first."""
    asset = venue.ledgers[0].asset(balance.asset).spec
    return asset.name, text(balance.total - balance.held, asset.decimals), text(balance.held, asset.decimals)


def event(message: web_link.Message, venue: Venue, account: AccountSet) -> Json:
    if isinstance(message, web_link.Event):
        return _execution(message, venue.numbered(message.partition, message.order.instrument), account)
    assert isinstance(message, web_link.BalancesChanged | web_link.Deposited)
    time_ms = message.time_ns // MS
    if isinstance(message, web_link.BalancesChanged):
        balances = [dict(zip("afl", free_and_locked(each, venue), strict=True)) for each in message.balances]
        return {"e": "outboundAccountPosition", "E": time_ms, "u": time_ms, "B": balances}
    asset = venue.ledgers[0].asset(message.asset).spec
    return {
        "e": "balanceUpdate",
        "E": time_ms,
        "a": asset.name,
        "d": text(message.amount, asset.decimals),
        "T": time_ms,
    }


def _fill(fill: Fill, listing: Listing) -> Json:
    return {
        "price": listing.price_text(fill.price),
        "qty": listing.quantity_text(fill.lots),
        "commission": text(fill.fee, listing.quote.decimals),
        "commissionAsset": listing.quote.name,
        "tradeId": fill.trade,
    }


def _execution(message: web_link.Event, listing: Listing, account: AccountSet) -> Json:
    order, fill = message.order, message.fill or Fill(-1, 0, 0, 0, False)
    found, time_ms = described(order, listing, account), order.updated_ns // MS
    ending = "CANCELED" if found["status"] == "CANCELED" else "EXPIRED"
    execution = EXECUTION_TYPES.get(message.kind, "REPLACED" if order.open else ending)
    return {
        "e": "executionReport",
        "E": time_ms,
        "s": listing.symbol,
        "c": order.client_id,
        "S": found["side"],
        "o": found["type"],
        "f": found["timeInForce"],
        "q": found["origQty"],
        "p": found["price"],
        "P": found.get("stopPrice", "0"),
        "F": found.get("icebergQty", "0"),
        "g": -1,
        "C": order.client_id if execution == "CANCELED" else "",
        "x": execution,
        "X": found["status"],
        "r": "NONE",
        "i": order.order_id,
        "l": listing.quantity_text(fill.lots),
        "z": found["executedQty"],
        "L": listing.price_text(fill.price),
        "n": text(fill.fee, listing.quote.decimals),
        "N": listing.quote.name if message.fill else None,
        "T": time_ms,
        "t": fill.trade,
        "I": message.seq,
        "w": order.open > 0 and not order.is_waiting,
        "m": fill.is_maker,
        "M": False,
        "O": order.entered_ns // MS,
        "Z": found["cummulativeQuoteQty"],
        "Y": listing.value_text(fill.price * fill.lots),
        "Q": found["origQuoteOrderQty"],
        "W": found["workingTime"],
        "V": found["selfTradePreventionMode"],
    }


@lru_cache(4_096)
def _terms(has_price: bool, time_in_force: int, appendage: bytes, account_self_trade: Any) -> Terms:
    options = parse_options(appendage)
    if options.stop_price:
        kind = "STOP_LOSS_LIMIT" if has_price else "STOP_LOSS"
    else:
        kind = "LIMIT_MAKER" if options.post_only else "LIMIT" if has_price else "MARKET"
    lifetime = "GTC" if time_in_force != codes.IMMEDIATE or not has_price else "FOK" if options.min_quantity else "IOC"
    mode = SELF_TRADE_MODES.get(options.self_trade) or SELF_TRADE_MODES[ACCOUNT_SELF_TRADE[account_self_trade]]
    return Terms(kind, lifetime, mode, options.stop_price, options.max_floor, options.amount)

"""The codes in reports, as people read them."""

from typing import Final

from gapless.domain import kinds
from gapless_protocol import codes, rejections

SIDES: Final[dict[int, str]] = {
    codes.BUY: "buy",
    codes.SELL: "sell",
    codes.SELL_SHORT: "sell-short",
    codes.SELL_SHORT_EXEMPT: "sell-short-exempt",
}
PLACES: Final[dict[int, str]] = {
    kinds.RESTING: "resting",
    kinds.TAKING: "taking",
    kinds.WAITING: "waiting",
    kinds.QUEUED: "queued",
}
CANCEL_REASONS: Final[dict[int, str]] = {
    codes.CANCELED_BY_USER: "by its owner",
    codes.CANCELED_IMMEDIATE: "as immediate-or-cancel",
    codes.CANCELED_EXPIRED: "on expiry",
    codes.CANCELED_BY_OPERATOR: "by the operator",
    codes.CANCELED_BY_SYSTEM: "after a disconnect or an invalid replace",
    codes.CANCELED_SELF_TRADE: "to prevent a self-trade",
    codes.CANCELED_COLLAR: "at the price collar",
    codes.CANCELED_POST_ONLY: "as post-only",
    codes.CANCELED_AMOUNT_REACHED: "once its amount was reached",
}


def liquidity(flag: int) -> str:
    return "maker" if flag in (codes.ADDED, codes.ADDED_HIDDEN) else "taker" if flag == codes.REMOVED else "auction"


def reason(kind: int, code: int) -> str:
    """Why a request failed or an order was cancelled; empty for any other report."""
    if kind == kinds.REJECTED or kind == kinds.REFUSED:
        return rejections.NAMES.get(code, f"reason {code}").replace("_", " ")
    return CANCEL_REASONS.get(code, f"for reason {code}") if kinds.reduces_order(kind) else ""

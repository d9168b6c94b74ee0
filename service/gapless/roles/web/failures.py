"""Why a gateway or an engine did not carry a request out, as the API's errors."""

from gapless.roles.web import errors
from gapless.roles.web.errors import ApiError
from gapless.rpc.web_link import MAX_LISTED, Cause, Failure, Place, Read, Request
from gapless_protocol import rejections

DUPLICATE = "Duplicate order sent."
MARKET_CLOSED = "Market is closed."
TEXTS = {
    rejections.INSUFFICIENT_FUNDS: "Account has insufficient balance for requested action.",
    rejections.REPEATED_CLIENT_ID: DUPLICATE,
    rejections.UNKNOWN_ORDER: "Unknown order sent.",
    rejections.CLOSED: MARKET_CLOSED,
    rejections.HALTED: MARKET_CLOSED,
    rejections.CANCEL_ONLY: MARKET_CLOSED,
    rejections.ACCOUNT_BLOCKED: "This account may not place or cancel orders.",
    rejections.ENTRY_DISABLED: "This action is disabled on this account.",
}
FILTERS = {
    rejections.INVALID_PRICE: "PRICE_FILTER",
    rejections.INVALID_STOP_PRICE: "PRICE_FILTER",
    rejections.PRICE_BAND: "PERCENT_PRICE",
    rejections.INVALID_QUANTITY: "LOT_SIZE",
    rejections.INVALID_MAX_FLOOR: "ICEBERG_PARTS",
    rejections.VALUE_TOO_SMALL: "NOTIONAL",
    rejections.VALUE_TOO_LARGE: "NOTIONAL",
    rejections.TOO_MANY_OPEN_ORDERS: "EXCHANGE_MAX_NUM_ORDERS",
}


def filter_failure(name: str) -> ApiError:
    return ApiError(errors.FILTER_FAILURE, f"Filter failure: {name}")


def rejected_key() -> ApiError:
    return ApiError(errors.REJECTED_KEY, "Invalid API-key, IP, or permissions for action.", 401)


def explained(request: Request, failure: Failure) -> ApiError:
    code = errors.NEW_ORDER_REJECTED if isinstance(request, Place) else errors.CANCEL_REJECTED
    match failure.cause:
        case Cause.REJECTED:
            return _rejection(code, failure.reason)
        case Cause.REPLAYED if isinstance(request, Place):
            return ApiError(code, DUPLICATE)
        case Cause.REPLAYED:
            return ApiError(errors.INVALID_SIGNATURE, "This signed request was carried out before. Sign a new one.")
        case Cause.WOULD_TRIGGER:
            return ApiError(code, "Stop price would trigger immediately.")
        case Cause.THROTTLED:
            text = "Too many requests queued, or too many that changed nothing. Open orders can still be cancelled."
            return ApiError(errors.TOO_MANY_REQUESTS, text, 429, retry_s=1)
        case Cause.TOO_MANY_TO_LIST:
            text = f"There are more than {MAX_LISTED} open orders. Name a symbol, or page through allOrders."
            return ApiError(errors.UNSUPPORTED_OPERATION, text)
        case Cause.UNKNOWN_OUTCOME if not isinstance(request, Read):
            text = "Timeout waiting for response from backend server. Send status unknown; execution status unknown."
            return ApiError(errors.TIMEOUT, text, 504)
    return errors.unavailable("the gateway or the engine is not answering")


def _rejection(code: int, reason: int) -> ApiError:
    if reason in FILTERS:
        return filter_failure(FILTERS[reason])
    match reason:
        case rejections.INVALID_SYMBOL:
            return errors.invalid_symbol()
        case rejections.READ_ONLY_KEY:
            return rejected_key()
        case rejections.MESSAGE_RATE:
            return ApiError(errors.TOO_MANY_ORDERS, "Too many new orders.", 429, retry_s=1)
        case rejections.STALE:
            return errors.unavailable("the order waited too long for the engine")
    return ApiError(code, TEXTS.get(reason) or f"Rejected: {rejections.NAMES[reason].replace('_', ' ')}.")

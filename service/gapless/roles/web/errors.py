"""The API's errors. Clients tell some apart by their text, so those texts are Binance's, to the letter."""

from gapless.runtime.log import log, traceback_of

UNKNOWN = -1000
DISCONNECTED = -1001
UNAUTHORIZED = -1002
TOO_MANY_REQUESTS = -1003
UNEXPECTED_RESPONSE = -1006
TIMEOUT = -1007
FILTER_FAILURE = -1013
UNKNOWN_ORDER_COMPOSITION = -1014
TOO_MANY_ORDERS = -1015
UNSUPPORTED_OPERATION = -1020
INVALID_TIMESTAMP = -1021
INVALID_SIGNATURE = -1022
ILLEGAL_CHARACTERS = -1100
TOO_MANY_PARAMETERS = -1101
MANDATORY_PARAMETER = -1102
UNKNOWN_PARAMETER = -1103
PARAMETER_NOT_REQUIRED = -1106
BAD_PRECISION = -1111
INVALID_TIME_IN_FORCE = -1115
INVALID_ORDER_TYPE = -1116
INVALID_SIDE = -1117
BAD_INTERVAL = -1120
BAD_SYMBOL = -1121
LOOKUP_TOO_BIG = -1127
BAD_COMBINATION = -1128
INVALID_PARAMETER = -1130
INVALID_JSON = -1135
TOO_MANY_SUBSCRIPTIONS = -1191
NEW_ORDER_REJECTED = -2010
CANCEL_REJECTED = -2011
NO_SUCH_ORDER = -2013
BAD_KEY_FORMAT = -2014
REJECTED_KEY = -2015
REPLACE_PARTLY_FAILED = -2021
REPLACE_FAILED = -2022
SUBSCRIPTION_ACTIVE = -2035
SUBSCRIPTION_INACTIVE = -2036


class ApiError(Exception):
    def __init__(self, code: int, message: str, status: int = 400, data: object = None, retry_s: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.data = data
        self.retry_s = retry_s

    def body(self) -> dict[str, object]:
        return {"code": self.code, "msg": self.message} | ({} if self.data is None else {"data": self.data})


def invalid_symbol() -> ApiError:
    return ApiError(BAD_SYMBOL, "Invalid symbol.")


def unavailable(cause: str) -> ApiError:
    """For a request that is known to have changed nothing."""
    return ApiError(DISCONNECTED, f"Unable to process your request: {cause}. Nothing was done; try again.", 503)


def internal(error: Exception) -> ApiError:
    log.error("web request failed", cause=repr(error), traceback=traceback_of(error))
    return ApiError(UNEXPECTED_RESPONSE, "An unexpected error occurred. Execution status unknown.", 500)

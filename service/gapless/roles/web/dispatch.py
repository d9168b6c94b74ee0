"""What REST and the WebSocket API do alike with a request: charge its weight, check its parameters, and call."""

from typing import Any

from gapless.roles.web import parameters
from gapless.roles.web.callers import Callers, Signed
from gapless.roles.web.calls import Call
from gapless.roles.web.errors import ApiError
from gapless.roles.web.limits import Limits


class Dispatcher:
    def __init__(self, callers: Callers, limits: Limits) -> None:
        self.callers = callers
        self.limits = limits
        self.requests = 0
        self.errors: dict[str, int] = {}  # by code

    def charge(self, payer: str | Signed, weight: int, now_s: float) -> int:
        """Of a signed request's account, or else of an address. Returns the weight used."""
        return self.limits.weight.charge(
            payer if isinstance(payer, str) else payer.caller.account.account, weight, now_s
        )

    def call(self, call: Call, given: dict[str, Any], signed: Signed | None) -> Any:
        """The answer, or an awaitable of it."""
        checked = parameters.convert(given, call.parameters)
        return call.answer(checked, signed) if call.is_signed else call.answer(checked)

    def refuse(self, error: ApiError, unpaid_by: str | Signed | None, now_s: float) -> ApiError:
        """A request that fails before it was charged has a weight all the same. Returns the error to send."""
        if unpaid_by is not None and error.status in (400, 401):
            try:
                self.charge(unpaid_by, 1, now_s)
            except ApiError as too_heavy:
                error = too_heavy
        self.errors[str(error.code)] = self.errors.get(str(error.code), 0) + 1
        return error

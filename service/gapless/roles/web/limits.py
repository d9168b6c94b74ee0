"""Rate limits, counted in windows that start on the clock's own minutes and seconds."""

from gapless.config.web import WebSettings
from gapless.roles.web import errors
from gapless.roles.web.errors import ApiError

MAX_COUNTED = 200_000  # addresses in one window; any further ones share a count


class Counter:
    def __init__(self, limit: int, window_s: int, code: int, message: str) -> None:
        self.limit = limit
        self._window_s = window_s
        self._code = code
        self._message = message
        self._end_s = 0.0
        self._used: dict[object, int] = {}

    def charge(self, payer: object, amount: int, now_s: float) -> int:
        """Returns what the payer has used in this window."""
        if not self._end_s - self._window_s <= now_s < self._end_s:
            self._end_s = (now_s // self._window_s + 1) * self._window_s
            self._used.clear()
        if len(self._used) >= MAX_COUNTED and payer not in self._used:
            payer = None
        used = self._used.get(payer, 0) + amount
        if used > self.limit and amount:
            raise ApiError(self._code, self._message, 429, retry_s=int(self._end_s - now_s) + 1)
        self._used[payer] = used
        return used

    def add(self, payer: object, amount: int) -> None:
        """For work that is done already. It may take the payer past the limit."""
        if payer in self._used:
            self._used[payer] += amount


class Limits:
    """A request with a good signature is charged to its account, and any other to its address."""

    def __init__(self, settings: WebSettings) -> None:
        weight, orders = settings.weight_per_minute, settings.orders_per_10s
        too_heavy = f"Too much request weight used; current limit is {weight} request weight per 1 MINUTE."
        too_many = f"Too many new orders; current limit is {orders} orders per 10 SECOND."
        self.weight = Counter(weight, 60, errors.TOO_MANY_REQUESTS, too_heavy)
        self.orders = Counter(orders, 10, errors.TOO_MANY_ORDERS, too_many)

    def described(self) -> list[dict[str, object]]:
        """As `exchangeInfo` lists them."""
        return [
            {"rateLimitType": "REQUEST_WEIGHT", "interval": "MINUTE", "intervalNum": 1, "limit": self.weight.limit},
            {"rateLimitType": "ORDERS", "interval": "SECOND", "intervalNum": 10, "limit": self.orders.limit},
        ]

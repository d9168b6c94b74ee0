"""The operator's most frequent calls, for a sandbox and for the library. Each returns the admin API's answer."""

from decimal import Decimal
from typing import Any
from urllib.parse import quote

Number = Decimal | str | int


class OperatorCalls:
    """Further keyword arguments are the fields of the admin API's request."""

    def admin(self, method: str, path: str, body: Any = None) -> Any:
        raise NotImplementedError

    def add_account(self, name: str, **controls: object) -> Any:
        return self._operate("POST", "accounts", name=name, **controls)

    def set_account(self, name: str, /, **controls: object) -> Any:
        """Its limits, fees and credit. `blocked=True` is the kill switch."""
        return self._operate("PATCH", "accounts", name, **controls)

    def deposit(self, account: str, asset: str, amount: Number, **fields: object) -> Any:
        return self._operate("POST", "accounts", account, "deposits", asset=asset, amount=amount, **fields)

    def withdraw(self, account: str, asset: str, amount: Number, **fields: object) -> Any:
        return self._operate("POST", "accounts", account, "withdrawals", asset=asset, amount=amount, **fields)

    def add_asset(self, name: str, decimals: int) -> Any:
        return self._operate("POST", "assets", name=name, decimals=decimals)

    def add_instrument(self, symbol: str, base: str, quote: str, **rules: object) -> Any:
        return self._operate("POST", "instruments", symbol=symbol, base=base, quote=quote, **rules)

    def set_instrument(self, symbol: str, **rules: object) -> Any:
        """Its fees, bands, tick or reference price."""
        return self._operate("PATCH", "instruments", symbol, **rules)

    def set_phase(self, symbol: str, phase: str, **fields: object) -> Any:
        return self._operate("POST", "instruments", symbol, "phase", phase=phase, **fields)

    def halt(self, symbol: str | None = None) -> Any:
        """Without a symbol, the whole venue."""
        return self._operate("PATCH", "venue", mode="halted") if symbol is None else self.set_phase(symbol, "halted")

    def resume(self, symbol: str | None = None, **fields: object) -> Any:
        if symbol is None:
            return self._operate("PATCH", "venue", mode="open", **fields)
        return self._operate("POST", "instruments", symbol, "resume", **fields)

    def end_day(self) -> Any:
        return self._operate("POST", "day", "end")

    def start_day(self) -> Any:
        return self._operate("POST", "day", "start")

    def cancel_orders(self, **scope: object) -> Any:
        """Those of an `account`, of a `symbol`, or `all=True`."""
        return self._operate("POST", "orders", "cancel", **scope)

    def bust(self, trade: int, **fields: object) -> Any:
        """`trade` is a fill's `match`."""
        return self._operate("POST", "trades", str(trade), "bust", **fields)

    def split(self, asset: str, new: int, old: int, **fields: object) -> Any:
        return self._operate("POST", "assets", asset, "splits", new=new, old=old, **fields)

    def pay_dividend(self, asset: str, amount: Number, **fields: object) -> Any:
        return self._operate("POST", "assets", asset, "dividends", amount=amount, **fields)

    def _operate(self, method: str, /, *steps: str, **body: object) -> Any:
        path = "/".join(quote(step, safe="") for step in steps)
        return self.admin(method, f"/v1/{path}", {name: plain(value) for name, value in body.items()})


def plain(value: object) -> object:
    """A Decimal becomes text without an exponent."""
    return f"{value:f}" if isinstance(value, Decimal) else value

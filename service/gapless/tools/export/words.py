"""Codes and numbers as people read them."""

from datetime import UTC, datetime
from typing import final

from mypy_extensions import i64

from gapless.domain import limits
from gapless.domain.ledger import Ledger
from gapless.tools.export.formats import REMEMBERED_TEXTS
from gapless_protocol.amounts import to_text


@final
class Words:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.second: i64 = -1
        self.second_text = ""
        self.decimal_texts: list[dict[int, str]] = [{} for _ in range(limits.MAX_DECIMALS + 1)]

    def time(self, time_ns: i64) -> str:
        """ISO 8601 in UTC, to the nanosecond."""
        second = time_ns // 1_000_000_000
        if second != self.second:
            self.second = second
            self.second_text = datetime.fromtimestamp(int(second), UTC).strftime("%Y-%m-%dT%H:%M:%S.")
        return self.second_text + str(time_ns % 1_000_000_000 + 1_000_000_000)[1:] + "Z"

    def price(self, instrument: i64, price: i64) -> str:
        return self._decimal(price, self.ledger.instrument(instrument).spec.price_decimals)

    def amount(self, asset: i64, units: int) -> str:
        return self._decimal(units, self.ledger.asset(asset).spec.decimals) if units else "0"

    def account(self, number: i64) -> str:
        account = self.ledger.account(number)
        return "" if account is None else account.spec.name

    def _decimal(self, units: int, decimals: int) -> str:
        texts = self.decimal_texts[decimals]
        text = texts.get(units)
        if text is None:
            if len(texts) >= REMEMBERED_TEXTS:
                texts.clear()
            text = texts[units] = to_text(units, decimals)
        return text

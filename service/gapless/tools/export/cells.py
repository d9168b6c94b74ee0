"""Values for people's spreadsheets: local times, customers' names, and quantities in an asset's units."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.tools.export.formats import Output
from gapless.tools.export.period import LocalTimes
from gapless_protocol.amounts import to_text

SPREADSHEET_DIGITS: Final = 15  # it rounds a number with more


@final
class Cells:
    def __init__(self, ledger: Ledger, timezone: str, out: Output) -> None:
        """`ledger` is partition 0's, which has every account and asset."""
        self.times = LocalTimes(timezone)
        self._ledger = ledger
        self._out = out

    def text(self, given: str) -> str:
        return self._out.text(given) if given else ""

    def id(self, number: int) -> str:
        return self.text(str(number)) if number else ""

    def account(self, number: i64) -> tuple[str, str]:
        account = self._ledger.account(number)
        assert account is not None
        return self.text(account.spec.name), self.text(account.spec.external_id)

    def asset(self, number: i64) -> str:
        return self.text(self._ledger.asset(number).spec.name)

    def amount(self, asset: i64, units: int) -> str:
        return self._number(units, self._ledger.asset(asset).spec.decimals)

    def quantity(self, instrument: Instrument, lots: int) -> str:
        return self.amount(instrument.base, lots * instrument.spec.lot)

    def price(self, instrument: Instrument, price: int) -> str:
        return self._number(price, instrument.spec.price_decimals)

    def _number(self, units: int, decimals: int) -> str:
        text = to_text(units, decimals)
        if len(text) > SPREADSHEET_DIGITS and len(str(abs(units)).rstrip("0")) > SPREADSHEET_DIGITS:
            return self._out.text(text)
        return text

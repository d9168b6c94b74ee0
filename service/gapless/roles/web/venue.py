"""The instruments under their web names, and their numbers as decimals."""

import re
from collections.abc import Callable
from functools import lru_cache

from gapless.domain import changes, money
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.roles.web import errors
from gapless_protocol.amounts import to_text

PUNCTUATION = re.compile(r"[^A-Z0-9]")

text = lru_cache(8_192)(to_text)


class Listing:
    def __init__(self, symbol: str, partition: int, ledger: Ledger, instrument: Instrument) -> None:
        self.symbol = symbol  # as the web API spells it
        self.partition = partition
        self.ledger = ledger
        self.instrument = instrument
        self.base = ledger.asset(instrument.base).spec
        self.quote = ledger.asset(instrument.quote).spec
        self.lot = instrument.spec.lot
        self.price_decimals = instrument.spec.price_decimals
        self._price_step, self._step_value = instrument.price_step, money.to_int(instrument.step_value)

    def price_text(self, price: int) -> str:
        return text(price, self.price_decimals)

    def quantity_text(self, lots: int) -> str:
        return text(lots * self.lot, self.base.decimals)

    def value_text(self, value: int) -> str:
        """Of a sum of price times lots."""
        return text(value // self._price_step * self._step_value, self.quote.decimals)


class Venue:
    """Follows each partition's assets, instruments, phases and mode. It knows no prices and no accounts."""

    def __init__(self) -> None:
        self.ledgers: list[Ledger] = []  # empty until a gateway was reached
        self.on_change: list[Callable[[], object]] = []
        self._by_symbol: dict[str, Listing] = {}
        self._by_number: dict[tuple[int, int], Listing] = {}
        self._is_stale = True

    def load(self, ledgers: list[Ledger]) -> None:
        self.ledgers = ledgers
        self._note_change(True)

    def apply(self, partition: int, change: changes.Change) -> None:
        ledger = self.ledgers[partition]
        match change:
            case changes.AssetSet():
                ledger.configure_asset(change)
            case changes.InstrumentSet():
                ledger.configure_instrument(change)
            case changes.PhaseSet():
                ledger.instrument(change.instrument).set_phase(change)
            case changes.VenueSet():
                ledger.venue = change
            case changes.DayStarted() | changes.DayEnded():
                ledger.day_open = isinstance(change, changes.DayStarted)
        self._note_change(isinstance(change, changes.AssetSet | changes.InstrumentSet))

    def is_addition(self, partition: int, change: changes.Change) -> bool:
        ledger = self.ledgers[partition]
        if isinstance(change, changes.AssetSet):
            return change.asset == len(ledger.assets) + 1
        return isinstance(change, changes.InstrumentSet) and change.instrument == len(ledger.instruments) + 1

    def listings(self) -> dict[str, Listing]:
        """Those that are listed, by web name."""
        if self._is_stale:
            self._name_all()
        return self._by_symbol

    def listing(self, symbol: str) -> Listing:
        if (found := self.listings().get(symbol)) is None:
            raise errors.invalid_symbol()
        return found

    def numbered(self, partition: int, instrument: int) -> Listing:
        """A delisted one too."""
        self.listings()
        return self._by_number[partition, instrument]

    def _note_change(self, is_renamed: bool) -> None:
        self._is_stale |= is_renamed
        for listener in self.on_change:
            listener()

    def _name_all(self) -> None:
        """A short name never passes to another symbol: the first keeps it, or none if partitions disagree."""
        if not self.ledgers:
            raise errors.unavailable("no gateway has been reached yet")
        owners: dict[str, str] = {}
        for ledger in self.ledgers:
            first = {PUNCTUATION.sub("", one.spec.symbol): one.spec.symbol for one in list(ledger.instruments)[::-1]}
            owners |= {short: symbol if owners.get(short, symbol) == symbol else "" for short, symbol in first.items()}
        self._by_number = {}
        for partition, ledger in enumerate(self.ledgers):
            for instrument in ledger.instruments:
                symbol = instrument.spec.symbol
                short = PUNCTUATION.sub("", symbol)
                name = short if owners[short] == symbol else f"{symbol}_{partition}_{instrument.number}"
                self._by_number[partition, instrument.number] = Listing(name, partition, ledger, instrument)
        self._by_symbol = {one.symbol: one for one in self._by_number.values() if one.instrument.listed}
        self._is_stale = False

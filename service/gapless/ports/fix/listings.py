"""The instruments of all partitions as FIX names them, with prices and quantities in decimals of the assets."""

from collections.abc import Sequence
from typing import final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless_protocol import codes
from gapless_protocol.fix import tags
from gapless_protocol.fix.message import Message
from gapless_protocol.fix.writer import decimal, field, write_decimal


@final
class Listing:
    """What never changes of an instrument."""

    def __init__(self, partition: i64, ledger: Ledger, instrument: Instrument) -> None:
        quote = ledger.asset(instrument.quote).spec
        self.partition = partition
        self.instrument = instrument
        self.symbol = instrument.spec.symbol.encode()
        self.symbol_field = field(tags.SYMBOL, self.symbol)
        self.quote = quote.name.encode()
        self.quote_decimals: i64 = quote.decimals
        self.price_decimals: i64 = instrument.spec.price_decimals
        # A lot is `lot_units` in the last of `lot_decimals`, which are as few as can be.
        self.lot_units: int = instrument.spec.lot
        self.lot_decimals: i64 = ledger.asset(instrument.base).spec.decimals
        while self.lot_decimals and self.lot_units % 10 == 0:
            self.lot_units //= 10
            self.lot_decimals -= 1

    def lots(self, message: Message, tag: i64) -> i64:
        """0 unless the field is a whole number of lots, and no more than any order may have."""
        lots = message.amount(tag, self.lot_decimals)
        if self.lot_units != 1:
            lots = 0 if lots % self.lot_units else lots // self.lot_units
        return i64(lots) if 0 < lots <= codes.MAX_LOTS else i64(0)

    def price(self, message: Message, tag: i64) -> i64:
        """0 unless the field is a price that the instrument's decimals can hold."""
        price = message.amount(tag, self.price_decimals)
        return i64(price) if 0 < price <= codes.MAX_PRICE else i64(0)

    def write_quantity(self, out: BytesWriter, lots: i64) -> None:
        write_decimal(out, int(lots) * self.lot_units, self.lot_decimals)

    def write_price(self, out: BytesWriter, price: i64) -> None:
        write_decimal(out, price, self.price_decimals)

    def quantity_text(self, lots: int) -> bytes:
        return decimal(lots * self.lot_units, self.lot_decimals)

    def price_text(self, price: int) -> bytes:
        return decimal(price, self.price_decimals)


@final
class Listings:
    def __init__(self, ledgers: Sequence[Ledger]) -> None:
        self.by_number: list[list[Listing]] = [[] for _ in ledgers]  # by partition; number n is at index n - 1
        self._by_symbol: dict[bytes, Listing] = {}  # a delisted one stays until its symbol is used again
        self._ever: dict[bytes, list[Listing]] = {}
        self.ledgers = ledgers
        self._recent: Listing | None = None
        for partition in range(len(ledgers)):
            self.update(partition)

    def update(self, partition: i64) -> None:
        ledger, numbered = self.ledgers[partition], self.by_number[partition]
        while len(numbered) < len(ledger.instruments):
            listing = Listing(partition, ledger, ledger.instrument(len(numbered) + 1))
            numbered.append(listing)
            self._ever.setdefault(listing.symbol, []).append(listing)
            if listing.instrument.listed:
                self._by_symbol[listing.symbol] = listing

    def listed(self) -> list[Listing]:
        return [listing for listing in self._by_symbol.values() if listing.instrument.listed]

    def get(self, symbol: bytes) -> Listing | None:
        listing = self._by_symbol.get(symbol)
        return listing if listing is not None and listing.instrument.listed else None

    def of(self, partition: i64, number: i64) -> Listing:
        return self.by_number[partition][number - 1]

    def named(self, message: Message) -> Listing | None:
        """By the message's Symbol."""
        listing = self._recent
        if listing is None or not listing.instrument.listed or not message.equals(tags.SYMBOL, listing.symbol):
            listing = self._recent = self.get(message.text(tags.SYMBOL))
        return listing

    def partition_named(self, message: Message, instruments: list[int]) -> i64:
        """Where the message's Symbol led when each partition had so many instruments; -1 if nowhere."""
        listing = self.named(message)
        if listing is not None and listing.instrument.number <= instruments[listing.partition]:
            return listing.partition
        ever = self._ever.get(message.text(tags.SYMBOL), [])
        return max(
            [each.partition for each in ever if each.instrument.number <= instruments[each.partition]], default=-1
        )

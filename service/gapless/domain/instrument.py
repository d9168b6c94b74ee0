"""Assets and instruments, and the arithmetic of value and holds."""

from fractions import Fraction
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds, money
from gapless.domain.changes import PHASES, AssetSet, InstrumentSet, PhaseSet
from gapless.domain.limits import MAX_SUPPLY, PARTS
from gapless.domain.money import Amount
from gapless_protocol import codes
from gapless_protocol.amounts import to_text
from gapless_protocol.text import pack_symbol
from gapless_protocol.ticks import Ticks

ADJUSTING: Final = 0x3FFFFFFFFFFFFFFF  # as `action_seq`, while a split or dividend is in progress
MAX_VOLUME: Final = 4 * 10**18  # lots; counting stops here, since a day need never end


def lot_value_per_price_unit(spec: InstrumentSet, base: AssetSet, quote: AssetSet) -> Fraction:
    """What a lot costs, in the quote asset's smallest unit, at a price of 1 in the last decimal."""
    return Fraction(spec.lot * 10**quote.decimals, 10 ** (base.decimals + spec.price_decimals))


@final
class Asset:
    def __init__(self, spec: AssetSet) -> None:
        self.spec = spec
        self.supply = 0  # deposits less withdrawals


@final
class Instrument:
    def __init__(self, spec: InstrumentSet, base: AssetSet, quote: AssetSet) -> None:
        ratio = lot_value_per_price_unit(spec, base, quote)
        self.number: i64 = spec.instrument
        self.symbol = pack_symbol(spec.code or spec.symbol)  # as OUCH and ITCH have it
        self.base: i64 = spec.base
        self.quote: i64 = spec.quote
        self.lot = money.of(spec.lot)
        self.price_step: i64 = ratio.denominator  # divides every tick
        self.step_value = money.of(ratio.numerator)
        self.max_steps: i64 = min(MAX_SUPPLY // ratio.numerator, codes.MAX_PRICE * codes.MAX_LOTS)
        self.quote_unit: int = 10**quote.decimals
        self.spec = spec
        # The order path reads these copies of `spec`, because they are native.
        self.listed = True
        self.tick: i64 = 1  # at the lowest prices
        self.has_tick_table = False
        self.has_min_value = False
        self.tax_rate: i64 = 0
        self.max_quantity: i64 = 0
        self.collar: i64 = 0
        self.maker_rate: i64 = 0
        self.taker_rate: i64 = 0
        self.action_seq: i64 = 0  # the report that finished its last split or dividend
        self.phase_spec = PhaseSet(spec.instrument, "trading")
        self.phase: i64 = kinds.TRADING
        self.reference: i64 = 0  # anchors the bands; set by the operator, a cross, a new day or the first trade
        self.mark: i64 = 0  # anchors the collar; the later of the reference and the last trade
        self.last_price: i64 = 0
        self.volume: i64 = 0
        self.previous_close: i64 = 0
        self.previous_volume: i64 = 0
        self.indicative: tuple[i64, i64, i64] = (0, 0, 0)  # price, paired, imbalance
        self.band_low: i64 = 0  # no order is accepted outside the band or the daily limits, and nothing trades there
        self.band_high: i64 = codes.MAX_PRICE
        self.volatility_low: i64 = 0  # trading pauses rather than trade outside these limits
        self.volatility_high: i64 = codes.MAX_PRICE
        self.daily_reference: i64 = 0  # anchors the daily limits; set by the operator or a new day, never by a trade
        self.ticks = Ticks(1)
        self.min_value: Amount = (0, 0)

    def touch(self) -> i64:
        """Reads a field in each of its cache lines; see gapless.domain.lookahead."""
        seen = self.number + self.lot[0] + i64(self.listed) + self.action_seq
        return seen + self.previous_volume + self.volatility_high

    def configure(self, spec: InstrumentSet) -> None:
        self.spec = spec
        self.listed = spec.listed
        self.tick = spec.tick
        self.ticks = Ticks(spec.tick, spec.tick_table)
        self.has_tick_table = len(spec.tick_table) > 0
        self.min_value = money.of(spec.min_value)
        self.has_min_value = spec.min_value > 0
        self.tax_rate = spec.tax_rate
        self.max_quantity = spec.max_quantity
        self.collar = spec.collar
        self.maker_rate = spec.maker_rate
        self.taker_rate = spec.taker_rate
        self._place_bands()

    def set_phase(self, spec: PhaseSet) -> None:
        self.phase_spec = spec
        self.phase = PHASES[spec.phase]
        self.indicative = (0, 0, 0)

    def set_reference(self, price: i64) -> None:
        self.reference = price
        self.mark = price
        self._place_bands()

    def fix_daily_reference(self, price: i64) -> None:
        self.daily_reference = price
        self._place_bands()

    def price_limits(self) -> tuple[i64, i64]:
        """The lowest and the highest price that may trade; zeros if there is no limit."""
        if self.band_low == 0 and self.band_high == codes.MAX_PRICE:
            return 0, 0
        return self.round_up(self.band_low), self.round_down(self.band_high)

    def record_trade(self, price: i64, quantity: i64) -> None:
        self.last_price = price
        self.mark = price
        self.volume = min(self.volume + quantity, MAX_VOLUME)
        if self.reference == 0:
            self.set_reference(price)

    def start_day(self) -> None:
        if self.volume:
            self.previous_close = self.last_price
        self.previous_volume = self.volume
        self.volume = 0
        self.set_reference(self.mark)

    def cross_type(self) -> i64:
        """The cross for which orders are collecting; CONTINUOUS outside an auction."""
        if self.phase == kinds.OPENING:
            return codes.OPENING_CROSS
        if self.phase == kinds.CLOSING:
            return codes.CLOSING_CROSS
        return codes.HALT_CROSS if self.phase == kinds.REOPENING else codes.CONTINUOUS

    def average_price(self, value: int, lots: int) -> str:
        """Of fills whose prices times lots add up to `value`, to four more decimals than a price; empty for none."""
        return to_text(round(Fraction(value * 10_000, lots)), self.spec.price_decimals + 4) if lots else ""

    def hold_asset(self, side: i64) -> i64:
        return self.quote if side == codes.BUY else self.base

    def is_on_tick(self, price: i64) -> bool:
        return self.ticks.allows(price) if self.has_tick_table else price % self.tick == 0

    def round_down(self, price: i64) -> i64:
        """To a price on the tick, or to 0."""
        return self.ticks.round_down(price)

    def round_up(self, price: i64) -> i64:
        return self.ticks.round_up(price)

    def is_too_valuable(self, price: i64, quantity: i64) -> bool:
        """Every calculation with an Amount is safe from overflow once this one says no."""
        return self._steps(price) * quantity > self.max_steps

    def is_too_small(self, price: i64, quantity: i64) -> bool:
        if self.is_too_valuable(price, quantity):
            return False
        return money.exceeds(self.min_value, money.times(self.lot_value(price), quantity))

    def tax(self, value: Amount) -> Amount:
        """Rounded down, so that a sale's fee and tax together never exceed its value."""
        return money.negate(money.fee(value, -self.tax_rate))

    def lot_value(self, price: i64) -> Amount:
        return money.times(self.step_value, self._steps(price))

    def value(self, price: i64, quantity: i64) -> int:
        """In the quote asset's smallest unit, for any price and quantity."""
        return money.to_int(self.step_value) * int(self._steps(price)) * int(quantity)

    def lot_hold(self, side: i64, price: i64, rate: i64) -> Amount:
        """A buyer holds each lot's fee rounded up, which covers any split into fills. Sellers pay from proceeds."""
        if side != codes.BUY:
            return self.lot
        value = self.lot_value(price)
        return money.add(value, money.fee(value, rate)) if rate else value

    def collared(self, side: i64, anchor: i64) -> i64:
        """The worst price of a market order."""
        reach = anchor * self.collar // PARTS
        price = anchor + reach if side == codes.BUY else self.round_up(anchor - reach)
        return max(self.round_up(1), self.round_down(min(price, codes.MAX_PRICE)))

    def is_in_band(self, price: i64) -> bool:
        return self.band_low <= price <= self.band_high

    def is_beyond_band(self, side: i64, price: i64) -> bool:
        """Whether it is a bid above the band, or an offer below it."""
        if self.is_in_band(price):  # the processor can predict this, and not the side
            return False
        return price > self.band_high if side == codes.BUY else price < self.band_low

    def into_band(self, side: i64, price: i64) -> i64:
        """The price, or if that is beyond the band, the last tick within it."""
        if not self.is_beyond_band(side, price):
            return price
        return (self.round_down(self.band_high) if side == codes.BUY else self.round_up(self.band_low)) or price

    def allows_trade(self, price: i64, reference: i64) -> bool:
        """Whether `price` is within the band and the volatility limits, if `reference` were the reference price."""
        if reference == self.reference:
            return self.is_in_band(price) and self.volatility_low <= price <= self.volatility_high
        band, volatility = _around(reference, self.spec.band), _around(reference, self.spec.volatility)
        return self.is_in_band(price) and band[0] <= price <= band[1] and volatility[0] <= price <= volatility[1]

    def _steps(self, price: i64) -> i64:
        return price if self.price_step == 1 else price // self.price_step

    def _place_bands(self) -> None:
        self.band_low, self.band_high = _around(self.reference, self.spec.band)
        anchor = self.daily_reference or self.previous_close  # version 1 of the journal kept only the latter
        if anchor and self.spec.daily_limit:
            low, high = _around(anchor, self.spec.daily_limit)
            self.band_low = max(self.band_low, self.round_up(low))
            self.band_high = min(self.band_high, self.round_down(high))
        if self.action_seq == ADJUSTING:
            self.band_low, self.band_high = 0, codes.MAX_PRICE
        self.volatility_low, self.volatility_high = _around(self.reference, self.spec.volatility)


def _around(reference: i64, share: i64) -> tuple[i64, i64]:
    if share == 0 or reference == 0:
        return 0, codes.MAX_PRICE
    reach = reference * share // PARTS
    return reference - reach, min(reference + reach, codes.MAX_PRICE)

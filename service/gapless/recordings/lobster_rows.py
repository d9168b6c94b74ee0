"""Reads rows in the form in which LOBSTER writes them. `lobster` brings any other line into that form first."""

from typing import Final, final

from librt.strings import read_i8
from mypy_extensions import i64

from gapless.recordings import steps
from gapless.recordings.steps import Listing, Step
from gapless_protocol import codes

NEWLINE: Final = 0x0A
COMMA: Final = 0x2C
MINUS: Final = 0x2D
POINT: Final = 0x2E
ZERO: Final = 0x30
LAST_SAFE: Final = 922_337_203_685_477_579  # any digit can follow it within 64 bits
LONGEST_PARTICIPANT: Final = 64
QUOTING: Final = 0  # as the price of a halt's row
RESUMED: Final = 1


@final
class Rows:
    def __init__(self, listing: Listing) -> None:
        self.listing: Final = listing
        self.lines: i64 = 0
        self.last_ns: i64 = -1
        self.steps: list[Step] = []
        self.at: i64 = 0
        self.is_tidy = True  # the present row, so far

    def has_begun(self) -> bool:
        return self.last_ns >= 0

    def take(self) -> list[Step]:
        taken = self.steps
        self.steps = []
        return taken

    def read(self, data: bytes, at: i64) -> i64:
        """`data` ends with a newline. Returns where the first line in another form begins, or else the end."""
        self.at = at
        while at < len(data) and self._row(data):
            self.lines += 1
            at = self.at
        return at

    def _row(self, data: bytes) -> bool:
        self.is_tidy = True
        time_ns = self._digits(data, 5) * 1_000_000_000
        if self._skips(data, POINT):
            time_ns += self._nanoseconds(data)
        action = self._cell(data, 1, False)
        ref = self._cell(data, 19, True)
        shares = self._cell(data, 10, False)
        price = self._cell(data, 10, True)
        direction = self._cell(data, 1, True)
        if self._skips(data, COMMA):  # newer files add the market participant
            end = self.at + LONGEST_PARTICIPANT
            while self.at < end and read_i8(data, self.at) != NEWLINE and read_i8(data, self.at) != COMMA:
                self.at += 1
        is_valid = steps.ADD <= action <= steps.PHASE and price >= -1 and (direction == 1 or direction == -1)
        if not (self.is_tidy and is_valid and self._skips(data, NEWLINE)):
            return False
        if time_ns < self.last_ns:
            raise ValueError("its time is before that of the row above; sort the rows by time")
        self.last_ns = time_ns
        self._add(time_ns, action, ref, shares, price, i64(codes.BUY) if direction == 1 else i64(codes.SELL))
        return True

    def _add(self, time_ns: i64, action: i64, ref: i64, shares: i64, price: i64, side: i64) -> None:
        listing = self.listing
        step = Step(listing, time_ns, action, ref, shares, listing.price_units(price, codes.PRICE_DECIMALS), side)
        step.may_cross = False
        if action == steps.PHASE:
            step.phase = "trading" if price == RESUMED else "reopening" if price == QUOTING else "halted"
            step.price_units = step.side_code = 0
        elif action == steps.CROSS:
            step.cross = codes.OPENING_CROSS if time_ns < steps.HALF_DAY_NS else codes.CLOSING_CROSS
            step.side_code = 0
        self.steps.append(step)

    def _cell(self, data: bytes, most_digits: i64, is_signed: bool) -> i64:
        if not self._skips(data, COMMA):
            self.is_tidy = False
        if is_signed and self._skips(data, MINUS):
            return -self._digits(data, most_digits)
        return self._digits(data, most_digits)

    def _digits(self, data: bytes, most: i64) -> i64:
        start = at = self.at
        number: i64 = 0
        digit = i64(read_i8(data, at)) - ZERO
        while 0 <= digit <= 9 and number <= LAST_SAFE:
            number = number * 10 + digit
            at += 1
            digit = i64(read_i8(data, at)) - ZERO
        if not 0 < at - start <= most:
            self.is_tidy = False
        self.at = at
        return number

    def _nanoseconds(self, data: bytes) -> i64:
        """Of a fraction of a second. Further digits are dropped."""
        start = at = self.at
        number: i64 = 0
        digit = i64(read_i8(data, at)) - ZERO
        while 0 <= digit <= 9:
            if at - start < 9:
                number = number * 10 + digit
            at += 1
            digit = i64(read_i8(data, at)) - ZERO
        for _ in range(at - start, 9):
            number *= 10
        if not 0 < at - start <= 20:
            self.is_tidy = False
        self.at = at
        return number

    def _skips(self, data: bytes, character: i64) -> bool:
        if i64(read_i8(data, self.at)) != character:
            return False
        self.at += 1
        return True

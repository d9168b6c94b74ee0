"""Amounts of assets on the order path, as two machine words.

Ten ether are 10^19 wei, which is past 64 bits, and Python's integers would allocate for each such sum. An Amount is
`high * 2**62 + low`, with `0 <= low < 2**62`. It reaches 4 * 10^37, and compiled code keeps it in registers.
Code that is not on the order path uses `to_int` and `of`, and Python's integers.
"""

from typing import Final

from mypy_extensions import i64

Amount = tuple[i64, i64]

LOW_62: Final = 0x3FFFFFFFFFFFFFFF
LOW_31: Final = 0x7FFFFFFF
MILLION: Final = 1_000_000


def of(units: int) -> Amount:
    return i64(units >> 62), i64(units & LOW_62)


def of_word(units: i64) -> Amount:
    return units >> 62, units & LOW_62


def to_int(amount: Amount) -> int:
    if fits_word(amount):
        return to_word(amount)
    return int(amount[0]) << 62 | int(amount[1])


def fits_word(amount: Amount) -> bool:
    return (amount[0] + 1) >> 1 == 0


def to_word(amount: Amount) -> i64:
    """Of an amount that fits one."""
    return amount[1] | amount[0] & ~LOW_62


def is_zero(amount: Amount) -> bool:
    return amount[0] | amount[1] == 0


def is_negative(amount: Amount) -> bool:
    return amount[0] < 0


def exceeds(left: Amount, right: Amount) -> bool:
    return is_negative(subtract(right, left))


def larger(left: Amount, right: Amount) -> Amount:
    return left if exceeds(left, right) else right


def add(left: Amount, right: Amount) -> Amount:
    low = left[1] + right[1]
    return left[0] + right[0] + (low >> 62), low & LOW_62


def subtract(left: Amount, right: Amount) -> Amount:
    low = left[1] - right[1]
    return left[0] - right[0] + (low >> 62), low & LOW_62


def negate(amount: Amount) -> Amount:
    return subtract((0, 0), amount)


def times(amount: Amount, factor: i64) -> Amount:
    """The factor is below 2**31 in size, as every price, quantity and rate is."""
    lower = (amount[1] & LOW_31) * factor
    upper = (amount[1] >> 31) * factor + (lower >> 31)
    return amount[0] * factor + (upper >> 31), (upper & LOW_31) << 31 | lower & LOW_31


def fee(value: Amount, rate: i64) -> Amount:
    """The rate is in parts per million. Rounded in the venue's favour: a fee up, a rebate toward zero."""
    if rate == 0:
        return 0, 0
    # Long division comes first, because value * rate can overflow.
    upper = value[0] % MILLION << 31 | value[1] >> 31
    lower = upper % MILLION << 31 | value[1] & LOW_31
    millions: Amount = (value[0] // MILLION, upper // MILLION << 31 | lower // MILLION)
    return add(times(millions, rate), of_word((lower % MILLION * rate + MILLION - 1) // MILLION))

"""Two-word amounts against Python's integers."""

import random

from gapless.domain import money
from gapless.domain.limits import MAX_FEE_RATE, MAX_SUPPLY
from gapless_protocol.codes import MAX_LOTS

EDGES = [0, 113, 10**6, MAX_SUPPLY, *(2**bits for bits in (31, 62, 63, 64, 93))]


def amounts(rng):
    near_edges = [edge + step for edge in EDGES for step in (-1, 0, 1)]
    sizes = near_edges + [rng.getrandbits(rng.randrange(1, 120)) for _ in range(60)]
    return [sign * size for size in sizes for sign in (1, -1)]


def test_sums_and_comparisons_are_exact():
    values = amounts(random.Random(1))
    for left in values:
        one = money.of(left)
        assert (money.to_int(one), money.is_zero(one), money.is_negative(one)) == (left, left == 0, left < 0)
        assert money.fits_word(one) == (-(2**62) <= left < 2**62)
        for right in values:
            other = money.of(right)
            assert money.add(one, other) == money.of(left + right)
            assert money.subtract(one, other) == money.of(left - right)
            assert money.exceeds(one, other) == (left > right)


def test_products_and_fees_are_exact():
    rng = random.Random(2)
    for units in amounts(rng):
        for factor in (0, 1, -1, MAX_LOTS, -MAX_LOTS, rng.randrange(MAX_LOTS)):
            if abs(units * factor) <= 2 * MAX_SUPPLY:
                assert money.times(money.of(units), factor) == money.of(units * factor)
        for rate in (0, 1, -1, MAX_FEE_RATE, -MAX_FEE_RATE, rng.randrange(MAX_FEE_RATE)):
            assert money.fee(money.of(units), rate) == money.of(-(-units * rate // 10**6))

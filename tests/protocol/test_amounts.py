import random
from decimal import Decimal
from fractions import Fraction

import pytest

from gapless_protocol.amounts import to_decimal, to_text, to_units


def test_units_survive_the_trip_through_text():
    rng = random.Random(1)
    for _ in range(2_000):
        units, decimals = rng.randint(-(10**18), 10**18) // 10 ** rng.randrange(19), rng.randrange(13)
        assert Fraction(to_text(units, decimals)) == Fraction(units, 10**decimals)
        assert to_units(to_text(units, decimals), decimals) == to_units(to_decimal(units, decimals), decimals) == units


@pytest.mark.parametrize(("units", "text"), [(0, "0"), (10_000_000, "1000.00"), (-1, "-0.0001"), (1_230, "0.123")])
def test_text_keeps_two_decimals(units, text):
    assert to_text(units, 4) == text


@pytest.mark.parametrize("amount", ["", "1,000", "1e3", "0.00001", "1\n", "--1", "\u0661", Decimal("NaN"), "9" * 41])
def test_what_is_not_exact_is_refused(amount):
    with pytest.raises(ValueError, match="decimal"):
        to_units(amount, 4)

import random

from gapless.stream.names import next_term

NOW_NS = 1_800_000_000 * 10**9
YEAR_NS = 365 * 86_400 * 10**9


def test_two_copies_of_a_journal_share_no_term_after_a_clock_was_a_year_ahead():
    below = random.Random(0).randrange
    ahead = next_term(0, NOW_NS + YEAR_NS, below)
    first, second = (next_term(ahead, NOW_NS + seconds * 10**9, below) for seconds in (1, 60))
    assert ahead < first != second > ahead

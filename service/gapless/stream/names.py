"""Identities, terms and session names."""

import string
from collections.abc import Callable

from gapless.domain.states import Position

DIGITS = string.digits + string.ascii_uppercase
IDENTITY_WIDTH = 4
TERM_WIDTH = 6
SESSION_WIDTH = 10
TERM_EPOCH_S = 1_767_225_600  # 2026-01-01
MAX_TERM_LEAD_S = 600
RANDOM_TERM_STEP = 1 << 16


def _base36(number: int, width: int) -> str:
    return "".join(DIGITS[number // 36**place % 36] for place in reversed(range(width)))


def new_identity(random_below: Callable[[int], int]) -> str:
    return _base36(random_below(36**IDENTITY_WIDTH), IDENTITY_WIDTH)


def new_session(random_below: Callable[[int], int]) -> str:
    return _base36(random_below(36**SESSION_WIDTH), SESSION_WIDTH)


def new_source(random_below: Callable[[int], int]) -> int:
    return 2 + random_below(2**32 - 2)


def next_term(last_term: int, now_ns: int, random_below: Callable[[int], int]) -> int:
    """Terms rise, and follow the clock, so that an older copy of the journal cannot reuse one."""
    by_clock = now_ns // 10**9 - TERM_EPOCH_S
    if last_term > by_clock + MAX_TERM_LEAD_S:
        # A clock was once far ahead. Until time catches up, only a random step keeps two copies apart.
        return last_term + 1 + random_below(RANDOM_TERM_STEP)
    return max(last_term + 1, by_clock)


def stream_session(position: Position) -> bytes:
    """The MoldUDP64 session of the report stream."""
    return (position.identity + _base36(position.term, TERM_WIDTH)).encode()

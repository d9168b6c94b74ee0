"""Ladders: price, shares and orders of up to ten levels, best first."""

from mypy_extensions import i64

from gapless_protocol.marketdata.book import DEPTH, Side


def ladder_of(side: Side) -> tuple[tuple[int, int, int], ...]:
    """An order without a price is on no level."""
    return tuple([level for level in side.top(DEPTH + 1) if level[0] > 0][:DEPTH])


def merge(
    first: tuple[tuple[int, int, int], ...], second: tuple[tuple[int, int, int], ...], are_bids: bool
) -> tuple[tuple[int, int, int], ...]:
    merged: list[tuple[int, int, int]] = []
    i: i64 = 0
    j: i64 = 0
    while len(merged) < DEPTH and (i < len(first) or j < len(second)):
        if i == len(first):
            level = second[j]
            j += 1
        elif j == len(second):
            level = first[i]
            i += 1
        else:
            level, other = first[i], second[j]
            if level[0] == other[0]:
                level = (level[0], level[1] + other[1], level[2] + other[2])
                i += 1
                j += 1
            elif (level[0] > other[0]) == are_bids:
                i += 1
            else:
                level = other
                j += 1
        if level[0] > 0:
            merged.append(level)
    return tuple(merged)

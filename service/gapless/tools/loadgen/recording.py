"""Turns a LOBSTER message file into the steps of a recorded flow."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.recordings import reading
from gapless.recordings.requests import Requests, Verb
from gapless.recordings.steps import Listing
from gapless.tools.loadgen import flows
from gapless_protocol import codes

MAX_ROWS = 10_000_000
ANY = Listing(0, "LOAD", codes.PRICE_DECIMALS)


class Recording(NamedTuple):
    steps: list[int]
    skipped_rows: int  # all that is no add, cancel or fill in its turn
    top_price: int


def read(path: Path, connections: int) -> Recording:
    """The first connection takes liquidity, and the others share the resting orders."""
    steps: list[int] = []
    entered: dict[int, tuple[int, int, int]] = {}  # its step's index, its size, and what has filled
    requests, top_price = Requests(), 0
    for count, step in enumerate(chain.from_iterable(reading.read(path, ANY.symbol, {ANY.symbol: ANY})), 1):
        if count > MAX_ROWS:
            raise Refusal(f"{path} has more than {MAX_ROWS:,} rows; split it")
        for verb, order, _, buys, price, shares in requests.of(step):
            session = 0 if connections == 1 else 1 + order % (connections - 1)
            index = len(steps) // flows.STEP_CELLS
            if verb is Verb.PRINT:
                requests.skip("hidden_trade", shares)
                continue
            if shares > codes.MAX_QUANTITY:
                raise Refusal(f"{path}: order {step.ref} has {shares} shares; allowed: 1 to {codes.MAX_QUANTITY}")
            if verb is Verb.ENTER:
                entered[order], top_price = (index, shares, 0), max(top_price, price)
                steps += session, flows.ADD, index, codes.BUY if buys else codes.SELL, shares, price
                continue
            entry, size, filled = entered.pop(order)
            if verb is Verb.TAKE:
                filled += shares
                steps += 0, flows.TAKE, index, codes.SELL if buys else codes.BUY, shares, price
            elif filled + shares < size:
                size = filled + shares
                steps += session, flows.RESIZE, entry, 0, size if shares else 0, 0
            if shares:
                entered[order] = entry, size, filled
    if not steps:
        raise Refusal(f"{path} adds no order; a LOBSTER message file has rows whose second column is 1")
    return Recording(steps, requests.skipped.total(), top_price)

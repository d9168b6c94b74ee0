"""Turns a LOBSTER message file into the steps of a recorded flow."""

from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.recordings.replay import RecordedOrder, Replay, Verb
from gapless.recordings.steps import read_lobster
from gapless.tools.loadgen import flows
from gapless_protocol import codes

MAX_ROWS = 10_000_000


class Recording(NamedTuple):
    steps: list[int]
    skipped_rows: int  # hidden fills, crosses, halts, and events of orders that the file never added
    top_price: int


def read(path: Path, connections: int) -> Recording:
    """The first connection takes liquidity, and the others share the resting orders."""
    steps: list[int] = []
    entered: dict[RecordedOrder, tuple[int, int, int]] = {}  # its step's index, its size, and what has filled
    replay, top_price = Replay(), 0
    for count, step in enumerate(read_lobster(path, ""), 1):
        if count > MAX_ROWS:
            raise Refusal(f"{path} has more than {MAX_ROWS:,} rows; split it")
        for verb, order, shares in replay.play(step):
            session = 0 if connections == 1 else 1 + order.ref % (connections - 1)
            index = len(steps) // flows.STEP_CELLS
            if verb is not Verb.REDUCE and not (
                1 <= shares <= codes.MAX_QUANTITY and 1 <= order.price <= codes.MAX_PRICE
            ):
                raise Refusal(
                    f"{path}: order {order.ref} has {shares} shares at {order.price}; "
                    f"allowed: 1 to {codes.MAX_QUANTITY} shares at 1 to {codes.MAX_PRICE}"
                )
            if verb is Verb.ENTER:
                entered[order], top_price = (index, shares, 0), max(top_price, order.price)
                steps += session, flows.ADD, index, codes.BUY if order.buys else codes.SELL, shares, order.price
                continue
            entry, size, filled = entered.pop(order)
            if verb is Verb.TAKE:
                filled += shares
                steps += 0, flows.TAKE, index, codes.SELL if order.buys else codes.BUY, shares, order.price
            elif filled + shares < size:
                size = filled + shares
                steps += session, flows.RESIZE, entry, 0, size if shares else 0, 0
            if shares:
                entered[order] = entry, size, filled
    if not steps:
        raise Refusal(f"{path} adds no order; a LOBSTER message file has rows whose second column is 1")
    return Recording(steps, replay.skipped.total(), top_price)

"""Turns a LOBSTER message file into the steps of a recorded flow."""

from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.recordings import lobster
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
    orders: dict[int, tuple[int, int, int]] = {}  # session, index and intended size, by the file's order number
    skipped = top_price = 0
    for count, row in enumerate(lobster.read(path), 1):
        if count > MAX_ROWS:
            raise Refusal(f"{path} has more than {MAX_ROWS:,} rows; split it")
        if row.event > lobster.FILL or (row.event != lobster.ADD and row.ref not in orders):
            skipped += 1
            continue
        if not (1 <= row.shares <= codes.MAX_QUANTITY and 1 <= row.price <= codes.MAX_PRICE):
            raise Refusal(
                f"{path}: order {row.ref} has {row.shares} shares at {row.price}; "
                f"allowed: 1 to {codes.MAX_QUANTITY} shares at 1 to {codes.MAX_PRICE}"
            )
        index, top_price = len(steps) // flows.STEP_CELLS, max(top_price, row.price)
        if row.event == lobster.ADD:
            session = 0 if connections == 1 else 1 + row.ref % (connections - 1)
            orders[row.ref] = session, index, row.shares
            steps += session, flows.ADD, index, codes.BUY if row.buys else codes.SELL, row.shares, row.price
        elif row.event == lobster.FILL:
            steps += 0, flows.TAKE, index, codes.SELL if row.buys else codes.BUY, row.shares, row.price
        else:
            session, index, size = orders.pop(row.ref)
            size = max(size - row.shares, 0) if row.event == lobster.REDUCE else 0
            if size:
                orders[row.ref] = session, index, size
            steps += session, flows.RESIZE, index, 0, size, 0
    if not steps:
        raise Refusal(f"{path} adds no order; a LOBSTER message file has rows whose second column is 1")
    return Recording(steps, skipped, top_price)

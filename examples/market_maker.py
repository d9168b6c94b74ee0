"""Quotes both sides around a price, and leans against its own position so as to get back to flat.

GAPLESS_PASSWORD=secret python examples/market_maker.py 127.0.0.1:17000 ALICE AAPL 100.00
"""

import argparse
import asyncio
import os
from contextlib import suppress
from decimal import Decimal

from gapless.sandbox.bots import make_market
from gapless_protocol.client import Client, Event

LOTS_PER_TICK = 200  # of position, for each tick that the quotes move


async def main(arguments: argparse.Namespace) -> None:
    position = Decimal(0)

    def on_event(event: Event) -> None:
        nonlocal position
        if event.kind == "filled":
            position += event.quantity if event.order.side == "buy" else -event.quantity
            print(f"{event.order.side} {event.quantity} at {event.price}; position {position}", flush=True)

    def fair_price() -> Decimal:
        return arguments.price - position / instrument.lot / LOTS_PER_TICK * instrument.tick_at(arguments.price)

    password = os.environ["GAPLESS_PASSWORD"]
    async with Client(arguments.orders, arguments.account, password, on_event=on_event) as client:
        instrument = client.instruments[arguments.symbol]
        try:
            await make_market(client, arguments.symbol, fair_price)
        finally:
            await asyncio.wait_for(client.cancel_all(arguments.symbol), 5)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("orders", metavar="HOST:PORT")
parser.add_argument("account")
parser.add_argument("symbol")
parser.add_argument("price", type=Decimal)
with suppress(KeyboardInterrupt):
    asyncio.run(main(parser.parse_args()))

"""Quotes both sides around the middle of the market, and leans against its own position so as to get back to flat.

The same strategy runs on a recording, or against a sandbox or a venue:

python examples/market_maker.py AAPL_2012-06-21_message_50.csv ALICE AAPL
GAPLESS_PASSWORD=secret python examples/market_maker.py 127.0.0.1:17000 ALICE AAPL 100.00 --feed 127.0.0.1:17015
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from decimal import Decimal

from gapless.local import Exchange
from gapless.sandbox.bots import requote
from gapless_protocol.client import BlockingClient, Event
from gapless_protocol.client.calls import BlockingCalls
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.blocking import BlockingFeed

LOTS_PER_TICK = 200  # of position, for each tick that the quotes move
TURN_S = 0.1


class MarketMaker:
    """It reads no clock and opens no connection, so it does not know where it runs."""

    def __init__(self, symbol: str, price: Decimal | None) -> None:
        self.symbol = symbol
        self.price = price  # the last middle of other people's quotes
        self.position = Decimal(0)

    def on_event(self, event: Event) -> None:
        if event.kind == "filled":
            self.position += event.quantity if event.order.side == "buy" else -event.quantity
            print(f"{event.order.side} {event.quantity} at {event.price}; position {self.position}", flush=True)

    def run(self, client: BlockingCalls, market: BlockingFeed | Exchange | None, turns: Iterable[object]) -> None:
        instrument, quotes = client.instruments[self.symbol], {}
        client.cancel_all(self.symbol)  # what an earlier run left behind
        try:
            for _ in turns:
                if market is not None:
                    self.follow(client, market)
                if self.price is not None:
                    lean = self.position / instrument.lot / LOTS_PER_TICK * instrument.tick_at(self.price)
                    requote(client, self.symbol, quotes, self.price - lean)
                    client.sync()
        finally:
            client.cancel_all(self.symbol)

    def follow(self, client: BlockingCalls, market: BlockingFeed | Exchange) -> None:
        own_lots = Counter()
        for order in client.open_orders:
            own_lots[order.symbol, order.price] += order.remaining / order.instrument.lot
        bids, asks = (
            [price for price, lots in side if lots > own_lots[self.symbol, price]]
            for side in market.quotes(self.symbol)
        )
        if bids and asks:
            self.price = (bids[0] + asks[0]) / 2


def turns_in_real_time(client: BlockingClient) -> Iterator[None]:
    while True:
        yield
        client.sleep(TURN_S)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("place", metavar="FILE|HOST:PORT", help="a recording, or the address of order entry")
    parser.add_argument("account")
    parser.add_argument("symbol")
    parser.add_argument("price", type=Decimal, nargs="?", help="to quote around until others make a market")
    parser.add_argument("--feed", metavar="HOST:PORT", help="ITCH over SoupBinTCP, to see their quotes")
    arguments = parser.parse_args()
    maker = MarketMaker(arguments.symbol, arguments.price)
    if os.path.exists(arguments.place):
        exchange = Exchange(accounts=[arguments.account], symbols=[arguments.symbol])
        client = exchange.client(arguments.account, on_event=maker.on_event)
        maker.run(client, exchange, exchange.replay(arguments.place, symbol=arguments.symbol, every_s=TURN_S))
        return
    if ":" not in arguments.place or not (arguments.price or arguments.feed):
        parser.error("give a file that exists, or else an address and a price or --feed")
    client = BlockingClient(arguments.place, arguments.account, os.environ["GAPLESS_PASSWORD"], on_event=maker.on_event)
    with client, ExitStack() as opened, suppress(KeyboardInterrupt):
        feed = opened.enter_context(BlockingFeed(FeedAddresses(soup=arguments.feed))) if arguments.feed else None
        maker.run(client, feed, turns_in_real_time(client))


if __name__ == "__main__":
    main()

"""Buys a quantity from the offers that the feed shows, at no more than a limit.

GAPLESS_PASSWORD=secret python examples/taker.py 127.0.0.1:17000 127.0.0.1:17015 BOB AAPL 500 100.10
"""

import argparse
import asyncio
import os
from decimal import Decimal

from gapless_protocol.client import Client
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.reader import FeedReader


async def main(arguments: argparse.Namespace) -> None:
    symbol, wanted = arguments.symbol, arguments.quantity
    client = Client(arguments.orders, arguments.account, os.environ["GAPLESS_PASSWORD"])
    async with client, FeedReader(FeedAddresses(soup=arguments.feed)) as feed:
        await feed.until_live()

        def offers() -> list[tuple[Decimal, int]]:
            return [(price, lots) for price, lots in feed.quotes(symbol)[1] if price <= arguments.limit]

        while wanted:
            await feed.until(offers)
            (price, lots), seen = offers()[0], feed.books.seq
            size = min(wanted, lots * client.instruments[symbol].lot)
            order = await client.buy(symbol, size, price, time_in_force="ioc")
            wanted -= order.filled
            print(f"bought {order.filled} of {size} at {price} or better; {wanted} to go")
            await feed.until(lambda seen=seen: feed.books.seq > seen)  # hit or miss, the book has changed


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("orders", metavar="HOST:PORT")
parser.add_argument("feed", metavar="FEED_HOST:PORT")
parser.add_argument("account")
parser.add_argument("symbol")
parser.add_argument("quantity", type=Decimal)
parser.add_argument("limit", type=Decimal)
asyncio.run(main(parser.parse_args()))

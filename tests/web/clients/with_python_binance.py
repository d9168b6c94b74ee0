"""Trades with python-binance, of which only the addresses are changed. Prints what with_ccxt.py does."""

import asyncio
import json
import sys

from binance import AsyncClient, BinanceSocketManager, Client
from binance.base_client import BaseClient
from binance.exceptions import BinanceAPIException

ADDRESS, KEYS = sys.argv[1], json.loads(sys.argv[2])
PAIR = "ETHUSDT"


def point_here(kind):
    for name in [name for name in vars(kind) if name.endswith("_URL")]:
        scheme, _, _, *path = getattr(kind, name).split("/")
        setattr(kind, name, "/".join([scheme.replace("https", "http").replace("wss", "ws"), "", ADDRESS, *path]))


def rest(maker, taker):
    assert maker.get_symbol_info(PAIR)["status"] == "TRADING"
    ask = maker.order_limit_sell(symbol=PAIR, quantity="5", price="2000")
    assert taker.order_market_buy(symbol=PAIR, quantity="1.5")["cummulativeQuoteQty"] == "3000.00"
    assert maker.get_order(symbol=PAIR, orderId=ask["orderId"])["status"] == "PARTIALLY_FILLED"
    bid = taker.order_limit_buy(symbol=PAIR, quantity="1", price="1000")
    assert [order["orderId"] for order in taker.get_open_orders(symbol=PAIR)] == [bid["orderId"]]
    assert taker.cancel_order(symbol=PAIR, origClientOrderId=bid["clientOrderId"])["status"] == "CANCELED"
    assert [order["status"] for order in taker.get_all_orders(symbol=PAIR)] == ["FILLED", "CANCELED"]
    try:
        taker.cancel_order(symbol=PAIR, orderId=bid["orderId"])
    except BinanceAPIException as error:
        code = error.code
    assert code == -2011


async def streams():
    taker = await AsyncClient.create(*KEYS["DAVE"])
    sockets = BinanceSocketManager(taker)
    async with sockets.trade_socket(PAIR) as trades, sockets.user_socket() as own:
        hearing = asyncio.create_task(trades.recv())
        while not hearing.done():  # a stream has only what happens after its subscription
            order = await taker.ws_create_order(symbol=PAIR, side="BUY", type="MARKET", quantity="0.001")
            await asyncio.wait([hearing], timeout=0.5)
        assert float(hearing.result()["p"]) == 2000
        while ((event := await own.recv()).get("i"), event.get("X")) != (order["orderId"], "FILLED"):
            pass
    await taker.close_connection()


def main():
    point_here(BaseClient)
    point_here(BinanceSocketManager)
    clients = {account: Client(*KEYS[account]) for account in ("CAROL", "DAVE")}
    rest(*clients.values())
    asyncio.run(streams())
    seen = {
        account: {"fills": each.get_my_trades(symbol=PAIR), "balances": each.get_account()["balances"]}
        for account, each in clients.items()
    }
    print(json.dumps(seen))


main()

"""Trades with ccxt, of which only the addresses are changed. Prints each account's fills and balances as JSON."""

import asyncio
import json
import sys

import ccxt
import ccxt.pro

ADDRESS, KEYS = sys.argv[1], json.loads(sys.argv[2])
PAIR = "BTC/USDT"


def pointed_here(urls):
    if isinstance(urls, dict):
        return {name: pointed_here(url) for name, url in urls.items()}
    scheme, _, _, *path = urls.split("/")
    return "/".join([scheme.replace("https", "http").replace("wss", "ws"), "", ADDRESS, *path])


def client(kind, account):
    made = kind({"apiKey": KEYS[account][0], "secret": KEYS[account][1], "enableRateLimit": False, "timeout": 60_000})
    made.urls["api"] = pointed_here(made.urls["api"])
    return made


def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} from {call.__name__}{arguments}")


def rest(maker, taker):
    assert maker.load_markets()[PAIR]["precision"]["price"] == 0.01
    ask = maker.create_order(PAIR, "limit", "sell", 1, 30_000, {"icebergQty": "0.5"})
    bid = maker.create_order(PAIR, "limit", "buy", 1, 29_000, {"postOnly": True})
    bid = maker.edit_order(bid["id"], PAIR, "limit", "buy", 2, 29_500)
    assert (bid["price"], bid["amount"], bid["status"]) == (29_500, 2, "open")
    bought = taker.create_order(PAIR, "market", "buy", 0.25)
    assert (bought["status"], bought["cost"], bought["fee"]["cost"]) == ("closed", 7_500, 15)
    assert taker.create_market_buy_order_with_cost(PAIR, 3_006)["filled"] == 0.1
    assert taker.create_order(PAIR, "limit", "sell", 0.2, 29_400, {"timeInForce": "IOC"})["average"] == 29_500
    stop = taker.create_order(PAIR, "limit", "sell", 0.1, 20_000, {"stopPrice": 21_000})
    assert [order["triggerPrice"] for order in taker.fetch_open_orders(PAIR)] == [21_000]
    assert taker.cancel_order(stop["id"], PAIR)["status"] == taker.fetch_order(stop["id"], PAIR)["status"] == "canceled"
    assert maker.fetch_order(ask["id"], PAIR)["filled"] == 0.35
    assert len(taker.fetch_closed_orders(PAIR)) == 3
    assert taker.fetch_trading_fee(PAIR)["taker"] == 0.002

    raises(ccxt.OrderNotFound, taker.cancel_order, stop["id"], PAIR)
    raises(ccxt.OrderNotFound, taker.fetch_order, ask["id"], PAIR)
    raises(ccxt.InsufficientFunds, taker.create_order, PAIR, "limit", "buy", 900, 29_000)
    raises(ccxt.OrderImmediatelyFillable, taker.create_order, PAIR, "limit", "buy", 1, 30_000, {"postOnly": True})
    forger = client(ccxt.binance, "BOB")
    forger.secret = "0" * 64
    raises(ccxt.AuthenticationError, forger.fetch_balance)

    while len(trades := taker.fetch_trades(PAIR)) < 3:  # market data follows the orders' answers
        taker.sleep(50)
    assert [trade["price"] for trade in trades] == [30_000, 30_000, 29_500]
    assert taker.fetch_order_book(PAIR)["bids"] == [[29_500, 1.8]]
    assert taker.fetch_ticker(PAIR)["last"] == taker.fetch_tickers()[PAIR]["last"] == 29_500
    assert taker.fetch_bids_asks([PAIR])[PAIR]["ask"] == 30_000
    assert abs(sum(candle[5] for candle in taker.fetch_ohlcv(PAIR, "1m")) - 0.55) < 1e-9
    assert abs(taker.fetch_time() - taker.milliseconds()) < 60_000


async def streams():
    taker = client(ccxt.pro.binance, "BOB")
    await taker.load_markets()
    watchers = {
        "book": (lambda: taker.watch_order_book(PAIR), lambda book: book["bids"][0][1] < 1.8),
        "trades": (lambda: taker.watch_trades(PAIR), lambda trades: trades[-1]["amount"] == 0.001),
        "candles": (lambda: taker.watch_ohlcv(PAIR, "1m"), lambda candles: candles[-1][4] == 29_500),
        "ticker": (lambda: taker.watch_ticker(PAIR), lambda ticker: ticker["last"] == 29_500),
        "best": (lambda: taker.watch_bids_asks([PAIR]), lambda best: best[PAIR]["bid"] == 29_500),
        "orders": (lambda: taker.watch_orders(PAIR), lambda orders: orders[-1]["status"] == "closed"),
        "fills": (lambda: taker.watch_my_trades(PAIR), lambda fills: fills[-1]["fee"]["cost"] == 0.059),
        "balance": (taker.watch_balance, lambda balance: balance["BTC"]["total"] < 10.15),
    }

    async def watch(call, is_right):
        while not is_right(await call()):
            pass

    waiting = {asyncio.create_task(watch(*watcher), name=name) for name, watcher in watchers.items()}
    for _ in range(150):  # a stream has only what happens after its subscription
        assert (await taker.create_order_ws(PAIR, "market", "sell", 0.001))["status"] == "closed"
        done, waiting = await asyncio.wait(waiting, timeout=0.4)
        for task in done:
            task.result()
        if not waiting:
            break
    assert not waiting, [task.get_name() for task in waiting]
    resting = await taker.create_order_ws(PAIR, "limit", "buy", 0.01, 10_000)
    assert [order["id"] for order in await taker.fetch_open_orders_ws(PAIR)] == [resting["id"]]
    assert (await taker.cancel_order_ws(resting["id"], PAIR))["status"] == "canceled"
    await taker.close()


def main():
    clients = {account: client(ccxt.binance, account) for account in ("ALICE", "BOB")}
    rest(*clients.values())
    asyncio.run(streams())
    assert len(clients["ALICE"].cancel_all_orders(PAIR)) == 2
    seen = {
        account: {
            "fills": [fill["info"] for fill in each.fetch_my_trades(PAIR)],
            "balances": each.fetch_balance()["info"]["balances"],
        }
        for account, each in clients.items()
    }
    print(json.dumps(seen))


main()

"""Times another backtester on a LOBSTER file: `PYTHON _backtest_peers.py NAME FILE`. See `backtest`.

That Python has the peer but not gapless. Converting the file and compiling are not timed.
"""

import csv
import json
import sys
import time

ADD, REDUCE, DELETE, FILL, HIDDEN_FILL = range(1, 6)
MIDNIGHT_NS = 1_340_236_800 * 10**9


def read(path):
    """Each row with what its order has left; None if the file never added it."""
    left = {}
    with open(path) as file:
        for seconds, *cells in csv.reader(file):
            event, ref, shares, price, direction = map(int, cells[:5])
            if event == ADD:
                left[ref] = shares
            elif ref in left:
                left[ref] = 0 if event == DELETE else left[ref] - shares
            time_ns = MIDNIGHT_NS + round(float(seconds) * 1e9)
            yield time_ns, event, ref, shares, price / 10_000, direction == 1, left.get(ref)


def nautilus_trader(rows):
    from nautilus_trader.backtest.engine import BacktestEngine
    from nautilus_trader.config import BacktestEngineConfig, LoggingConfig
    from nautilus_trader.model import BookOrder, Money, OrderBookDelta, TradeId, TradeTick
    from nautilus_trader.model.currencies import USD
    from nautilus_trader.model.enums import AccountType, AggressorSide, BookAction, BookType, OmsType, OrderSide
    from nautilus_trader.test_kit.providers import TestInstrumentProvider
    from nautilus_trader.trading.strategy import Strategy

    stock = TestInstrumentProvider.equity("AAPL", "XNAS")

    class Counting(Strategy):
        seen = 0

        def on_start(self):
            self.subscribe_order_book_deltas(stock.id, BookType.L3_MBO)
            self.subscribe_trade_ticks(stock.id)

        def on_order_book_deltas(self, deltas):
            self.seen += 1

        def on_trade_tick(self, tick):
            self.seen += 1

    data = []
    for number, (time_ns, event, ref, shares, price, buys, left) in enumerate(rows):
        price = stock.make_price(price)
        if event == HIDDEN_FILL:
            side = AggressorSide.SELLER if buys else AggressorSide.BUYER
            data.append(
                TradeTick(stock.id, price, stock.make_qty(shares), side, TradeId(str(number)), time_ns, time_ns)
            )
        elif left is not None:
            action = BookAction.ADD if event == ADD else BookAction.UPDATE if left else BookAction.DELETE
            order = BookOrder(OrderSide.BUY if buys else OrderSide.SELL, price, stock.make_qty(left or shares), ref)
            data.append(OrderBookDelta(stock.id, action, order, 0, number, time_ns, time_ns))
    engine = BacktestEngine(BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True), run_analysis=False))
    engine.add_venue(stock.id.venue, OmsType.NETTING, AccountType.CASH, [Money(10**6, USD)], book_type=BookType.L3_MBO)
    engine.add_instrument(stock)
    engine.add_data(data)
    engine.add_strategy(strategy := Counting())
    began_s = time.process_time()
    engine.run()
    elapsed_s = time.process_time() - began_s
    if strategy.seen != len(data):
        raise RuntimeError(f"the strategy heard {strategy.seen} of {len(data)} events")
    book = engine.cache.order_book(stock.id)
    return {"python": len(rows) / elapsed_s, "best": [float(book.best_bid_price()), float(book.best_ask_price())]}


def hftbacktest(rows):
    import hftbacktest as hft
    import numba
    import numpy

    events = []
    for time_ns, event, ref, shares, price, buys, left in rows:
        flags = hft.EXCH_EVENT | hft.LOCAL_EVENT | (hft.BUY_EVENT if buys else hft.SELL_EVENT)
        if event == HIDDEN_FILL:
            events.append((flags | hft.TRADE_EVENT, time_ns, time_ns, price, shares, 0, 0, 0))
        elif left is not None:
            kind = hft.ADD_ORDER_EVENT if event == ADD else hft.MODIFY_ORDER_EVENT if left else hft.CANCEL_ORDER_EVENT
            events.append((flags | kind, time_ns, time_ns, price, left or shares, ref, 0, 0))
    data = numpy.array(events, hft.types.event_dtype)

    def each_event(backtest):
        while backtest.wait_next_feed(False, 10**12) == 2:
            pass

    figures, compiled = {}, numba.njit(each_event)
    for name, loop in (("numba", compiled), ("numba", compiled), ("python", each_event)):  # the first run compiles
        asset = hft.BacktestAsset().data([data]).linear_asset(1.0).constant_order_latency(0, 0).l3_fifo_queue_model()
        asset = asset.no_partial_fill_exchange().trading_value_fee_model(0, 0).tick_size(0.01).lot_size(1)
        backtest = hft.HashMapMarketDepthBacktest([asset])
        backtest.wait_next_feed(False, 10**12)
        began_s = time.process_time()
        loop(backtest)
        figures[name] = len(rows) / (time.process_time() - began_s)
        figures["best"] = [backtest.depth(0).best_bid, backtest.depth(0).best_ask]
        backtest.close()
    return figures


if __name__ == "__main__":
    peers = {"nautilus_trader": nautilus_trader, "hftbacktest": hftbacktest}
    print(json.dumps(peers[sys.argv[1]](list(read(sys.argv[2])))))

"""Splits, dividends and busts, through real processes."""

import asyncio
import csv
from decimal import Decimal

import pytest

from gapless.errors import Refusal
from gapless.sandbox import Sandbox
from gapless_protocol.marketdata.lookup import LookupClient
from tests.exchange import PASSWORD
from tests.journal.venue import gapless
from tests.wire import enter


def rows(*arguments):
    return list(csv.DictReader(gapless(*arguments).stdout.lstrip("\ufeff").splitlines()))


async def next_of(events, kind):
    async for event in events:
        if event.kind == kind:
            return event
    return None


async def test_clients_the_feed_and_the_back_office_agree():
    with Sandbox() as sandbox:

        async def admin(*words):
            done = await asyncio.to_thread(gapless, "admin", sandbox.directory, *words)
            return done.stdout + done.stderr

        sandbox.admin("PATCH", "/v1/instruments/AAPL", {"taker_fee": "0.1%", "sales_tax": "0.2%"})
        async with sandbox.client("ALICE") as alice, sandbox.client("BOB") as bob, sandbox.feed() as feed:
            async with asyncio.timeout(150):
                events, sold = bob.events(), alice.events()
                await feed.until(lambda: feed.books.get("AAPL"))
                for price in ("100", "150"):
                    await alice.sell("AAPL", 10, price)
                    await bob.buy("AAPL", 10, price)
                assert await admin("trade", "bust", 2) == "busted trade 2: 10 AAPL at 150.00, from ALICE to BOB\n"
                assert "busted before" in await admin("trade", "bust", 2)
                assert "there is no trade 3" in await admin("trade", "bust", 3)
                busted = await next_of(events, "busted")
                assert (busted.match, busted.quantity, busted.price, busted.fee) == (2, 10, 150, Decimal("-1.5"))
                assert (await next_of(sold, "busted")).tax == -3
                trading = feed.books.get("AAPL").trading
                await feed.until_reached(*sandbox.sync_feed())  # the first trade alone gave the same figures
                assert (trading.volume, trading.high_price) == (10, 1_000_000)
                lookups = LookupClient(feed.addresses.lookups)
                day = (await lookups.lookup("AAPL")).trades
                lookups.close()
                assert (day.volume, day.last_price, day.high_price) == (10, 1_000_000, 1_000_000)
                shown = sandbox.admin("GET", "/v1/instruments/AAPL")
                assert (shown["volume"], shown["last_price"]) == (10, "100.00")

                bid = await bob.buy("AAPL", 11, "99.99")
                for _ in range(2):
                    await alice.sell("AAPL", 2, "99.99")
                await admin("trade", "bust", 3)
                assert (await next_of(events, "busted")).order is bid
                assert (bid.quantity, bid.filled) == (9, 2)
                assert "AAPL" in await admin("asset", "split", "AAPL", 3, 2, "--id", "three for two")
                assert (await next_of(events, "restated")).order is bid
                assert (bid.price, bid.remaining) == (Decimal("66.66"), 10)
                assert (bid.filled, bid.average_price) == (3, Decimal("66.66"))
                paid = sandbox.admin("POST", "/v1/assets/AAPL/dividends", {"amount": "0.24755", "id": "Q1"})
                again = sandbox.admin("POST", "/v1/assets/AAPL/dividends", {"amount": "0.24755", "id": "Q1"})
                assert (again, paid["halted"]) == (paid | {"repeated": True}, ["AAPL"])
                await feed.until(lambda: feed.books.get("AAPL").bids.top() == [(664_100, 10, 1)])
                assert sandbox.admin("POST", "/v1/instruments/AAPL/resume", {})["last_price"] == "66.41"
                await alice.sell("AAPL", 10, "66.41")
                await next_of(events, "filled")
                assert bid.status == "filled"

        total = Decimal()
        for event in sandbox.admin("GET", "/v1/events?account=BOB")["events"]:
            in_dollars = event["amount"] if event.get("asset") == "USD" else event.get("cash")
            total += Decimal(event.get("quote_amount") or in_dollars or 0)
        assert total == Decimal(sandbox.admin("GET", "/v1/accounts/BOB/balances")["USD"]["total"])
        made = [change["action"] for change in sandbox.admin("GET", "/v1/changes")["changes"]]
        assert [action for action in made if action in ("bust", "split", "dividend")] == [
            "bust",
            "bust",
            "split",
            "dividend",
        ]
        fills = sandbox.admin("GET", "/v1/history/fills?account=BOB")["items"]
        assert [fill["busted"] for fill in fills] == [False, False, True, True, False]
        past = sandbox.admin("GET", "/v1/history/orders?account=BOB")["items"]
        assert [(order["status"], order["quantity"], order["filled"]) for order in past] == [
            ("filled", 13, 13),
            ("canceled", 10, 0),
            ("filled", 10, 10),
        ]
        moved = sandbox.admin("GET", "/v1/history/transfers?account=BOB")["items"]
        assert {"bust", "split", "dividend"} <= {transfer["type"] for transfer in moved}
        assert [row["quantity"] for row in rows("export", sandbox.directory, "trades")] == [
            "10",
            "10",
            "-10",
            "2",
            "2",
            "-2",
            "10",
        ]
        assert {"split", "dividend"} <= {row["type"] for row in rows("export", sandbox.directory, "transfers")}
        logged = gapless("order-log", sandbox.directory, "--since", "2020-01-01").stdout
        assert logged.count("fill busted") == 4
        audited = gapless("audit", sandbox.directory, "--rematch")
        assert audited.returncode == 0, audited.stderr


@pytest.mark.long
def test_staff_see_a_bust_in_coins_and_a_statement_gives_back_each_charge(make_exchange):
    exchange = make_exchange().up()
    exchange.api("POST", "/v1/assets", {"name": "ETH", "decimals": 18})
    terms = {"symbol": "ETH-USD", "base": "ETH", "quote": "USD", "lot": "0.001", "tick": "1"}
    exchange.api("POST", "/v1/instruments", terms | {"maker_fee": "-0.01%", "taker_fee": "0.1%", "sales_tax": "0.2%"})
    exchange.add_account("ann", ETH=30), exchange.add_account("ben", USD=50_000)
    for words in ("ann sell ETH-USD 30 2000", "ben buy ETH-USD 25026 market --for-amount"):
        assert exchange.cli("order", *words.split(), "--password-stdin", stdin=PASSWORD).returncode == 0
    assert exchange.cli("admin", "trade", "bust", 1).stdout.startswith("busted trade 1: 12.5 ETH-USD at 2000")
    sale = exchange.cli("admin", "history", "fills", "--account", "ann").stdout.splitlines()[1]
    assert sale.split()[-5:] == ["12.5", "2000.00", "-2.50", "50.00", "yes"]
    assert exchange.api("GET", "/v1/history/transfers?limit=1")["items"][0]["trade"] == 1

    dates = "--since", "2020-01-01"
    for name, expected in [
        ("ann", [("bust", "12.50"), ("bust", "-25000.00"), ("rebate", "-2.50"), ("tax", "50.00")]),
        ("ben", [("bust", "-12.50"), ("bust", "25000.00"), ("fee", "25.00")]),
    ]:
        lines = [(row["type"], row["amount"]) for row in rows("statement", exchange.path, name, *dates) if row["trade"]]
        assert lines[len(expected) :] == expected
    logged = rows("order-log", exchange.path, *dates)
    assert [row["amount"] for row in logged if row["event"] == "accepted"] == ["", "25026.00"]
    assert [(row["open"], row["liquidity"]) for row in logged if row["event"] == "fill busted"] == [("", "")] * 2


@pytest.mark.long
def test_shorts_and_credit_cannot_be_multiplied_past_what_an_amount_holds(make_exchange):
    exchange = make_exchange().up()
    exchange.api("POST", "/v1/assets", {"name": "DUST", "decimals": 0})
    exchange.api("POST", "/v1/accounts", {"name": "maker", "password": PASSWORD, "credit": f"DUST={10**30}"})
    first = {"new": 1_000_000, "old": 1, "id": "first"}
    assert [exchange.api("POST", "/v1/assets/DUST/splits", first)["repeated"] for _ in range(2)] == [False, True]
    for path, body in [("splits", {"new": 100, "old": 1}), ("dividends", {"amount": "1", "currency": "USD"})]:
        with pytest.raises(Refusal, match="more than the venue can hold"):
            exchange.api("POST", f"/v1/assets/DUST/{path}", body)


@pytest.mark.long
def test_with_partitions_a_bust_sees_what_was_spent_on_another(make_exchange):
    exchange = make_exchange(partitions=2).up()
    exchange.api("PATCH", "/v1/instruments/MSFT", {"taker_fee": "1%"})
    exchange.add_account("ann", MSFT=10), exchange.add_account("ben", USD=1010)
    seller, buyer, elsewhere = (
        exchange.login("ann", partition=1),
        exchange.login("ben", partition=1),
        exchange.login("ann"),
    )
    for client, order in [
        (seller, enter(1, "S", 10, "100", "MSFT")),
        (buyer, enter(1, "B", 10, "100", "MSFT")),
        (elsewhere, enter(1, "B", 1, "1")),
    ]:
        client.send(order)
        assert client.drain()[0].kind == "A"
    for body, cause in [({}, "give partition"), ({"partition": 1}, "has 999.00 available")]:
        with pytest.raises(Refusal, match=cause):
            exchange.api("POST", "/v1/trades/1/bust", body)
    exchange.api("POST", "/v1/orders/cancel", {"account": "ann"})
    buyer.close()
    assert not exchange.api("POST", "/v1/trades/1/bust", {"partition": 1})["repeated"]
    assert (seller.drain()[-1].kind, exchange.balances("ben")["USD"]["total"]) == ("B", "1010.00")
    with pytest.raises(Refusal, match="several partitions"):
        exchange.api("POST", "/v1/assets/MSFT/splits", {"new": 1, "old": 2})
    assert exchange.cli("audit").returncode == 0

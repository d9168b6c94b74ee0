import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from gapless_protocol import codes
from gapless_protocol.appendage import elements
from gapless_protocol.client import BacklogError, ClientError, RejectedError, connection


async def test_a_trade_shows_in_orders_events_and_balances(alice, bob, symbol):
    events = alice.events()
    offer = await alice.sell(symbol, 100, "99.50", client_id="mine")
    bid = await bob.buy(symbol, 30, Decimal("100"), time_in_force="ioc")
    assert (bid.status, bid.filled, bid.average_price) == ("filled", 30, Decimal("99.50"))
    accepted, fill = await anext(events), await anext(events)
    assert (accepted.kind, accepted.order, accepted.quantity) == ("accepted", offer, 100)
    assert (fill.kind, fill.quantity, fill.price, fill.liquidity) == ("filled", 30, Decimal("99.50"), "A")
    assert (offer.status, offer.remaining, offer.client_id, alice.open_orders) == ("open", 70, "mine", [offer])
    balances = await alice.balances()
    assert balances[symbol] == (9970, 70, 9900)
    assert balances["USD"].total == 1_000_000 + 2985


async def test_quantities_are_in_the_base_asset(alice, bob):
    assert alice.instruments["BTCUSD"].lot == Decimal("0.0001")
    await alice.sell("BTCUSD", "0.5", 60_000)
    bought = await bob.buy("BTCUSD", Decimal("0.1234"), None)
    assert (bought.filled, bought.price) == (Decimal("0.1234"), None)
    assert (await bob.balances())["BTC"].total == Decimal("2.1234")
    with pytest.raises(ValueError, match=r"multiples of 0\.0001"):
        await bob.buy("BTCUSD", "0.00015", 60_000)


async def test_every_order_type_does_what_it_says(alice, bob, symbol):
    hidden = await alice.sell(symbol, 10, "10", hidden=True)
    iceberg = await alice.sell(symbol, 30, "10", show=20)
    assert (await bob.buy(symbol, 41, "10", time_in_force="fok")).filled == 0
    assert (await bob.buy(symbol, 50, "10", time_in_force="ioc", min_quantity=45)).filled == 0
    assert (await bob.until_done(await bob.buy(symbol, 1, "10", post_only=True))).reason == "post_only"
    own = await alice.buy(symbol, 1, "10", self_trade="cancel-newest")
    assert (await alice.until_done(own)).reason == "self_trade"
    stop = await bob.buy(symbol, 5, None, stop="10")
    assert stop.status == "open"
    assert (await bob.buy(symbol, 25, "10", time_in_force="fok")).filled == 25
    assert (await bob.until_done(stop)).filled == 5
    await alice.sync()
    assert (iceberg.status, hidden.filled) == ("filled", 0)
    assert (await bob.until_done(await bob.buy(symbol, 1, "1", expire_after_s=1))).reason == "expired"


async def test_a_size_means_the_same_after_a_prevented_self_trade(alice, symbol):
    bid = await alice.buy(symbol, 100, "10")
    await alice.sell(symbol, 30, "10", self_trade="decrement")
    await alice.sync()
    await alice.replace(bid, price="9")
    assert bid.remaining == 70
    await alice.cancel(bid, keep=50)
    assert bid.remaining == 50


async def test_an_auction_order_waits_for_its_cross(sandbox, alice, bob, symbol):
    sandbox.admin("POST", f"/v1/instruments/{symbol}/phase", {"phase": "opening"})
    offer = await alice.sell(symbol, 10, "10", auction="opening")
    await bob.buy(symbol, 10, "10")
    assert offer.status == "open"
    sandbox.admin("POST", f"/v1/instruments/{symbol}/phase", {"phase": "trading"})
    assert (await alice.until_done(offer)).status == "filled"


async def test_an_order_keeps_its_object_through_replaces_and_cancels(alice, bob, symbol):
    order = await alice.buy(symbol, 100, "10")
    await bob.sell(symbol, 40, "10")
    await alice.replace(order, price="9")
    assert (order.price, order.quantity, order.remaining) == (9, 100, 60)
    with pytest.raises(RejectedError, match="insufficient_funds"):
        await alice.replace(order, quantity=900_000)
    await alice.cancel(order, keep=200)  # changes nothing, so the exchange is silent
    await alice.cancel(order, keep=50)
    assert (order.price, order.remaining, (await alice.balances())["USD"].held) == (9, 10, 90)
    await alice.cancel(order)
    assert (order.status, order.reason, order.filled, alice.open_orders) == ("canceled", "user", 40, [])
    with pytest.raises(RejectedError, match="too_late"):
        await alice.replace(order, price="8")


@pytest.mark.parametrize("filled", [0, 10])
async def test_a_triggered_stop_stays_in_the_book_when_it_is_replaced(alice, bob, symbol, filled):
    order = await alice.buy(symbol, 100, "100", stop="101")
    for price in ("101", "100.50"):  # up to the stop, and back below it
        await bob.sell(symbol, 1, price)
        await bob.buy(symbol, 1, price, self_trade="allow")
    if filled:
        await bob.sell(symbol, filled, "100")
    await alice.replace(order, quantity=120)
    assert (await bob.sell(symbol, 200, "100", time_in_force="ioc")).filled == 120 - filled


def set_tick_unheard(sandbox, symbol, tick):
    """The gateway has it on return. The test's clients have not, since their loop did not run."""
    sandbox.admin("PATCH", f"/v1/instruments/{symbol}", {"tick": tick})
    with sandbox.blocking_client("BOB") as other:
        other.sync()


async def test_a_replace_off_a_coarser_tick_leaves_the_order(sandbox, alice, symbol):
    order, events = await alice.buy(symbol, 1, "99"), alice.events()
    set_tick_unheard(sandbox, symbol, "0.05")
    alice.submit_replace(order, price="99.02")
    assert (await anext(events)).reason == "invalid_price"
    with pytest.raises(ValueError, match=r"tick, 0\.05"):
        await alice.replace(order, price="99.02")
    assert (order.status, order.price) == ("open", 99)


async def test_the_directory_follows_the_operator(sandbox, alice, symbol):
    sandbox.admin("PATCH", f"/v1/instruments/{symbol}", {"tick": "0.05"})
    sandbox.admin("POST", "/v1/instruments", {"symbol": "LATER", "base": symbol, "quote": "USD", "lot": "10"})
    await alice.sync()
    assert (alice.instruments[symbol].tick, alice.instruments["LATER"].lot) == (Decimal("0.05"), 10)


async def test_a_finer_tick_is_usable_at_once(sandbox, alice, symbol):
    order = await alice.buy(symbol, 1, "99")
    set_tick_unheard(sandbox, symbol, "0.005")
    await alice.replace(order, price="99.005")
    set_tick_unheard(sandbox, symbol, "0.001")
    alice.submit_replace(order, price="99.001")
    await alice.sync()
    assert (order.status, order.price) == ("open", Decimal("99.001"))


async def test_a_replace_keeps_the_expiry_and_a_fill_or_kill(alice, symbol):
    timed = await alice.buy(symbol, 1, "1", expire_after_s=600)
    timed.opened_ns = (timed.opened_ns - 500 * 10**9) % (86_400 * 10**9)
    for price in ("2", "3"):
        await alice.replace(timed, price=price)
        assert 1 < int.from_bytes(elements(timed.handling.appendage)[codes.TAG_EXPIRE_TIME]) <= 100
    stop = await alice.buy(symbol, 10, "5", stop="4", time_in_force="fok")
    for lots in (20, 5):
        await alice.replace(stop, quantity=lots)
        assert int.from_bytes(elements(stop.handling.appendage)[codes.TAG_MIN_QUANTITY]) == stop.remaining == lots


async def test_another_library_s_integers_are_taken_and_events_have_dates(alice, symbol):
    class Int64(int):
        pass

    class Scalar:  # as NumPy's, which are no ints
        def __index__(self):
            return 5

    events = alice.events()
    order = await alice.buy(symbol, Scalar(), Scalar(), show=Scalar(), group=Scalar(), expire_after_s=Int64(600))
    assert (order.quantity, order.price) == (5, 5)
    assert abs((await anext(events)).time - datetime.now(UTC)) < timedelta(minutes=5)


async def test_changes_behind_a_rejected_replace_still_reach_the_order(alice, symbol):
    moved, gone = alice.submit(symbol, "buy", 10, "10"), alice.submit(symbol, "buy", 10, "10")
    for order in (moved, gone):
        alice.submit_replace(order, quantity=900_000)
    alice.submit_replace(moved, 20, "11")
    alice.submit_cancel(gone)
    assert (await alice.balances())["USD"].held == 220
    assert (moved.remaining, gone.status, alice.pending) == (20, "canceled", 0)


async def test_a_replace_that_loses_the_race_with_a_fill_is_too_late(sandbox, alice, bob, symbol):
    order = await alice.buy(symbol, 10, "10")
    sandbox.delay_replies(60_000, alice.username)
    await bob.sell(symbol, 10, "10")
    replacing = asyncio.create_task(alice.replace(order, price="9"))
    await bob.sync()
    sandbox.delay_replies(0, alice.username)
    with pytest.raises(RejectedError, match="too_late"):
        await replacing
    assert order.status == "filled"


async def test_cancel_all_and_the_entry_switch(alice, symbol):
    bid, grouped = await alice.buy(symbol, 1, "1"), await alice.buy(symbol, 1, "1", group=7)
    offer = await alice.sell(symbol, 1, "5")
    await alice.cancel_all(group=7)
    assert (grouped.done, alice.open_orders) == (True, [bid, offer])
    await alice.cancel_all(symbol, "sell")
    assert alice.open_orders == [bid]
    await alice.set_entry(False)
    with pytest.raises(RejectedError, match="entry_disabled"):
        await alice.buy(symbol, 1, "1")
    await alice.set_entry(True)
    assert (await alice.buy(symbol, 1, "1")).status == "open"


async def test_bad_arguments_are_refused_before_anything_is_sent(alice, bob, symbol):
    order = await alice.buy(symbol, 1, Decimal("1.5"))
    for arguments, options, cause in [
        ((symbol, "buy", 1, 1.5), {}, "float"),
        ((symbol, "buy", True, "1"), {}, "bool"),
        ((symbol, "buy", 1, "1.00001"), {}, "more than 4 decimals"),
        ((symbol, "buy", 1, "214748.3647"), {}, "the price is"),
        ((symbol, "buy", 1, Decimal("NaN")), {}, "not a decimal"),
        ((symbol, "buy", 10**20, "1"), {}, "up to 999999"),
        ((symbol, "hold", 1, "1"), {}, "buy, sell"),
        (("NOPE", "buy", 1, "1"), {}, "not listed"),
        ((symbol, "buy", 1, "1", "x" * 65), {}, "64 ASCII"),
        ((symbol, "buy", 1, "1"), {"time_in_force": "ever"}, "day, ioc"),
        ((symbol, "buy", 1, "1"), {"postonly": True}, "postonly"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            alice.submit(*arguments, **options)
    with pytest.raises(ValueError, match="tick"):
        await alice.replace(order, price="1.001")
    with pytest.raises(ValueError, match="another client"):
        bob.submit_cancel(order)
    assert (alice.pending, bob.pending) == (0, 0)


async def test_a_full_window_refuses_or_waits_but_lets_cancels_through(sandbox, account, symbol):
    async with sandbox.client(account(), max_pending=4) as client:
        orders = [client.submit(symbol, "buy", 1, "1") for _ in range(4)]
        with pytest.raises(BacklogError):
            client.submit(symbol, "buy", 1, "1")
        client.submit_cancel(orders[0])
        await asyncio.gather(*(client.buy(symbol, 1, "1") for _ in range(50)))
        assert len(client.open_orders) == 53


async def test_an_unread_iterator_overflows_loudly(alice, symbol, monkeypatch):
    monkeypatch.setattr(connection, "MAX_UNREAD_EVENTS", 1)
    events = alice.events()
    for _ in range(2):
        await alice.buy(symbol, 1, "1")
    assert (await anext(events)).kind == "accepted"
    with pytest.raises(BacklogError):
        await anext(events)


async def test_an_error_in_the_callback_ends_the_client(sandbox, account, symbol):
    async with sandbox.client(account(), on_event=lambda event: 1 / 0) as client:
        client.submit(symbol, "buy", 1, "1")
        with pytest.raises(ZeroDivisionError):
            await client.until(lambda: False)


async def test_closing_reads_the_last_answers(sandbox, account, symbol):
    async with sandbox.client(account()) as client:
        events = client.events()
        order = client.submit(symbol, "buy", 1, "1")
    assert (order.status, [event.kind async for event in events]) == ("open", ["accepted"])
    with pytest.raises(ClientError, match="closed"):
        await client.balances()

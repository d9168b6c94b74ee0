"""Orders and their answers, through the gateway's and the engine's cores."""

import random

import pytest
from msgspec import structs

from gapless.domain import changes, order_walk, snapshot
from gapless.domain.ledger import CLOCK_LEAD_MEMO, Ledger
from gapless.domain.young_orders import YoungOrders
from gapless.journal import trades
from tests.fix.rig import AAPL, SYMBOLS, USD, Rig
from tests.fix.store import Store
from tests.fix.wire import timestamp, values

BTC = SYMBOLS[1]
BUY, SELL = 1, 2
PROGRESS = "11 41 150 39 38 151 14 6 32 31"


def told(messages, tags=PROGRESS):
    return [values(message, tags) for message in messages]


def test_fills_add_up_over_a_replace_and_a_cancel(trader):
    maker, taker = trader(), trader()
    (new,) = maker.order("a", SELL, 10, "100.5")
    assert values(new, "35 55 54 40 44 59") == "35=8 55=AAPL 54=2 40=2 44=100.5 59=0"
    taker.order("t1", BUY, 1, "101")
    heard = maker.received() + maker.replace("b", "a", SELL, 6, "100.01")
    taker.order("t2", BUY, 2, "101")
    heard += maker.received() + maker.cancel("c", "b")
    assert told([new, *heard]) == [
        "11=a 150=0 39=0 38=10 151=10 14=0 6=0",
        "11=a 150=F 39=1 38=10 151=9 14=1 6=100.5 32=1 31=100.5",
        "11=b 41=a 150=5 39=1 38=6 151=5 14=1 6=100.5",
        "11=b 150=F 39=1 38=6 151=3 14=3 6=100.173333333333 32=2 31=100.01",
        "11=c 41=b 150=4 39=4 38=6 151=0 14=3 6=100.173333333333",
    ]
    assert {message[37] for message in heard} == {new[37]}
    assert len({message[17] for message in [new, *heard]}) == 5
    assert [int(message[34]) for message in [new, *heard]] == [2, 3, 4, 5, 6]


def bust(rig, fill):
    engine = rig.engines[0]
    engine.change(trades.read(b"".join(engine.history), 0, 1, int(fill[527]), 0))
    rig.settle()


def split(rig, new, old):
    engine = rig.engines[0]
    engine.change(changes.CorporateAction(f"{new}:{old}", AAPL, new, old, USD, 1))
    while command := engine.slicer.adjust():
        engine.run_own(command)
    engine.change(changes.PhaseSet(1, "trading"))
    rig.settle()


def test_an_orders_sums_leave_out_a_busted_fill_and_follow_a_split():
    rig = Rig(1)
    maker, taker = rig.client(), rig.client()
    maker.log_on(), taker.log_on()
    maker.order("a", SELL, 10, "110")
    taker.order("t", BUY, 4, "110")
    first, _ = maker.received() + maker.replace("b", "a", SELL, 10, "100")
    taker.order("u", BUY, 3, "100")
    maker.received()
    bust(rig, first)
    split(rig, 2, 1)
    heard = maker.received()
    assert heard[0][19] == first[17]
    assert told(taker.received(), "11 150 39 38 151 14") == ["11=t 150=H 39=4 38=4 151=0 14=0"]
    assert told(taker.cancel("late", "t"), "35 39 102") == ["35=9 39=4 102=0"]
    heard += maker.replace("c", "b", SELL, 15, "53")
    taker.order("v", BUY, 3, "53")
    split(rig, 1, 2)
    assert told(heard + maker.received(), "11 150 39 38 151 14 6 378") == [
        "11=b 150=H 39=1 38=6 151=3 14=3 6=100",
        "11=b 150=D 39=1 38=12 151=6 14=6 6=50 378=0",
        "11=c 150=5 39=1 38=15 151=9 14=6 6=50",
        "11=c 150=F 39=1 38=15 151=6 14=9 6=51",
        "11=c 150=D 39=1 38=7 151=3 14=4 6=102 378=0",
    ]


def test_a_bust_waits_for_the_sums_of_an_order_that_has_just_ended():
    rig = Rig(1)
    engine, client = rig.engines[0], rig.client()
    client.log_on()
    client.order("a", SELL, 2, 1)
    fill = client.order("b", BUY, 1, 1)[1]
    found = trades.read(b"".join(engine.history), 0, 1, int(fill[527]), 0)
    client.cancel("c", "a")
    with pytest.raises(AssertionError, match="has just ended"):
        engine.change(structs.replace(found, orders=(changes.BustedOrder(int(fill[37])),)))


def test_a_request_that_comes_too_late_is_told_how_the_order_ended(rig, trader):
    client, other = trader(), trader()
    ids = {name: client.order(name, BUY, 1, price, symbol=BTC)[0][37] for name, price in (("full", 9), ("gone", 1))}
    ids["timed"] = client.order("timed", BUY, 1, 1, f"59=6|126={timestamp(client.now_s() + 1)}", BTC)[0][37]
    other.order("t", SELL, 1, 9, symbol=BTC)
    client.cancel("x", "gone", symbol=BTC)
    rig.wait(2)
    rig.restart_gateway()
    client.log_on("141=Y")
    for name, status in (("full", 2), ("gone", 4), ("timed", "C")):
        answers = client.cancel("c", name, symbol=BTC) + client.replace("r", name, BUY, 2, 1, symbol=BTC)
        assert (
            told(answers, "35 37 41 39 102 58") == [f"35=9 37={ids[name]} 41={name} 39={status} 102=0 58=too_late"] * 2
        )


def test_a_follower_that_builds_no_young_order_remembers_the_same_ids():
    rig, rng = Rig(1), random.Random(1)
    stores = [Store(rig.client()) for _ in range(2)]
    for store in stores:
        store.initiator.log_on()
    for _ in range(300):
        rng.choice(stores).trade(rng, SYMBOLS)
    young, blocks = YoungOrders(Ledger()), b"".join(rig.engines[0].history)
    young.deliver(blocks, 0, len(blocks), 1)
    assert snapshot.dump(young.build_all()) == snapshot.dump(rig.engines[0].ledger)


def test_quantities_and_prices_are_decimals_of_the_assets(trader):
    maker, taker = trader(), trader()
    maker.order("a", SELL, "12.0015", "64000.50", symbol=BTC)
    _, fill = taker.order("b", BUY, "0.00050000", "64001", symbol=BTC)
    assert values(fill, "55 39 32 31 14 6") == f"55={BTC} 39=2 32=0.0005 31=64000.5 14=0.0005 6=64000.5"
    assert told(maker.received(), "151") == ["151=12.001"]
    for quantity, price, text in (
        ("0.0004", 1, "quantity"),
        ("1e", 1, ""),
        (10**40, 1, "quantity"),
        (1, "1.25", "price"),
    ):
        (answer,) = taker.order(f"{quantity}"[:9], BUY, quantity, price, symbol=BTC)
        assert values(answer, "35 150 58") == f"35=8 150=8 58=invalid_{text}" if text else answer[35] == "3"


def test_a_fill_gives_its_fee_and_its_liquidity():
    rig = Rig(maker_rate=-100, taker_rate=3_000)
    maker, taker = rig.client(), rig.client()
    for client in (maker, taker):
        client.log_on()
    maker.order("a", SELL, 3, 10)
    fills = [taker.order("b", BUY, 3, 10)[1], *maker.received()]
    assert told(fills, "12 13 479 851 527") == [
        "12=0.09 13=3 479=USD 851=2 527=1",
        "12=-0.003 13=3 479=USD 851=1 527=1",
    ]


@pytest.mark.parametrize(
    ("quantity", "price", "fields", "expected"),
    [
        (3, None, "", ["150=0 40=1 59=0", "150=F 40=1 32=3"]),
        (8, 10, "59=3", ["150=0 40=2 59=3", "150=F 40=2 32=5", "150=4 40=2 58=immediate"]),
        (8, 10, "59=4", ["150=0 40=2 59=4", "150=4 40=2 58=immediate"]),
        (8, 10, "59=3|18=G", ["150=0 40=2 59=4", "150=4 40=2 58=immediate"]),
        (8, 10, "59=3|110=6", ["150=0 40=2 59=3 110=6", "150=4 40=2 58=immediate"]),
        (1, 10, "18=6", ["150=0 40=2 59=0 18=6", "150=4 40=2 58=post_only"]),
        (1, 9, "59=1", ["150=0 40=2 59=1"]),
        (9, 9, "111=2", ["150=0 40=2 59=0 111=2"]),
        (9, 9, "111=0", ["150=0 40=2 59=0 111=0"]),
        (1, None, "40=3|99=11", ["150=0 40=3 59=0 99=11"]),
        (1, 12, "40=4|99=11", ["150=0 40=4 59=0 99=11"]),
        (1, 9, "40=4", ["150=8 58=invalid_stop_price"]),
        (1, 9, "99=8", ["150=8 58=invalid_stop_price"]),
        (1, None, "40=2", ["150=8 58=invalid_price"]),
        (1, 9, "40=P", ["150=8 58=unsupported_option"]),
        (1, 9, "18=M", ["150=8 58=unsupported_option"]),
        (1, 9, "388=0", ["150=8 58=unsupported_option"]),
        (1, 9, "59=5", ["150=8 58=invalid_time_in_force"]),
        (1, 9, "59=6", ["150=8 58=invalid_expire_time"]),
        (1, 9, "59=6|126=20010101-00:00:00", ["150=8 58=invalid_expire_time"]),
        (1, 9, "59=6|126=99990101-00:00:00", ["150=8 58=invalid_expire_time"]),
        (1, 9, "59=7", ["150=8 58=invalid_cross"]),
        (9, 9, "111=0.5", ["150=8 58=invalid_max_floor"]),
        (9, 9, "59=3|110=0.5", ["150=8 58=invalid_min_quantity"]),
        (999_999, 190_000, "", ["150=8 58=insufficient_funds"]),
    ],
)
def test_order_types(quantity, price, fields, expected):
    rig = Rig()
    maker, taker = rig.client(), rig.client()
    for client in (maker, taker):
        client.log_on()
    maker.order("a", SELL, 5, 10)
    assert told(taker.order("b", BUY, quantity, price, fields), "150 40 59 18 99 110 111 32 58") == expected


def test_an_order_for_an_amount(trader):
    maker, taker = trader(), trader()
    maker.order("a", SELL, 9, 10, symbol=BTC)

    def buy(name, fields):
        return taker.ask("D", f"11={name}|55={BTC}|54=1|60=<TIME>|{fields}")

    new, fill, last = buy("b", "40=1|152=25.004")
    assert told([new, fill], "150 152 32") == ["150=0 152=25.004", "150=F 32=2.5"]
    assert values(last, "150 39 38 151 14 58") == "150=D 39=2 38=2.5 151=0 14=2.5 58=amount_reached"
    assert told(buy("c", "40=1|152=25|38=1"), "150 39 14") == ["150=0 39=0 14=0", "150=F 39=2 14=1"]
    assert told(buy("d", "40=1|152=100")[1:], "150 39 14") == ["150=F 39=1 14=5.5", "150=4 39=4 14=5.5"]
    assert told(buy("e", "40=2|44=10|152=25"), "58") == ["58=amount_conflict"]
    for amount in (0, -1, "0.0000001", 10**60):
        assert told(buy("e", f"40=1|152={amount}"), "58") == ["58=invalid_amount"]


def test_rejections_on_two_partitions_have_different_exec_ids():
    client = Rig(2).client()
    client.log_on()
    assert len({client.order("a", BUY, 0, 1, symbol=symbol)[0][17] for symbol in SYMBOLS for _ in range(10)}) == 20


def test_the_security_list_has_each_row_of_a_tick_table():
    rig = Rig()
    rig.change(changes.InstrumentSet(1, "AAPL", 2, 1, 100, 1, tick_table=((1_000_000, 500), (5_000_000, 10_000))))
    client = rig.client()
    client.log_on()
    (listed,) = client.ask("x", "320=r|559=0|55=AAPL")
    ticks = [value for tag, value in listed.pairs if tag in (870, 872)]
    assert ticks == ["3", "tick=0.01", "tick=0.05 from 100", "tick=1 from 500"]


def test_expiries_restatements_and_auctions(rig, trader):
    maker, taker = trader(), trader()
    maker.order("timed", BUY, 1, 5, f"59=6|126={timestamp(maker.now_s() + 2)}")
    maker.order("iceberg", SELL, 9, 10, "111=2|59=1")
    taker.order("t", BUY, 2, 10)
    rig.wait(3)
    assert told(maker.received()[1:], "11 150 39 378 151") == [
        "11=iceberg 150=D 39=1 378=8 151=7",
        "11=timed 150=C 39=C 151=0",
    ]
    rig.engines[0].change(changes.PhaseSet(1, "closing"))
    assert told(taker.order("close", BUY, 1, 10, "59=7"), "150 59") == ["150=0 59=7"]
    rig.engines[0].change(changes.PhaseSet(1, "closed"))
    rig.settle()
    assert told(taker.received(), "150 39 851") == ["150=F 39=2"]


@pytest.mark.parametrize("restarts", [False, True])
def test_expire_time_is_on_a_sandboxs_moved_clock(restarts):
    rig, lead_s = Rig(), 3 * 86_400
    client = rig.client()
    rig.change(changes.MemoSet(CLOCK_LEAD_MEMO, str(lead_s * 10**9)))
    if restarts:
        rig.restart_gateway()
    client.log_on()
    past, due = (timestamp(client.now_s() + seconds) for seconds in (2, lead_s + 2))
    heard = client.order("past", BUY, 1, 1, f"59=6|126={past}") + client.order("due", BUY, 1, 1, f"59=6|126={due}")
    rig.wait(3)
    assert told(heard + client.received(), "11 150") == ["11=past 150=8", "11=due 150=0", "11=due 150=C"]


def test_a_rejection_gives_back_what_was_asked(trader):
    client = trader()
    tags = "35 11 55 54 37 39 103"
    assert told(client.order("a", BUY, 1, 1, symbol="NOPE"), tags) == ["35=8 11=a 55=NOPE 54=1 37=NONE 39=8 103=1"]
    assert told(client.order("b", "B", 1, 1), "54 58") == ["54=B 58=invalid_side"]
    assert told(client.order("c" * 65, BUY, 1, 1), "11 58") == [f"11={'c' * 65} 58=invalid_client_id"]
    client.order("d", BUY, 1, 1)
    assert told(client.order("d", BUY, 1, 1, symbol=BTC), "150 103") == ["150=8 103=6"]
    assert client.order("d", BUY, 1, 1)[0][103] == "6"
    assert client.ask("D", "97=Y|11=d|55=AAPL|54=1|38=1|40=2|44=1|60=<TIME>") == []


def test_only_its_latest_client_id_cancels_a_replaced_order(trader):
    client = trader()
    (new,) = client.order("a", BUY, 5, 10)
    client.replace("b", "a", BUY, 4, 10)
    by_both = client.ask("F", f"11=d|41=a|37={new[37]}|55=AAPL|54=1|60=<TIME>")
    assert told(client.cancel("c", "a") + by_both, "35 41 39 102") == ["35=9 41=a 39=8 102=1"] * 2
    assert told(client.ask("H", "11=a|55=AAPL|54=1"), "37 11 39 151") == [f"37={new[37]} 11=b 39=0 151=4"]
    assert told(client.cancel("e", "b"), "37 150") == [f"37={new[37]} 150=4"]


def test_a_refused_cancel_or_replace_leaves_the_order(trader):
    client = trader()
    (new,) = client.order("a", BUY, 5, 10, symbol=BTC)
    tags = "35 11 41 39 434 102 58"
    assert told(client.cancel("b", "nope"), tags) == ["35=9 11=b 41=nope 39=8 434=1 102=1 58=unknown_order"]
    assert told(client.replace("c", "nope", BUY, 1, 1), tags) == ["35=9 11=c 41=nope 39=8 434=2 102=1 58=unknown_order"]
    for side, price, symbol, text in ((BUY, "0.001", BTC, "price"), (SELL, 1, BTC, "side"), (BUY, 1, "AAPL", "symbol")):
        refusals = client.replace("d", "a", side, 1, price, symbol=symbol)
        assert told(refusals, "37 " + tags) == [f"37={new[37]} 35=9 11=d 41=a 39=0 434=2 102=99 58=invalid_{text}"]
    for quantity, price, text in (
        (0, 10, "invalid_quantity"),
        (5, "10.2", "invalid_price"),
        (10**5, 10**6, "insufficient_funds"),
    ):
        assert told(client.replace("d", "a", BUY, quantity, price, symbol=BTC), "35 39 58") == [f"35=9 39=0 58={text}"]
    assert told(client.cancel("e", "a", symbol=BTC)) == ["11=e 41=a 150=4 39=4 38=5 151=0 14=0 6=0"]


def test_a_cancel_and_a_replace_may_follow_their_order_at_once(trader):
    client = trader()
    terms = f"55={BTC}|54=1|38=1|60=<TIME>"
    requests = ("D", "11=a|40=2|44=1"), ("G", "11=b|41=a|40=2|44=2"), ("F", "11=c|41=b")
    client.write(b"".join(client.encode(kind, f"{fields}|{terms}") for kind, fields in requests) + client.encode("5"))
    assert told(client.received(), "35 150") == ["35=8 150=0", "35=8 150=5", "35=8 150=4", "35=5"]
    assert client.wire is None


def test_an_order_id_cancels_the_order_of_another_key(trader):
    first = trader()
    second = trader(first.account)
    (new,) = first.order("a", BUY, 5, 10, symbol=BTC)
    assert told(second.cancel("b", "x", f"37={new[37]}"), "11 41 150") == ["11=b 41=a 150=4"]
    assert told(first.received(), "11 150") == ["11=a 150=4"]
    assert told(trader().cancel("b", "x", f"37={new[37]}"), "35") == ["35=9"]


def test_mass_cancel(trader):
    client = trader()
    for name, side, symbol in (("a", BUY, "AAPL"), ("b", SELL, "AAPL"), ("c", BUY, BTC), ("d", SELL, BTC)):
        client.order(name, side, 1, side, symbol=symbol)
    tags = "35 11 531 532"
    for fields, reason in (("530=1|55=NOPE", 1), ("530=3", 0), ("530=7|55=AAPL", 0), ("530=7|54=8", 99)):
        assert told(client.ask("q", f"11=m|60=<TIME>|{fields}"), tags) == [f"35=r 11=m 531=0 532={reason}"]
    assert told(client.ask("q", f"11=m|60=<TIME>|530=1|55={BTC}|54=2"), tags) == ["35=r 11=m 531=1", "35=8 11=d"]
    heard = client.ask("q", "11=n|60=<TIME>|530=7")
    assert told(heard, tags) == ["35=r 11=n 531=7", "35=8 11=a", "35=8 11=b", "35=8 11=c"]


def test_status_of_open_and_ended_orders(trader):
    client, other = trader(), trader()
    client.order("filled", SELL, 1, 10, symbol=BTC)
    client.order("open", SELL, 3, 11, symbol=BTC)
    other.order("t", BUY, 2, 11, symbol=BTC)
    client.order("first", BUY, 1, 1)
    client.replace("second", "first", BUY, 2, 1)
    client.cancel("gone", "second")
    for _ in range(300):
        client.ask("1", "112=x")
    asked = {name: client.ask("H", f"11={name}|55=AAPL|54=1|790=r") for name in ("filled", "open", "first", "none")}
    assert {name: told(answers, "150 790 39 151 14 6") for name, answers in asked.items()} == {
        "filled": ["150=I 790=r 39=2 151=0 14=1 6=10"],
        "open": ["150=I 790=r 39=1 151=2 14=1 6=11"],
        "first": ["150=I 790=r 39=4 151=0 14=0 6=0"],
        "none": ["150=I 790=r 39=8 151=0 14=0 6=0"],
    }


def test_mass_status(trader, monkeypatch):
    monkeypatch.setattr(order_walk, "STEP_SLOTS", 64)  # compiled code keeps its own
    client = trader()
    tags = "584 11 39 911 912"
    assert told(client.ask("AF", "584=s|585=7"), tags) == ["584=s 39=8 911=0 912=Y"]
    for number in range(600):
        client.order(number, BUY, 1, 1, symbol=SYMBOLS[number % 2])
    trader(client.account).order("of another key", BUY, 1, 1)
    answers = client.ask("AF", "584=s|585=7")
    assert sorted(int(answer[11]) for answer in answers) == list(range(600))
    assert told(answers[-2:], "911 912") == ["911=600", "911=600 912=Y"]
    assert len(client.ask("AF", f"584=s|585=1|55={BTC}")) == 300
    assert told(client.ask("AF", "584=s|585=2"), "35 380") == ["35=j 380=0"]


def test_a_drop_copy_hears_every_key_and_cannot_trade(trader):
    client = trader()
    copy, stranger = trader(client.account, read_only=True), trader()
    own = client.order("a", SELL, 2, 10, symbol=BTC) + client.order("b", BUY, 0, 1)
    stranger.order("t", BUY, 1, 10, symbol=BTC)
    own += client.received() + client.cancel("c", "nope")
    copies = copy.received()
    assert told(copies, PROGRESS + " 17 37") == told(own[:-1], PROGRESS + " 17 37")
    assert set(told(copies, "797 1")) == {f"797=Y 1=A{client.account}"}
    assert told(copy.order("x", BUY, 1, 1), "150 58 797") == ["150=8 58=read_only_key"]
    assert told(copy.ask("AF", "584=s|585=7"), "11 151") == ["11=a 151=1"]
    (gone,) = client.order("gone", BUY, 1, 1)
    client.cancel("d", "gone")
    copy.received()
    for names, status in (("11=a", "11=a 39=1"), ("11=gone", "11=d 39=4"), (f"11=x|37={gone[37]}", "11=d 39=4")):
        assert told(copy.ask("H", f"{names}|54=1"), "11 39") == [status]
        assert told(stranger.ask("H", f"{names}|54=1")[-1:], "39 103") == ["39=8 103=5"]


def test_a_firms_drop_copy_hears_its_accounts_and_resends_them(rig, trader):
    member, stranger, firm = trader(), trader(), rig.account()
    rig.change(changes.AccountSet(member.account, f"A{member.account}", firm=firm))
    copy, plain = trader(firm, read_only=True, for_firm=True), trader(firm, read_only=True)
    own = member.order("a", SELL, 2, 10, symbol=BTC) + member.order("b", BUY, 0, 1)
    stranger.order("t", BUY, 1, 10, symbol=BTC)
    own += member.received() + member.cancel("c", "a", symbol=BTC)
    copies = copy.received()
    assert told(copies, PROGRESS + " 17 37") == told(own, PROGRESS + " 17 37")
    assert set(told(copies, "797 1")) == {f"797=Y 1=A{member.account}"}
    assert plain.received() == []
    assert told(copy.ask("2", "7=2|16=0"), "34 17 1") == told(copies, "34 17 1")
    assert told(copy.ask("H", f"11=a|55={BTC}|54=2"), "150 39 14") == ["150=I 39=4 14=1"]
    assert told(copy.ask("AF", "584=s|585=7"), "35 372") == ["35=j 372=AF"]


def test_securities(rig, trader):
    client = trader()
    (listed,) = client.ask("x", "320=r|559=4")
    assert [value for tag, value in listed.pairs if tag in (55, 872, 561)] == [
        "AAPL",
        "tick=0.01",
        "1",
        BTC,
        "tick=0.5",
        "0.0005",
    ]
    assert told(client.ask("x", "320=r|559=0|55=NOPE"), "560") == ["560=2"]
    assert told(client.ask("e", "324=s|263=0|55=NOPE"), "326") == ["326=20"]
    assert told(client.ask("e", "324=s|263=1|55=AAPL"), "324 326") == ["324=s 326=17"]
    rig.engines[0].change(changes.PhaseSet(1, "halted"))
    rig.wait(1)
    assert told(client.received(), "324 326 325") == ["324=s 326=2 325=Y"]
    client.ask("e", "324=s|263=2|55=AAPL")
    rig.engines[0].change(changes.InstrumentSet(1, "AAPL", 2, 1, 100, 1, listed=False))
    rig.wait(1)
    assert told(client.order("a", BUY, 1, 1), "103") == ["103=1"]
    assert told(client.ask("R", "131=q"), "35 372 380") == ["35=j 372=R 380=3"]

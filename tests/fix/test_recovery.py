"""Sequence numbers through disconnects, lost gateways, resets and days."""

import random
from collections import Counter

import pytest

from gapless.domain import changes, kinds, snapshot
from gapless.domain.codecs import reports
from gapless.ports.fix.executions import has_message
from tests.fix.rig import AAPL, SYMBOLS, USD, Client, Rig
from tests.fix.store import Store
from tests.fix.wire import values

BTC = SYMBOLS[1]


def told(messages, tags="35 34 43 36 11 150"):
    return [values(message, tags) for message in messages]


def body(message):
    return [(tag, value) for tag, value in message.pairs if tag not in (43, 52, 122)]


def test_a_resend_gives_the_same_reports_and_fills_the_rest(rig, trader):
    client = trader()
    first = client.order("a", 1, 1, 1) + client.ask("1", "112=x") + client.ask("1", "112=y")
    first += client.order("b", 1, 1, 1, symbol=BTC) + client.cancel("c", "nope") + client.ask("H", "11=a|54=1")
    rig.restart_gateway()
    logon = client.log_on()
    assert told(logon[:1]) == ["35=A 34=8"]
    if len(logon) > 1:
        client.post("4", f"43=Y|122=<TIME>|123=Y|36={client.sent + 1}", int(logon[1][7]))
    again = client.ask("2", "7=1|16=7")
    assert told(again, "35 34 36") == [
        "35=4 34=1 36=2",
        "35=8 34=2",
        "35=4 34=3 36=5",
        "35=8 34=5",
        "35=9 34=6",
        "35=4 34=7 36=8",
    ]
    assert [body(again[index]) for index in (1, 3, 4)] == [body(first[index]) for index in (0, 3, 4)]
    assert all(message[43] == "Y" and message[122] <= message[52] for message in again)
    assert told(client.ask("2", "7=5|16=5")) == ["35=8 34=5 43=Y 11=b 150=0"]
    assert client.ask("2", "7=500|16=0") == []


def test_a_fill_that_came_meanwhile_follows_the_logon_that_asks_for_it(rig, trader):
    client, other = trader(), trader()
    client.order("a", 2, 1, 1)
    client.ask("5")
    other.order("b", 1, 1, 1)
    assert told(client.log_on("789=4")) == ["35=A 34=5", "35=8 34=4 43=Y 11=a 150=F", "35=4 34=5 43=Y 36=6"]


def test_a_number_that_is_too_low_is_refused_by_the_next_gateway_too(rig, trader):
    client = trader()
    client.order("a", 1, 1, 1)
    rig.wait(2)
    rig.restart_gateway()
    client.sent = 1
    assert told(client.log_on(), "35 58") == ["35=5 58=MsgSeqNum too low, expecting 3 but received 2"]
    assert client.wire is None
    assert told(client.log_on("141=Y"), "35 34 141") == ["35=A 34=1 141=Y"]
    assert told(client.order("b", 1, 1, 1) + client.cancel("c", "a")) == [
        "35=8 34=2 11=b 150=0",
        "35=8 34=3 11=c 150=4",
    ]


def test_a_reset_in_mid_session(trader):
    client = trader()
    client.order("a", 1, 1, 1, symbol=BTC)
    client.sent = 0
    client.write(client.encode("A", "98=0|108=30|141=Y") + client.encode("F", "11=b|41=a|54=1|60=<TIME>"))
    assert told(client.received()) == ["35=A 34=1", "35=8 34=2 11=b 150=4"]
    assert told(client.ask("2", "7=1|16=0")) == ["35=4 34=1 43=Y 36=2", "35=8 34=2 43=Y 11=b 150=4"]


def test_a_second_logon_is_refused_and_the_first_stays(rig, trader):
    first = trader()
    second = Client(rig, first.key, first.route)
    second.sent = first.sent
    assert second.log_on() == []
    assert second.wire.is_closing()
    assert told(second.log_on("141=Y"), "35 58") == ["35=5 58=another connection has this session"]
    assert told(first.order("a", 1, 1, 1, symbol=BTC)) == ["35=8 34=2 11=a 150=0"]


def test_a_wrong_password_or_another_kind_of_key_is_refused(rig):
    client = rig.client()
    rig.change(changes.KeySet(client.account, 3, "OUCH", "ouch"))
    client.secret = "wrong"
    assert told(client.log_on("141=Y"), "35 58") == ["35=5 58=wrong name or password"]
    client.sent = 0
    assert told(client.log_on() + client.log_on(), "35 43 45 58") == [
        "35=5 58=wrong name or password",
        "35=3 43=Y 45=2 58=wrong name or password",
    ]
    client.key, client.secret = "OUCH", "secret"
    assert told(client.log_on("141=Y"), "35 58") == ["35=5 58=the key is of kind ouch, and this port takes fix"]
    assert client.wire is None


def test_numbers_and_resends_go_on_over_days(rig, trader):
    client = trader(cancel_on_disconnect=True)
    client.order("day", 1, 1, 1)
    client.order("stays", 1, 1, 1, "59=1", symbol=BTC)
    rig.next_day()
    assert told(client.received()[-1:], "35 58") == ["35=5 58=the trading day has ended"]
    rig.next_day()
    heard = client.log_on() + client.ask("2", "7=2|16=0")
    expected = ["11=day 150=0", "11=stays 150=0", "11=day 150=C", "11=stays 150=D", "11=stays 150=D"]
    assert told([message for message in heard if message[35] == "8" and 43 in message], "11 150") == expected
    assert told(client.cancel("c", "stays", symbol=BTC), "150") == ["150=4"]


@pytest.mark.parametrize("symbol", SYMBOLS)
def test_an_order_from_just_before_the_end_of_the_day_runs_once(rig, trader, symbol):
    client = trader()
    rig.is_stepping = True
    client.order("a", 1, 1, 1, symbol=symbol)
    for shell in rig.shells:
        shell.send()
    rig.restart_gateway()
    rig.is_stepping = False
    rig.next_day()
    client.log_on()
    client.post("D", f"43=Y|122=<TIME>|11=a|55={symbol}|54=1|38=1|40=2|44=1|60=<TIME>", 2)
    assert [report[2] for report in rig.reports(client.route)].count(kinds.ACCEPTED) == 1


@pytest.mark.parametrize("ends_first", [0, 1])
def test_requests_while_the_day_ends_on_one_partition_after_another_are_answered_once(ends_first):
    rig = Rig(2)
    client = rig.client(kind=Trader)
    while not client.store.is_logged_on:
        client.act(random.Random(0), False)
    rig.is_stepping = True
    rig.engines[ends_first].change(changes.DayEnded())
    for name, symbol in enumerate(SYMBOLS * 2):
        client.store.request("D", f"11={name}|55={symbol}|54=1|38=1|40=2|44=1|60=<TIME>")
    rig.is_stepping = False
    rig.settle()
    rig.engines[1 - ends_first].change(changes.DayEnded())
    rig.change(changes.DayStarted("SESSION002"))
    for _ in range(8):
        rig.wait(1)
        client.act(random.Random(0), False)
    assert sorted(told([each for each in client.store.heard if each[150] != "C"], "11 150")) == [
        f"11={name} 150=0" for name in range(4)
    ]


def test_an_order_is_not_run_again_where_its_symbol_has_moved_overnight():
    rig = Rig(2)
    client = rig.client()
    client.log_on()
    client.order("a", 1, 1, 1)
    rig.restart_gateway()
    rig.next_day()
    rig.engines[0].change(changes.InstrumentSet(1, "AAPL", AAPL, USD, 100, 1, listed=False))
    rig.engines[1].change(changes.InstrumentSet(2, "AAPL", AAPL, USD, 100, 1))
    assert told(client.log_on()[-1:], "35 7") == ["35=2 7=2"]
    assert client.ask("D", "43=Y|122=<TIME>|11=a|55=AAPL|54=1|38=1|40=2|44=1|60=<TIME>", 2) == []
    assert told(client.order("b", 1, 1, 1) + client.order("c", 1, 1, 1), "11 150") == ["11=b 150=0", "11=c 150=0"]


def test_the_first_logon_of_a_day_may_start_again_at_1(rig, trader):
    client = trader()
    client.order("a", 1, 1, 1, "59=1")
    rig.next_day()
    client.sent = 0
    assert told(client.log_on() + client.cancel("b", "a")) == ["35=A 34=1", "35=8 34=2 11=b 150=4"]


def test_what_is_pruned_is_filled_as_a_gap(rig, trader):
    client = trader()
    client.order("old", 1, 1, 1)
    rig.wait(2)
    rig.next_day()
    rig.engines[0].pruned_seq = rig.engines[0].ledger.day_first_seq - 1
    client.log_on()
    (new,) = client.order("new", 1, 1, 1)
    assert told(client.ask("2", "7=1|16=0"), "35 36 11") == [f"35=4 36={new[34]}", "35=8 11=new"]


def test_heartbeats_and_the_end_of_a_silent_client(rig, trader):
    client = trader(cancel_on_disconnect=True)
    client.order("a", 1, 1, 1, symbol=BTC)
    rig.wait(80)
    assert told(client.received(), "35 112") == ["35=0", "35=1 112=TEST"]
    assert client.wire is None
    assert not any(engine.ledger.account(client.account).orders.count for engine in rig.engines)


def test_a_flood_of_test_requests_is_held_to_the_budget():
    rig = Rig()
    client = rig.client()
    client.log_on()
    client.connection.budget.credit = 50
    client.write(b"".join(client.encode("1", "112=x") for _ in range(200)))
    assert len(client.received()) == 50
    rig.wait(1)
    assert 10 < len(client.received()) < 40


def is_between_days(rig):
    return any((each.ledger.day, each.ledger.day_open) != (rig.engines[0].ledger.day, True) for each in rig.engines)


def roll_day(rig, rng):
    """One step, on one of the partitions that are furthest behind."""
    engine = min(rig.engines, key=lambda each: (each.ledger.day, not each.ledger.day_open, rng.random()))
    ledger = engine.ledger
    engine.change(changes.DayEnded() if ledger.day_open else changes.DayStarted(f"SESSION{ledger.day + 1:03}"))


class Trader(Client):
    def __init__(self, rig, key, route):
        super().__init__(rig, key, route)
        self.store = Store(self)

    def act(self, rng, is_trading):
        if self.wire is None:
            self.store.take(self.received() if rng.random() < 0.5 else [])
            self.connect()
            self.store.log_on()
        elif rng.random() < 0.5 or not is_trading:
            self.store.take(self.received())
        elif self.store.is_logged_on:
            self.store.trade(rng, SYMBOLS)


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 6))])
def test_through_any_failures_each_order_takes_effect_once_and_each_report_is_heard_once(partitions, seed):
    rng, rig = random.Random(seed), Rig(partitions)
    traders = [rig.client(kind=Trader) for _ in range(2)]
    copy = rig.client(traders[0].account, Trader, read_only=True)
    while not copy.store.is_logged_on:
        copy.act(rng, False)
    rig.is_stepping, rig.burst = True, 3
    for _ in range(2_500):
        roll, client = rng.random(), rng.choice(rig.clients)
        if roll < 0.003:
            for engine in rig.engines:
                while engine.batches and rng.random() < 0.5:
                    engine.batches.pop()
            rig.restart_gateway()
        elif seed % 2 and roll > (0.97 if is_between_days(rig) else 0.999):
            roll_day(rig, rng)
        elif roll < 0.008:
            client.on_lost()
        elif roll < 0.02:
            rig.tick(300_000_000)
        elif roll < 0.25:
            client.act(rng, client is not copy)
        elif steps := rig.due_steps():
            rng.choice(steps)()
    while is_between_days(rig):
        roll_day(rig, rng)
    rig.is_stepping = False
    for _ in range(8):
        rig.wait(1)
        for client in rig.clients:
            client.act(rng, False)
    for client in traders:
        journal = [report for report in rig.reports(client.route) if has_message(report[2])]
        fills = [reports.executed_match(each, 0) for each in journal if each[2] == kinds.EXECUTED]
        assert len(fills) > 5
        assert (len(client.store.heard), client.store.fills()) == (len(journal), sorted(fills))
        assert not client.store.unanswered()
        assert not client.store.repeated()
    own = Counter(message[17] for message in traders[0].store.heard if message[35] == "8")
    assert Counter(message[17] for message in copy.store.heard) == own
    ledger = rig.engines[0].ledger
    assert snapshot.dump(snapshot.load(snapshot.dump(ledger))) == snapshot.dump(ledger)

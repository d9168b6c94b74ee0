"""One client against the rest: requests that change nothing, logins in a loop, and orders that have gone stale."""

import asyncio
import contextlib
import json
import os
import signal
from types import SimpleNamespace

import pytest

from gapless.config.fields import split_address
from gapless.entry.budget import SECOND_NS, Budget
from gapless.entry.session import AUTHENTICATING, CLOSED, Session
from gapless.entry.throttle import ACCOUNT_BURST
from gapless.errors import Refusal
from gapless.roles.accounts.hasher import Hasher
from gapless.roles.accounts.ledger_copy import checkpoint_pause_s
from gapless.roles.gateway import logins
from gapless.rpc.accounts import LoginResult
from gapless.runtime import forked, passwords
from gapless_protocol import codes, rejections, soup
from tests.engine.venue import Venue
from tests.exchange import eventually
from tests.wire import Client, cancel, enter

SESSION_BURST = ACCOUNT_BURST * 3 // 4


def test_a_budget_refills_at_its_rate_however_often_it_is_asked():
    budget = Budget(100, 0)
    budget.credit = 0
    for now_ns in range(0, 2 * SECOND_NS + 1, SECOND_NS // 100):
        budget.refill(100, 32, now_ns)
    assert budget.credit == 64
    budget.refill(100, 32, 10**6 * SECOND_NS)
    assert budget.credit == 100


def test_void_requests_are_throttled_across_logins_and_nobody_else_is(make_exchange):
    exchange = make_exchange(topology="colocated", gateway={"void_requests_per_s": 2}).up()
    bob, eve = exchange.trader("bob", USD=100), exchange.trader("eve", USD=100)
    eve.send(enter(1, "B", 1, "1"), cancel(99) * SESSION_BURST, cancel(1), cancel(99) * 1_000)
    assert [eve.read().kind, eve.read().kind] == ["A", "C"]
    eventually(lambda: exchange.metric("gateway", "gapless_throttled_connections") == 1)
    assert "throttled: eve at 127.0.0.1" in exchange.cli("status", "--interval", "0.1").stdout
    exchange.login("eve", sequence=0).send(cancel(99) * 1_000)
    bob.send(enter(1, "B", 1, "1"))
    assert bob.read().kind == "A"
    assert exchange.metric("gateway", "gapless_client_messages_total") < SESSION_BURST + 500
    eventually(lambda: exchange.log().count('"event":"login"') == 3)
    lines = [json.loads(line) for line in exchange.log().splitlines() if '"event":"login"' in line]
    assert [(line["account"], line["peer"][:10]) for line in lines] == [
        (name, "127.0.0.1:") for name in ("bob", "eve", "eve")
    ]


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_an_order_that_waited_long_for_the_engine_is_rejected(make_exchange, how):
    exchange = make_exchange(gateway={"stale_order_ms": 200}, engine={"grace_ms": 60_000})
    for role in ("engine", "accounts", "gateway"):
        exchange.spawn(role)
    exchange.wait_ready("engine", "accounts", "gateway")
    alice = exchange.trader("alice", USD=100)
    alice.send(enter(1, "B", 1, "1"))
    assert alice.read().kind == "A"
    exchange.kill("engine", how)
    alice.send(enter(2, "B", 1, "1"), cancel(1))
    assert [alice.packet()[0] for _ in range(2)] == ["H", "H"]  # a second apart
    if how == signal.SIGKILL:
        exchange.spawn("engine")
    else:
        exchange.kill("engine", signal.SIGCONT)
    stale, canceled = alice.read(), alice.read()
    assert (stale.kind, stale.reason, canceled.kind) == ("J", rejections.STALE, "C")
    exchange.wait_ready("engine")
    assert exchange.balances("alice")["USD"]["held"] == "0"


def logging_in(name):
    session = Session("ouch", "")
    session.username, session.state = name, AUTHENTICATING
    return session


def test_abandoned_logins_are_never_asked_for_and_a_large_snapshot_delays_only_its_own_name():
    queue, asked = logins.LoginQueue(), []

    async def log_in(session, size=0):
        async def call():
            asked.append(session.username)
            await asyncio.sleep(0)
            return LoginResult(blob=bytes(size))

        return await queue.ask(session, "10.0.0.1", call)

    async def story():
        sessions = [logging_in("eve") for _ in range(100)]
        large = int(logins.SNAPSHOT_BYTES_PER_S * (logins.BURST_S + 1.5))
        tasks = [asyncio.create_task(log_in(session, large)) for session in sessions]
        await asyncio.sleep(0)
        for session in sessions[:-1]:
            session.state = CLOSED
        await tasks[-2]
        await log_in(logging_in("bob"))
        await tasks[-1]

    asyncio.run(story())
    assert (asked, queue.abandoned, queue.delayed) == (["eve", "bob", "eve"], 98, 1)


def test_an_accounts_keys_share_a_rate_of_logins(monkeypatch):
    monkeypatch.setattr(logins, "time", SimpleNamespace(monotonic=lambda: 1_000.0))
    queue = logins.LoginQueue()

    async def call():
        return LoginResult()

    async def log_in(name, account):
        session = logging_in(name)
        await queue.ask(session, "10.0.0.1", call)
        session.account_number = account
        queue.charge_account(session)

    async def story():
        for number in range(round(logins.BURST_S / logins.ACCOUNT_COST_S) + 3):
            await log_in(f"key{number % 100}", 7)
        delayed = queue.delayed
        for _ in range(2):
            await log_in("bob", 8)
        assert queue.delayed == delayed > 0

    asyncio.run(story())


def test_addresses_hash_in_turns_and_unknown_names_hash_nothing(monkeypatch):
    hashed = []
    monkeypatch.setattr(passwords, "matches", lambda password, stored: hashed.append(password))
    hasher = Hasher(4)

    async def story():
        unknown = [hasher.matches("unknown", None, "a") for _ in range(50)]
        guesses = [hasher.matches("guess", "stored", "b") for _ in range(50)]
        await asyncio.gather(*unknown, *guesses, hasher.matches("first login", "stored", "c"))

    asyncio.run(story())
    hasher.close()
    assert hashed == ["guess", "first login"] + ["guess"] * 49


def test_a_large_state_is_written_by_a_child_as_it_was_at_the_call():
    state = bytearray(b"before")

    async def story():
        task = asyncio.create_task(forked.serialize(lambda: b"%d %s" % (os.getpid(), state), 10**6))
        await asyncio.sleep(0)
        state[:] = b"after"
        pid, written = (await task).split()
        assert (int(pid) != os.getpid(), written) == (True, b"before")
        with pytest.raises(Refusal, match="status 1"):
            await forked.serialize(lambda: 1 / 0, 10**6)

    asyncio.run(story())


@pytest.mark.long
def test_a_large_state_gives_whole_logins_checkpoints_and_market_snapshots(make_exchange):
    count = forked.INLINE_ITEMS + 1_000
    often = {"checkpoint_reports": count}
    exchange = make_exchange(feed={"enabled": True} | often, archiver=often).up()
    alice = exchange.trader("alice", USD=count)
    alice.send(*(enter(ref, "B", 1, "1") for ref in range(1, count + 1)))
    assert {alice.payload()[:1] for _ in range(count)} == {b"A"}
    alice.send(soup.packet(codes.LOGOUT))
    alice.last_words()
    for role, name in (("accounts", "sequence"), ("feed", "sequence"), ("archiver", "checkpoint_sequence")):
        eventually(lambda role=role, name=name: exchange.metric(role, f"gapless_{name}") >= count)

    alice = exchange.login("alice", sequence=0)
    alice.send(enter(count + 1, "B", 1, "1"))
    assert alice.read().reason == rejections.INSUFFICIENT_FUNDS
    with contextlib.closing(Client(split_address(exchange.settings.feed.glimpse))) as reader:
        messages = [payload[:1] for kind, payload in reader.login("any", "any").last_words() if kind == "S"]
    assert (messages.count(b"A"), messages[-1]) == (count, b"G")
    page = exchange.api("GET", "/v1/orders?account=alice&limit=10000")["orders"]
    assert [order["ref"] for order in page] == list(range(1, 10_001))
    exchange.down()
    assert exchange.up().metric("engine", "gapless_open_orders") == count
    assert "damaged" not in exchange.log()


def test_the_account_services_checkpoints_get_rarer_with_the_book_and_with_the_last_ones_time():
    venue = Venue()
    trader = venue.trader()
    empty_s = checkpoint_pause_s(venue.ledger, 0)
    trader.post(*(enter(ref, "B", 1, "1") for ref in range(1, 1_001)))
    assert checkpoint_pause_s(venue.ledger, 0) == pytest.approx(empty_s + 0.1)
    assert checkpoint_pause_s(venue.ledger, 2) == pytest.approx(200)

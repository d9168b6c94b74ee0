"""Real exchanges meet full disks, poisoned commands, second engines, restores and new days."""

import asyncio
import contextlib
import resource
import signal
import subprocess
import sys

import pytest
from librt.strings import BytesWriter

from gapless.config.home import Home
from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import commands as layout
from gapless.domain.codecs import order_fields
from gapless.domain.states import Position
from gapless.journal import files
from gapless.journal.disk import Directory
from gapless.journal.scan import Scan
from gapless.stream.command_link import CommandLink
from gapless.stream.outbox import Outbox
from gapless_protocol import codes, rejections
from tests.exchange import GAPLESS, eventually
from tests.journal.venue import audited, gapless
from tests.system.flow import busy_market
from tests.system.test_restarts import ROLES, log_in_again, singly
from tests.wire import cancel, enter

pytestmark = pytest.mark.long


def journal_offset(exchange):
    with contextlib.closing(Scan(Directory(exchange.home.journal), 0)) as scan:
        return max(scan.extents(audited(exchange.path).ledger.seq).items())[1]


@pytest.mark.skipif(sys.platform != "linux", reason="changes the file size limit of a running process")
def test_a_write_that_stops_in_the_middle_of_a_record_confirms_nothing_and_needs_no_repair(make_exchange):
    exchange = singly(make_exchange())
    client = exchange.trader("alice", USD=1000)
    # The limit binds the log too, so the journal must be the longer file.
    client.send(*(enter(ref, "B", 1, "1", time_in_force="3") for ref in range(1, 200)), enter(200, "B", 10, "10"))
    assert client.drain()[-1].kind == "A"
    engine, limit = exchange.processes["engine"], journal_offset(exchange) + 60
    resource.prlimit(engine.pid, resource.RLIMIT_FSIZE, (limit, limit))
    client.send(enter(201, "B", 20, "10"))
    assert engine.wait(30) == 1
    assert "File too large. Nothing after report" in exchange.log()
    exchange.kill("gateway")
    assert client.last_words() == []
    exchange.down()

    still_full = subprocess.run(
        [*GAPLESS, "engine", exchange.path],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (still_full.returncode, "free some space" in still_full.stderr) == (1, True)
    assert exchange.up().balances("alice")["USD"]["held"] == "100.00"
    assert audited(exchange.path).open_orders == 1


def test_a_command_that_crashes_the_engine_does_so_once_and_those_around_it_take_effect(exchange):
    exchange.add_account("alice", USD=1000)
    outbox, body = Outbox(77), BytesWriter()
    unlisted_instrument = 999
    handling = kinds.LIMIT, codes.DAY, codes.VISIBLE, codes.AGENCY, codes.NO, codes.CONTINUOUS
    order_fields.write_order(body, 1, unlisted_instrument, codes.BUY, 1, 100, *handling, (0, 0), 100, 0, 0, b"")

    async def send():
        link = CommandLink(exchange.home, outbox, Position)
        outbox.add(commands.change(changes.Joined("test")))
        link.flush()
        outbox.add(commands.change(changes.Transfer("before", 2, 1, 10_000)))
        outbox.begin(kinds.ATTACH, 2, layout.ATTACH_SIZE)
        layout.write_attach(outbox.out, 0, 0)
        outbox.begin(kinds.ENTER, 2, layout.HEADER_SIZE + len(body))
        outbox.out.write(body.getvalue())
        outbox.add(commands.change(changes.Transfer("after", 2, 1, 20_000)))
        link.flush()
        running = asyncio.create_task(link.run())
        await asyncio.to_thread(eventually, lambda: "after" in audited(exchange.path).ledger.transfers)
        running.cancel()

    asyncio.run(send())
    assert log_in_again(exchange, "alice").read().reason == rejections.PROCESSING_ERROR
    assert exchange.log().count("role ended") == exchange.log().count("crashed the engine and is refused") == 1
    assert audited(exchange.path, rematch=True).ledger.account(2).balance(1).total == 1003 * 10_000


def test_a_second_engine_and_a_repair_are_refused_while_one_runs(exchange):
    client = exchange.trader("alice", USD=1000)
    for command in ("engine", "repair"):
        outcome = exchange.cli(command)
        assert (outcome.returncode, "another engine is running" in outcome.stderr) == (1, True)
    client.send(enter(1, "B", 1, "10"))
    assert client.read().kind == "A"


def test_a_restarted_account_service_counts_no_fill_twice(make_exchange):
    exchange = singly(make_exchange())
    buyer, seller = exchange.trader("alice", USD=1000), exchange.trader("bob", AAPL=30)
    seller.send(enter(1, "S", 30, "10"))
    seller.read()
    for ref in (1, 2, 3):
        buyer.send(enter(ref, "B", 10, "10"))
        assert [message.kind for message in buyer.drain()] == ["A", "E"]
        if ref == 2:
            exchange.kill("accounts")
    exchange.spawn("accounts")
    exchange.wait_ready(*ROLES)
    # The gateway checks these against the service's snapshot: 700.00 and 30 shares, no more and no less.
    again = exchange.login("alice", sequence=0)
    again.send(enter(4, "B", 701, "1"), enter(5, "B", 700, "1"), enter(6, "S", 31, "20"), enter(7, "S", 30, "20"))
    assert [message.kind for message in again.drain()] == ["J", "A", "J", "A"]


def test_a_backup_taken_under_load_restores_frozen_with_its_passwords(make_exchange, tmp_path):
    exchange = make_exchange(engine={"segment_kb": 64}, archiver={"checkpoint_reports": 200}).up()
    client, copy = exchange.trader("alice", USD=10**6, AAPL=10**6), tmp_path / "copy"
    with busy_market(client) as heard:
        for _ in range(2):
            count = len(heard)
            eventually(lambda count=count: len(heard) > count + 100)
            confirmed = [message.raw for message in heard]
            for outcome in (exchange.cli("backup", copy), exchange.cli("audit"), gapless("audit", copy)):
                assert outcome.returncode == 0, outcome.stderr
    exchange.down()

    original, exchange.path, exchange.home = exchange.path, copy, Home(copy)
    again = exchange.up().login("alice")
    assert again.session != client.session
    replayed = (message.raw for message in iter(again.read, None) if message.kind != "Q")
    assert [next(replayed) for _ in confirmed] == confirmed
    again = exchange.login("alice", sequence=0)
    again.send(enter(10**6, "B", 1, "10"))
    assert again.read().reason == rejections.HALTED
    assert exchange.cli("admin", "venue", "set", "--mode", "open", "--withdrawals").returncode == 0
    again.send(enter(10**6 + 1, "B", 1, "1"))
    assert again.read().order_id > audited(original).ledger.last_order_id
    assert "has been started" in gapless("backup", original, copy).stderr


def test_the_archiver_prunes_past_days_and_today_is_still_replayed(make_exchange):
    archiver = {"checkpoint_reports": 100, "keep_days": 1, "archive": "old"}
    exchange = make_exchange(engine={"segment_kb": 16}, archiver=archiver).up()
    exchange.add_account("alice", USD=1000)
    for day in range(2):
        if day:
            exchange.api("POST", "/v1/day/end")
            exchange.api("POST", "/v1/day/start")
        client, heard = log_in_again(exchange, "alice"), []
        for ref in range(1, 400):
            client.send(enter(ref, "B", 1, "1"), cancel(ref))
            heard += [client.payload(), client.payload()]
    eventually(lambda: "the days that are kept" in exchange.log())
    eventually(lambda: files.numbers(Directory(exchange.home.journal), files.SEGMENT)[0] > 700)
    assert exchange.kill("up", signal.SIGTERM) == 0
    again = exchange.up().login("alice", session=client.session)
    assert [again.payload() for _ in heard] == heard
    assert exchange.cli("audit", "--rematch").stdout.startswith("reports 1 to")
    assert exchange.cli("audit", "--no-archive").returncode == 0

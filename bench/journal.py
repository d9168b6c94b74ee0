"""The journal: recovery after a crash, audit, a client's replay, export and backup."""

import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from librt.strings import BytesWriter

from bench import Row
from gapless.archiver.history import History
from gapless.codecs import commands as layout
from gapless.codecs import terms
from gapless.journal import upkeep
from gapless.ledger import changes, commands, kinds
from gapless.ledger.ledger import Ledger
from gapless_protocol import codes
from tests.exchange import GAPLESS, PASSWORD, Exchange, descendants, eventually
from tests.feed.venue import BUY, CENT, PRICE, SELL
from tests.journal.venue import Journaled
from tests.system.flow import call_accounts
from tests.system.test_restarts import is_gone, log_in_again
from tests.wire import enter

TRADERS = 100
FIRST_TRADER = 5
TURN = 20  # orders in one batch
SEGMENT_KB = 65_536
HANDLING = kinds.LIMIT, codes.DAY, codes.VISIBLE, codes.AGENCY, codes.NO, codes.CONTINUOUS, (0, 0)


def trade(venue, account, rests):
    """One batch. Unless they are to rest, two of its orders trade and the others are cancelled."""
    out, instrument, chance = BytesWriter(), venue.ledger.instrument(1), venue.random.random
    first_ref = venue.ledger.account(account).last_ref + 1
    for index in range(TURN):
        side = SELL if index & 1 else BUY
        distance = 0 if index < 2 and not rests else CENT * (1 + int(chance() * 1000))
        price = PRICE - distance if side == BUY else PRICE + distance
        hold = instrument.lot_hold(side, price)
        commands.begin(out, kinds.ENTER, account, layout.HEADER_SIZE + terms.TERMS_SIZE)
        terms.write_terms(out, first_ref + index, 1, side, 100, price, *HANDLING, hold, 0, 0, b"")
    for index in range(2, 0 if rests else TURN):
        commands.begin(out, kinds.CANCEL, account, layout.RESIZE_SIZE)
        layout.write_resize(out, first_ref + index, 0, 0)
    venue.run(out.getvalue())


def build(exchange, command_count, open_orders):
    """The worst case for a restart: the next checkpoint is nearly due."""
    venue = Journaled(exchange.path, funds=0, segment_bytes=SEGMENT_KB * 1024, now_ns=time.time_ns() - 10**12)
    accounts = range(FIRST_TRADER, FIRST_TRADER + TRADERS)
    for account in accounts:
        venue.change(changes.AccountSet(account, f"T{account}"))
        venue.deposit(account, 1, 10**15)
        venue.deposit(account, 2, 10**12)
        venue._command(kinds.ATTACH, account, layout.write_attach, 0)
    history = History(venue.disk, Ledger(), b"")

    def checkpoint():
        history.catch_up()
        upkeep.store_checkpoint(venue.disk, history.ledger.seq, history.checkpoint())

    unsaved = min(exchange.settings.archiver.checkpoint_reports * 0.99, command_count / 2)
    last_checkpoint_at = command_count - unsaved * (2 * TURN - 2) / (2 * TURN)
    for turn in range(command_count):
        executed = venue.executor.executed
        if executed >= command_count:
            break
        if executed >= last_checkpoint_at:
            checkpoint()
            last_checkpoint_at = command_count
        is_behind = venue.executor.market.open_orders < open_orders * min(1, 1.5 * executed / command_count)
        # A fifth of it all is the first trader's, whose replay is measured.
        trade(venue, FIRST_TRADER if turn % 5 == 0 else random.choice(accounts), is_behind)
    return venue.stop().ledger.seq, venue.executor.market.trades, venue.ledger.account(FIRST_TRADER).sent


def timed(*arguments):
    """Seconds of a whole command, start-up included: on the clock, and of CPU."""
    started_s, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*GAPLESS, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - started_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds_until_an_order_is_accepted(exchange, ref, started_s):
    client = log_in_again(exchange, "ALICE", sequence=0)
    client.send(enter(ref, "B", 1, "1"))
    assert client.read().kind == "A"
    return time.monotonic() - started_s


def crashes(exchange):
    """Seconds from the kill of the engine, and from a start after every process was killed."""
    started_s = time.monotonic()
    exchange.kill("engine")
    engine_s = seconds_until_an_order_is_accepted(exchange, 1, started_s)
    processes = descendants(exchange.pid("up"))
    for pid in (exchange.pid("up"), *processes):
        os.kill(pid, signal.SIGKILL)
    exchange.processes.pop("up").wait()
    eventually(lambda: all(map(is_gone, processes)))
    started_s = time.monotonic()
    return engine_s, seconds_until_an_order_is_accepted(exchange.up(), 2, started_s)


def replay_s(exchange):
    """From the login to the answer to a first new message, which follows all that was replayed."""
    started_s = time.monotonic()
    client = exchange.login(f"T{FIRST_TRADER}")
    marker = b"END OF REPLAY"
    client.send(enter(codes.FIRST_CARRIED_REF - 1, "B", 1, "1", client_id=marker.decode()))
    tail = b""
    while marker not in tail:
        tail = tail[-len(marker) :] + (chunk := client._stream.read1(1 << 20))
        assert chunk
    return time.monotonic() - started_s


def measure(directory, command_count, open_orders):
    exchange = Exchange(directory / "live", engine={"segment_kb": SEGMENT_KB})
    reports, trades, messages = build(exchange, command_count, open_orders)
    yield "reports in the journal", reports, ""
    for name, count, unit, arguments in (
        ("audit", reports, "reports/s", ("audit", exchange.path)),
        ("audit --rematch", reports, "reports/s", ("audit", exchange.path, "--rematch")),
        ("export trades", trades, "rows/s", ("export", exchange.path, "trades", "-o", os.devnull)),
        ("export orders", open_orders, "rows/s", ("export", exchange.path, "orders", "-o", os.devnull)),
        ("trace", reports, "reports/s", ("trace", exchange.path, "--order", 1000)),
        ("backup", reports, "reports/s", ("backup", exchange.path, directory / "copy")),
    ):
        wall_s, cpu_s = timed(*arguments)
        yield name, count / wall_s, unit
        yield f"{name}, by CPU time", count / cpu_s, unit
    yield "backup with nothing new", timed("backup", exchange.path, directory / "copy")[0], "s"
    shutil.rmtree(directory / "copy")
    try:
        exchange.up().api("POST", "/v1/accounts/ALICE/deposits", {"asset": "USD", "amount": "10"})
        call_accounts(
            exchange, "set_passwords", plain=dict.fromkeys(("ALICE", f"T{FIRST_TRADER}"), PASSWORD), hashed={}
        )
        seconds = replay_s(exchange)
        yield "a client's replay", messages / seconds, "messages/s"
        engine_s, everything_s = crashes(exchange)
        yield "trading again after the engine is killed", engine_s, "s"
        yield "trading again after everything is killed", everything_s, "s"
    finally:
        exchange.down()


def rows(run):
    size = (200_000, 10_000) if run.quick else (4_000_000, 200_000)
    for name, value, unit in measure(run.directory, *size):
        yield Row(name, value, unit)


if __name__ == "__main__":
    # The full size takes minutes and about 15 GB, so it is no part of the default run.
    with tempfile.TemporaryDirectory() as directory:
        for name, value, unit in measure(Path(directory), 50_000_000, 1_000_000):
            print(f"{name:45} {value:>16,.2f} {unit}", flush=True)

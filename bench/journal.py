"""The journal: recovery after a crash, audit, a client's replay, export and backup."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from librt.strings import BytesWriter

from bench import Row, Run
from gapless.domain import changes, commands, kinds, money
from gapless.domain.codecs import commands as layout
from gapless.domain.codecs import order_fields
from gapless.domain.ledger import Ledger
from gapless.journal import maintenance, read_only, storage
from gapless.journal.history import History
from gapless.rpc.accounts import SetPasswords
from gapless_protocol import codes, soup
from tests.exchange import GAPLESS, PASSWORD, Exchange, descendants, eventually, is_running
from tests.feed.venue import BUY, CENT, PRICE, SELL
from tests.journal.venue import Journaled
from tests.system.flow import call_accounts
from tests.system.test_restarts import log_in_again
from tests.wire import enter

TARGET_REPORTS_PER_S = 2_000_000
TARGET_READY_S = 3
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
        hold = money.to_int(instrument.lot_hold(side, price, 0))
        commands.begin(out, kinds.ENTER, account, layout.HEADER_SIZE + order_fields.ORDER_SIZE)
        order_fields.write_order(out, first_ref + index, 1, side, 100, price, *HANDLING, hold, 0, 0, b"")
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
        venue._command(kinds.ATTACH, account, layout.write_attach, 0, 0)
    history = History(venue.disk, Ledger(), b"")

    def checkpoint():
        history.catch_up()
        maintenance.store_checkpoint(venue.disk, history.ledger.seq, history.checkpoint())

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
        trade(venue, FIRST_TRADER if turn % 5 == 0 else venue.random.choice(accounts), is_behind)
    market = venue.stop().executor.market
    return venue.ledger.seq, market.trades, market.open_orders, venue.ledger.account(FIRST_TRADER).sent


def timed(*arguments):
    """Seconds of a whole command, start-up included."""
    started_s = time.monotonic()
    subprocess.run([*GAPLESS, *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - started_s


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
    eventually(lambda: not any(map(is_running, processes)))
    started_s = time.monotonic()
    return engine_s, seconds_until_an_order_is_accepted(exchange.up(), 2, started_s)


def replay_s(exchange):
    """From the login to the answer to a first new message, which follows all that was replayed."""
    started_s = time.monotonic()
    client = exchange.login(f"T{FIRST_TRADER}")
    marker = b"END OF REPLAY"
    client.send(enter(codes.FIRST_CARRIED_REF - 1, "B", 1, "1", client_id=marker.decode()))
    tail, beat_s = b"", started_s
    while marker not in tail:
        tail = tail[-len(marker) :] + (chunk := client._stream.read1(1 << 20))
        assert chunk
        if time.monotonic() - beat_s > 1:
            beat_s = time.monotonic()
            client.send(soup.packet(codes.CLIENT_HEARTBEAT, b""))
    return time.monotonic() - started_s


def tool_rows(exchange, copy, reports, trades, open_orders):
    path = exchange.path
    yield Row("audit", reports / timed("audit", path), "reports/s", at_least=TARGET_REPORTS_PER_S)
    yield Row("audit, matching again", reports / timed("audit", path, "--rematch"), "reports/s")
    for table, count in (("trades", trades), ("orders", open_orders)):
        target = copy.with_suffix(".csv")
        seconds = timed("export", path, table, "-o", target)
        with target.open("rb") as lines:
            assert sum(1 for _ in lines) == count + 1
        yield Row(f"export of {count:,} {table} from {reports:,} reports", seconds, "s")
    yield Row("trace", reports / timed("trace", path, "--order", 1000), "reports/s")
    yield Row("first backup", reports / timed("backup", path, copy), "reports/s")
    assert read_only.stored_marks(copy / "journal")[storage.COMMITTED] == reports
    yield Row("backup with nothing new", timed("backup", path, copy), "s")
    shutil.rmtree(copy)


def measure(run, command_count, open_orders):
    exchange = Exchange(run.directory / "live", engine={"segment_kb": SEGMENT_KB})
    reports, trades, open_orders, messages = build(exchange, command_count, open_orders)
    yield from tool_rows(exchange, run.directory / "copy", reports, trades, open_orders)
    try:
        exchange.up().api("POST", "/v1/accounts/ALICE/deposits", {"asset": "USD", "amount": "10"})
        passwords = dict.fromkeys(("ALICE", f"T{FIRST_TRADER}"), PASSWORD)
        call_accounts(exchange, SetPasswords(plain=passwords, hashed={}))
        yield Row("a client's replay", messages / replay_s(exchange), "messages/s", at_least=TARGET_REPORTS_PER_S)
        size = f"{open_orders:,} open orders after {command_count:,} commands"
        for killed, seconds in zip(("the engine", "every process"), crashes(exchange), strict=True):
            yield Row(f"first order after {killed} is killed, {size}", seconds, "s", at_most=TARGET_READY_S)
    finally:
        exchange.down()


def rows(run):
    yield from measure(run, *((200_000, 10_000) if run.quick else (4_000_000, 200_000)))


if __name__ == "__main__":
    # The full size takes minutes and about 15 GB, so it is no part of the default run.
    with tempfile.TemporaryDirectory() as directory:
        for row in measure(Run(Path(directory)), 50_000_000, 1_000_000):
            print(f"{row.what:95} {row.value:>16,.2f} {row.unit}", flush=True)

"""History: how quickly it is indexed, and how long a page takes through the API."""

import statistics
import tempfile
import time
from pathlib import Path

from bench import Row, Run
from bench.journal import FIRST_TRADER, SEGMENT_KB, TRADERS, trade
from gapless.domain import changes, kinds
from gapless.domain.codecs import commands as layout
from gapless.history.index import Index
from gapless.journal.read_only import ReadOnlyJournal
from tests.exchange import Exchange
from tests.journal.venue import Journaled

TARGET_PAGE_MS = 50
TRIES = 5
RARE = FIRST_TRADER + TRADERS  # an account that trades a hundred times in all


def build(exchange, report_count):
    venue = Journaled(exchange.path, funds=0, segment_bytes=SEGMENT_KB * 1024, now_ns=time.time_ns() - 10**12)
    for account in range(FIRST_TRADER, RARE + 1):
        venue.change(changes.AccountSet(account, f"T{account}"))
        venue.deposit(account, 1, 10**15)
        venue.deposit(account, 2, 10**12)
        venue._command(kinds.ATTACH, account, layout.write_attach, 0, 0)
    batches = []
    run, venue.run = venue.run, batches.append
    for turn in range(100):
        trade(venue, RARE, rests=turn == 0)
        while batches or venue.ledger.seq < report_count * (turn + 1) // 100:
            # Each account once in a batch, since its next number is read from the ledger.
            for account in venue.random.sample(range(FIRST_TRADER, RARE), 20):
                trade(venue, account, rests=False)
            run(b"".join(batches))
            batches.clear()
    venue.checkpoint()
    return venue.stop().ledger


def index_row(exchange, ledger):
    started_s = time.perf_counter()
    index = Index(exchange.path / "history", ledger, ReadOnlyJournal(exchange.home.journal))
    while index.seq < ledger.seq:
        index.advance(ledger.seq)
    index.close()
    return Row(f"indexing {ledger.seq:,} reports", ledger.seq / (time.perf_counter() - started_s), "reports/s")


def size_of(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


def measure(run, report_count):
    exchange = Exchange(run.directory / f"history-{report_count}", engine={"segment_kb": SEGMENT_KB})
    ledger = build(exchange, report_count)
    yield index_row(exchange, ledger)
    yield Row(f"index of {report_count:,} reports", size_of(exchange.path / "history") / ledger.seq, "bytes a report")
    searches = {
        "the newest orders": "orders?",
        "a busy account's orders": f"orders?account=T{FIRST_TRADER}",
        "its oldest orders": f"orders?account=T{FIRST_TRADER}&before={ledger.seq // 10}",
        "a rare account's orders": f"orders?account=T{RARE}&symbol=AAPL",
        "a rare account's fills": f"fills?account=T{RARE}",
        "an account without orders": "orders?account=ALICE",
        "the oldest order by id": "orders?id=1",
        "an unknown client id": "orders?client_id=none",
        "an account's transfers": f"transfers?account=T{RARE}",
    }
    try:
        exchange.up().api("GET", "/v1/history/fills")
        for label, search in searches.items():
            times_ms = []
            for _ in range(TRIES):
                started_s = time.perf_counter()
                page = exchange.api("GET", f"/v1/history/{search}")
                times_ms.append((time.perf_counter() - started_s) * 1e3)
            assert bool(page["items"]) != ("without" in label or "unknown" in label), label
            what = f"{label}, in {report_count:,} reports: a page of {len(page['items'])}"
            yield Row(what, statistics.median(times_ms), "ms", at_most=TARGET_PAGE_MS)
    finally:
        exchange.down()


def rows(run):
    yield from measure(run, 200_000 if run.quick else 10_000_000)


if __name__ == "__main__":
    # The full size takes minutes and about 15 GB, so it is no part of the default run.
    with tempfile.TemporaryDirectory() as directory:
        for row in measure(Run(Path(directory)), 100_000_000):
            print(f"{row.what:95} {row.value:>16,.2f} {row.unit}", flush=True)

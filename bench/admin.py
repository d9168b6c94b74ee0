"""The operator's side."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from bench import Row, Run
from tests.exchange import Exchange

PROBE_S = 0.02


def with_longest_wait(exchange: Exchange, *call: object) -> tuple[dict, float, float]:
    """A call's answer, its seconds, and the longest that a small request waited for the archiver meanwhile."""
    longest_s = 0.0
    with ThreadPoolExecutor(1) as pool:
        started_s = time.perf_counter()
        work = pool.submit(lambda: (exchange.api(*call), time.perf_counter() - started_s))
        while not work.done():
            asked_s = time.perf_counter()
            exchange.api("GET", "/v1/venue")
            longest_s = max(longest_s, time.perf_counter() - asked_s)
            time.sleep(PROBE_S)
        return *work.result(), longest_s


def measure_load(exchange: Exchange, accounts: int) -> Iterator[Row]:
    rows = (f"A{number:05X},customer-{number},pw{number},{number}.50\n" for number in range(accounts))
    sheet = ("name,id,password,USD\n" + "".join(rows)).encode()
    for label, count in (("bulk load at hash cost 4", "new_accounts"), ("the same file again", "known_accounts")):
        answer, seconds, longest_s = with_longest_wait(exchange, "POST", "/v1/load?hash_cost=4", sheet)
        assert answer[count] == accounts
        yield Row(f"{label}, {accounts:,} accounts", seconds, "s")
        yield Row(f"{label}, longest wait of another call", longest_s * 1e3, "ms")
    last = accounts - 1
    assert exchange.balances(f"customer-{last}")["USD"]["total"] == f"{last}.50"
    exchange.login(f"A{last:05X}", f"pw{last}")


def measure_events(exchange: Exchange, expected: int) -> Row:
    started_s = time.perf_counter()
    count, page = 0, {"next": 0, "head": 1}
    while page["next"] < page["head"]:
        page = exchange.api("GET", f"/v1/events?limit=10000&after={page['next']}")
        count += len(page["events"])
    assert count == expected
    return Row("back office", count / (time.perf_counter() - started_s), "events/s")


def add_instruments(exchange: Exchange, count: int) -> None:
    with (exchange.path / "gapless.toml").open("a") as file:
        for number in range(count):
            file.write(f'[[assets]]\nname = "S{number}"\ndecimals = 0\n')
            file.write(f'[[instruments]]\nsymbol = "S{number}"\nbase = "S{number}"\nquote = "USD"\n')


def rows(run: Run) -> Iterator[Row]:
    accounts, instruments = (1_000, 100) if run.quick else (100_000, 5_000)
    exchange = Exchange(run.directory / "exchange", accounts={"hash_cost": 13}, engine={"segment_kb": 65_536})
    add_instruments(exchange, instruments)
    try:
        for label in ("first start", "restart"):
            exchange.down()
            started_s = time.perf_counter()
            exchange.up()
            yield Row(f"{label} with {instruments:,} instruments", time.perf_counter() - started_s, "s")
        assert len(exchange.api("GET", "/v1/instruments")) >= instruments
        yield from measure_load(exchange, accounts)
        yield measure_events(exchange, accounts)
    finally:
        exchange.down()

"""Many accounts with keys, and many sessions on few accounts."""

import time
from collections.abc import Iterator

from bench import Row, Run, rig
from gapless.roles.admin.api.keys import MAX_KEYS_AT_ONCE
from gapless.runtime.host import allow_many_files
from gapless_protocol import soup
from tests.exchange import Exchange
from tests.wire import Client, cancel, enter, query

PAIRS = 50  # orders and their cancels, from each session in each round


def load(exchange: Exchange, prefix: str, count: int) -> list[str]:
    names = [f"{prefix}{number}@customers.example" for number in range(count)]
    sheet = "name,USD\n" + "".join(f"{name},1000000\n" for name in names)
    exchange.api("POST", f"/v1/load?batch={prefix}&create_accounts=true", sheet.encode())
    return names


def add_keys(exchange: Exchange, names: list[str]) -> list[dict]:
    batches = (names[first : first + MAX_KEYS_AT_ONCE] for first in range(0, len(names), MAX_KEYS_AT_ONCE))
    return [key for batch in batches for key in exchange.api("POST", "/v1/keys", {"accounts": batch})]


def log_in(exchange: Exchange, keys: list[dict]) -> list[Client]:
    clients = []
    for key in keys:
        clients.append(exchange.connect())
        clients[-1].send(soup.login_request(key["key"], key["secret"], "", 0))
    return [client.await_login() for client in clients]


def many_accounts(exchange: Exchange, count: int) -> Iterator[Row]:
    names = load(exchange, "a", count)
    started_s = time.perf_counter()
    keys = add_keys(exchange, names)
    yield Row(f"a key for each of {count:,} accounts, at hash cost 4", time.perf_counter() - started_s, "s")
    exchange.down()
    started_s = time.perf_counter()
    exchange.up()
    yield Row(f"restart with {count:,} accounts and keys", time.perf_counter() - started_s, "s")
    sample = keys[:: max(count // 200, 1)]
    started_s = time.perf_counter()
    for key in sample:
        exchange.login(key["key"], key["secret"]).close()
    yield Row(f"login by key among {count:,}", (time.perf_counter() - started_s) / len(sample) * 1e3, "ms")


def many_sessions(exchange: Exchange, accounts: int, each: int, rounds: int) -> Iterator[Row]:
    names = load(exchange, "s", accounts)
    keys = [key for _ in range(each) for key in add_keys(exchange, names)]
    what = f"{len(keys):,} sessions on {accounts} accounts"
    started_s = time.perf_counter()
    clients = log_in(exchange, keys)
    yield Row(f"{what}, all log in", time.perf_counter() - started_s, "s")
    for client in clients:
        client.drain()
    refs = [range(first, first + PAIRS) for first in range(1, rounds * PAIRS, PAIRS)]
    bursts = [b"".join(enter(ref, "B", 1, "1") + cancel(ref) for ref in some) + query() for some in refs]
    started_s = time.perf_counter()
    for burst in bursts:
        for client in clients:
            client.send(burst)
        for client in clients:
            assert bytes(client.payload()[0] for _ in range(2 * PAIRS + 1)) == b"AC" * PAIRS + b"Q"
    requests = 2 * PAIRS * rounds * len(clients)
    yield Row(f"{what}, read by one plain Python client", requests / (time.perf_counter() - started_s), "requests/s")


def rows(run: Run) -> Iterator[Row]:
    allow_many_files()
    with rig.running(run, {}) as exchange:
        yield from many_sessions(exchange, *((5, 4, 2) if run.quick else (100, 10, 10)))
        yield from many_accounts(exchange, 200 if run.quick else 100_000)

"""Stores a small exchange as the installed release leaves it, with what that release said of it.

At each release run `python -m tests.recovery.released`, and commit the new file. Never make an old one again.
"""

import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from gapless.config import home
from gapless.journal.account_database import Database
from gapless.tools.export.tables import COLUMNS
from tests.engine.venue import POST_ONLY, UNTIL_CANCELED, at_least, iceberg, self_trade, stop
from tests.exchange import Exchange, eventually
from tests.wire import MARKET, cancel, enter, mass_cancel, modify, replace

STORE = Path(__file__).with_name("stored")
TESTIMONY = "testimony.json"
NAMES = ("alice", "bob")
SETTINGS = {"engine": {"segment_kb": 16}, "archiver": {"checkpoint_reports": 20}, "feed": {"enabled": True}}
# Neither is data, and the log names the machine's paths.
LEFT_OUT = (".lock", ".log")


def output(exchange, *arguments):
    outcome = exchange.cli(*arguments)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout.splitlines()


def replay(exchange, name, count, session=""):
    client = exchange.login(name, session=session)
    return [client.payload().hex() for _ in range(count)]


def trade(exchange, first):
    """Each kind of order, of which some stay open. `first` is the first UserRefNum."""
    alice, bob = (exchange.login(name, sequence=0) for name in NAMES)
    for client, *packets in (
        (alice, enter(first, "B", 100, "99", client_id="kept", appendage=UNTIL_CANCELED)),
        (alice, enter(first + 1, "B", 90, "100", appendage=iceberg(20))),
        (alice, enter(first + 2, "B", 30, "100", display="N"), enter(first + 3, "B", 5, "120", appendage=stop("110"))),
        (bob, enter(first, "S", 30, "100", appendage=at_least(10)), enter(first + 1, "S", 5, MARKET)),
        (bob, enter(first + 2, "S", 40, "105", appendage=POST_ONLY), replace(first + 2, first + 3, 30, "104")),
        (bob, modify(first + 3, "T", 25), enter(first + 4, "B", 5, "104", appendage=self_trade("D"))),
        (bob, enter(first + 5, "S", 999_999, "100"), enter(first + 6, "S", 50, "20000", "BTC-USD")),
        (alice, enter(first + 4, "B", 20, "20000", "BTC-USD"), cancel(first, 80)),
        (alice, enter(first + 5, "B", 1, "50", "MSFT"), mass_cancel(first + 6, "MSFT")),
    ):
        client.send(*packets)
        client.drain()


def live_through_two_days(exchange):
    api = exchange.up().api
    api("POST", "/v1/assets", {"name": "BTC", "decimals": 8})
    bitcoin = {"symbol": "BTC-USD", "base": "BTC", "quote": "USD", "lot": "0.0001", "tick": "1"}
    api("POST", "/v1/instruments", bitcoin | {"taker_fee": "0.1%", "maker_fee": "-0.01%"})
    exchange.add_account("alice", USD=1_000_000)
    exchange.add_account("bob", USD=10_000, AAPL=1_000, BTC=2)
    api("PATCH", "/v1/accounts/bob", {"id": "customer-2", "max_open_orders": 50})
    trade(exchange, 1)
    api("POST", "/v1/day/end")
    api("POST", "/v1/day/start")
    api("POST", "/v1/instruments/AAPL/phase", {"phase": "opening"})
    trade(exchange, 1)
    api("POST", "/v1/instruments/AAPL/resume", {})
    eventually(lambda: Database(exchange.home.accounts_database).checkpoint(0))
    assert exchange.down() == [0]
    exchange.up()
    trade(exchange, 11)
    api("POST", "/v1/accounts/bob/withdrawals", {"asset": "USD", "amount": "12.34", "id": "paid-once"})


def testify(exchange):
    clients = {name: exchange.login(name, sequence=0) for name in NAMES}
    testimony = {
        "session": clients["alice"].session,
        "replays": {name: replay(exchange, name, client.sequence - 1) for name, client in clients.items()},
        "balances": {name: exchange.balances(name) for name in (*NAMES, "FEES")},
        "feed": output(exchange, "tail", "--no-follow", "--json"),
    }
    assert exchange.down() == [0]
    return testimony | {"exports": {table: output(exchange, "export", table) for table in COLUMNS}}


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(LEFT_OUT) else member


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory)
        for name in (home.SECRET_FILE, home.ADMIN_TOKEN_FILE, home.READ_TOKEN_FILE):
            (path / name).write_text(f"this-{name}-is-public-and-only-for-tests\n")
        exchange = Exchange(path, **SETTINGS)
        try:
            live_through_two_days(exchange)
            (path / TESTIMONY).write_text(json.dumps(testify(exchange), indent=1))
        finally:
            exchange.down()
        with tarfile.open(STORE / f"{version('gapless')}.tar.xz", "x:xz") as archive:
            archive.add(path, ".", filter=anonymous)


if __name__ == "__main__":
    main()

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.roles.admin.errors import InvalidError, UnknownNameError
from gapless.rpc.web_keys import WebKeys
from tests.exchange import PASSWORD, eventually
from tests.wire import LoginRejectedError, enter

EXAMPLE_SERVICE = Path(__file__).parents[2] / "examples" / "account_service.py"


def add_key(exchange, account, kind="ouch", **settings):
    made = exchange.api("POST", f"/v1/accounts/{account}/keys", {"kind": kind, **settings})
    return made["key"], made["secret"]


def web_key(home, name):
    return asyncio.run(WebKeys(home).fetch(name))


def kinds_of(client):
    return "".join(message.kind for message in client.drain()).removeprefix("S")


@contextmanager
def own_service(exchange):
    with subprocess.Popen([sys.executable, EXAMPLE_SERVICE, exchange.path], stdout=subprocess.PIPE) as service:
        try:
            assert service.stdout.readline() == b"ready\n"
            yield
        finally:
            service.terminate()


def test_keys_trade_side_by_side_on_one_balance(shared):
    own = shared.trader("sides", USD=250)
    made = json.loads(shared.cli("admin", "key", "add", "sides", "--kind", "ouch", "--json").stdout)
    asked = shared.metric("gateway", "gapless_snapshot_requests_total")
    first, second = shared.login(made["key"].lower(), made["secret"]), shared.login(*add_key(shared, "sides"))
    assert shared.metric("gateway", "gapless_snapshot_requests_total") == asked + 2
    reader = shared.login(*add_key(shared, "sides", read_only=True))
    heard = []
    for client in (reader, own, first, second):
        client.send(enter(1, "B", 1, "100"))
        heard.append(kinds_of(client))
    assert heard == ["J", "A", "A", "J"]
    listed = json.loads(shared.cli("admin", "key", "list", "sides", "--json").stdout)
    assert [(key["read_only"], key["connected"], "secret" in key) for key in listed] == [
        (False, True, False),
        (False, True, False),
        (True, True, False),
    ]
    page = shared.api("GET", "/v1/keys?account=sides&limit=2")
    assert page["keys"] + shared.api("GET", f"/v1/keys?account=sides&after={page['next']}")["keys"] == listed


def test_a_secret_opens_only_its_own_key(shared):
    for name in ("mine", "yours"):
        shared.add_account(name)
    rows = shared.cli("admin", "key", "add-many", "mine", "yours").stdout.splitlines()[1:]
    (_, key, secret), (_, other, _) = map(str.split, rows)
    for login in [(key, PASSWORD), ("mine", secret), ("yours", secret), (other, secret)]:
        with pytest.raises(LoginRejectedError, match="wrong user name or password"):
            shared.login(*login)
    for call in [("/v1/accounts", {"name": key, "password": "x"}), ("/v1/load", f"name,password\n{key},x\n".encode())]:
        with pytest.raises(Refusal, match="is taken"):
            shared.api("POST", *call)
    shared.login(key, secret)


def test_networks_hold_at_the_login_and_afterwards(shared):
    shared.add_account("nets")
    key, secret = add_key(shared, "nets", networks=["10.0.0.0/8, ::1"])
    with pytest.raises(LoginRejectedError, match=r"may not be used from 127\.0\.0\.1"):
        shared.login(key, secret)
    assert shared.cli("admin", "key", "set", key, "--networks", "127.0.0.0/8").returncode == 0
    client = eventually(lambda: try_login(shared, key, secret))
    shared.api("PATCH", f"/v1/keys/{key}", {"networks": ["10.1.2.3"]})
    assert client.last_words()[-1] == ("+", b"the key may not be used from 127.0.0.1")
    for bad in ("10.1.2.3/8", "example.test", "", "fe80::%eth0/64"):
        with pytest.raises(InvalidError, match="networks"):
            add_key(shared, "nets", networks=[bad])
    with pytest.raises(UnknownNameError):
        shared.api("DELETE", "/v1/keys/nets")


def try_login(exchange, *login, **resume):
    try:
        return exchange.login(*login, **resume)
    except LoginRejectedError:
        return None


@pytest.mark.long
def test_a_revocation_reaches_every_gateway_and_partition(make_exchange):
    exchange = make_exchange(partitions=2).up()
    other = exchange.second_gateway()
    try:
        exchange.add_account("ann", USD=1000)
        key, secret = add_key(exchange, "ann", cancel_on_disconnect=True)
        own, clients = other.login("ann"), [other.login(key, secret, partition) for partition in (0, 1)]
        with pytest.raises(LoginRejectedError, match="another gateway has the account"):
            exchange.login(*add_key(exchange, "ann", read_only=True))
        for client, symbol in [(own, "AAPL"), (clients[0], "AAPL"), (clients[1], "MSFT")]:
            client.send(enter(1, "B", 1, "100", symbol))
            assert kinds_of(client) == "A"
        assert exchange.cli("admin", "key", "revoke", key).stdout == f"revoked {key}\n"
        assert [client.last_words()[-1] for client in clients] == [("+", b"the key is revoked")] * 2
        eventually(lambda: exchange.balances("ann")["USD"]["held"] == "100.00")
        assert kinds_of(own) == ""
        assert not try_login(exchange, key, secret)
    finally:
        other.down()


@pytest.mark.long
def test_secrets_survive_a_backup_and_are_written_nowhere(exchange, tmp_path):
    exchange.add_account("ann")
    exchange.down()
    shutil.copytree(exchange.home.accounts_database.parent, tmp_path / "older")
    exchange.up()
    made = {kind: add_key(exchange, "ann", kind) for kind in ("ouch", "fix", "web")}
    assert web_key(exchange.home, made["web"][0]).secret == made["web"][1]
    assert [web_key(exchange.home, name) for name in ("ann", made["fix"][0], "nobody")] == [None] * 3
    exchange.login(*made["ouch"])
    assert exchange.cli("backup", tmp_path / "copy").returncode == 0
    shown = json.dumps(exchange.api("GET", "/v1/changes"))
    exchange.down()
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for key, secret in made.values():
        assert key in shown
        assert not any(secret.encode() in data for data in [*files, shown.encode()])

    shutil.rmtree(exchange.home.accounts_database.parent)
    shutil.copytree(tmp_path / "older", exchange.home.accounts_database.parent)
    exchange.up()
    with pytest.raises(LoginRejectedError, match="lost with the account database"):
        exchange.login(*made["ouch"])
    with pytest.raises(Refusal, match="lost with the account database"):
        web_key(exchange.home, made["web"][0])
    assert "lacks the secrets of 3 keys" in exchange.log()
    exchange.down()

    shutil.rmtree(exchange.home.accounts_database.parent)
    shutil.copytree(Home(tmp_path / "copy").accounts_database.parent, exchange.home.accounts_database.parent)
    (exchange.path / "secret").rename(exchange.path / "secret.old")
    (exchange.path / "secret").write_text("n" * 64)
    exchange.reload()
    exchange.up().login(*made["ouch"])
    assert web_key(exchange.home, made["web"][0]).secret == made["web"][1]
    exchange.api("DELETE", f"/v1/keys/{made['web'][0]}")
    assert web_key(exchange.home, made["web"][0]) is None
    with closing(sqlite3.connect(exchange.home.accounts_database)) as database:
        assert not database.execute("SELECT * FROM credentials WHERE hash LIKE 'aesgcm%'").fetchall()


@pytest.mark.long
def test_keys_work_with_an_account_service_that_knows_nothing_of_them(make_exchange):
    exchange = make_exchange(accounts={"built_in": False})
    with own_service(exchange):
        exchange.up().add_account("ann", USD=100)
        client = exchange.login(*add_key(exchange, "ann", read_only=True))
        client.send(enter(1, "B", 1, "1"))
        assert kinds_of(client) == "J"
        key, secret = add_key(exchange, "ann", "web")
        exchange.down()
        found = web_key(exchange.up().home, key)
        assert (found.secret, found.account.name) == (secret, "ann")
        assert not any(secret.encode() in path.read_bytes() for path in exchange.path.rglob("*.db*"))

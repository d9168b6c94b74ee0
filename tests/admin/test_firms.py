"""Long names, closing, firms, and what each key can reach."""

import json
from contextlib import aclosing
from urllib.parse import quote

import pytest

from gapless.errors import Refusal
from gapless.roles.admin.errors import InvalidError
from gapless_protocol import soup
from gapless_protocol.client import Client, LoginError, follow_firm
from gapless_protocol.codecs import ouch
from tests.admin.test_keys import add_key, kinds_of, own_service, try_login
from tests.exchange import PASSWORD, eventually
from tests.wire import LoginRejectedError, cancel, enter, mass_cancel, query, replace

EMAIL = "Mary.O'Neil+desk@" + "x" * 42 + ".test"
pytestmark = pytest.mark.long
UUID = "123e4567-e89b-12d3-a456-426614174000"


def log_in_for(exchange, key, customer, partition=0):
    client = exchange.connect(partition)
    client.send(soup.login_request(*key, customer=customer))
    return client.await_login()


def join(exchange, name, firm):
    exchange.api("PATCH", f"/v1/accounts/{name}", {"firm": firm})


async def take(exchange, key, count, **resume):
    async with aclosing(follow_firm(exchange.settings.gateway.listen, *key, **resume)) as copies:
        return [await anext(copies) for _ in range(count)]


async def test_a_long_name_works_wherever_a_name_does(shared):
    assert len(EMAIL) == 64
    assert shared.cli("admin", "account", "add", EMAIL, "--password-stdin", stdin=PASSWORD).returncode == 0
    sheet = f"name;USD;AAPL\n{EMAIL.upper()};500;0\n{UUID};0;5\n".encode()
    assert shared.api("POST", f"/v1/load?batch={'b' * 32}&create_accounts=true", sheet)["new_accounts"] == 1
    assert shared.api("GET", f"/v1/accounts/{quote(EMAIL.lower(), safe='')}")["name"] == EMAIL
    for name, error in [(EMAIL.swapcase(), "is taken"), (f"{EMAIL}x", "up to 64"), ("+1", "up to 64"), ("é", "ASCII")]:
        with pytest.raises(Refusal, match=error):
            shared.api("POST", "/v1/accounts", {"name": name})
    with pytest.raises(InvalidError, match="rounded by a spreadsheet"):
        shared.api("POST", "/v1/load", b"name,password\n1.23457E+11,pw\n")
    async with Client(shared.settings.gateway.listen, *add_key(shared, UUID)) as seller:
        await seller.sell("AAPL", 1, 90)
    bought = shared.cli("order", EMAIL.lower(), "buy", "AAPL", 1, 90, "--password-stdin", "--json", stdin=PASSWORD)
    assert json.loads(bought.stdout)["status"] == "filled"
    trades = shared.cli("export", "trades").stdout
    assert EMAIL in trades
    assert UUID in trades
    eventually(lambda: f'"account":"{UUID}","key":' in shared.log())


@pytest.mark.parametrize("partitions", [1, 2])
def test_an_account_closes_once_it_is_empty(make_exchange, partitions):
    exchange = make_exchange(partitions=partitions).up()
    exchange.add_account("ann", USD=100)
    exchange.add_account("bob", MSFT=1)
    key, last = add_key(exchange, "ann"), partitions - 1
    ann, bob = exchange.login(*key, last), exchange.login("bob", partition=last)
    ann.send(enter(1, "B", 1, "100", "MSFT"))
    ann.drain()
    with pytest.raises(Refusal, match="has open orders"):
        exchange.api("DELETE", "/v1/accounts/ann")
    bob.send(enter(1, "S", 1, "100", "MSFT"))
    bob.drain()
    with pytest.raises(Refusal, match="it has 1 MSFT"):
        exchange.api("DELETE", "/v1/accounts/ann")
    exchange.api("POST", "/v1/accounts/ann/withdrawals", {"asset": "MSFT", "amount": 1})
    assert exchange.cli("admin", "account", "close", "ann").stdout == "closed ann\n"
    ann.last_words()
    assert not try_login(exchange, *key)
    for call in [
        ("POST", "/v1/accounts/ann/deposits", {"asset": "USD", "amount": 1}),
        ("POST", "/v1/load?batch=late", b"name,USD\nann,1\n"),
        ("POST", "/v1/accounts/ann/keys", {}),
        ("PATCH", "/v1/accounts/ann", {"suspended": False}),
    ]:
        with pytest.raises(Refusal, match="ann is closed"):
            exchange.api(*call)
    with pytest.raises(Refusal, match="stays open"):
        exchange.api("DELETE", "/v1/accounts/FEES")
    assert not exchange.api("POST", "/v1/accounts/ann/reopen")["closed"]
    eventually(lambda: try_login(exchange, *key))


async def test_a_firm_follows_its_accounts_and_no_others_and_resumes(exchange):
    exchange.add_account("acme")
    reader = add_key(exchange, "acme", read_only=True, for_firm=True)
    exchange.api("POST", "/v1/load", f"name,password,firm,USD\n{UUID},{PASSWORD},acme,1000\n".encode())
    inside, outside = exchange.login(UUID), exchange.trader("other", AAPL=10)
    inside.send(enter(1, "B", 3, "100"), replace(1, 2, 3, "101"), enter(3, "B", 999, "100"))
    own = inside.drain()
    outside.send(enter(1, "S", 1, "101"), enter(2, "S", 1, "200"))
    outside.drain()
    inside.send(cancel(2))
    own = [message.raw for message in own + inside.drain() if message.kind != "S"]
    join(exchange, UUID, "")
    inside.send(enter(4, "B", 1, "1"))
    inside.drain()
    join(exchange, "other", "ACME")
    outside.send(cancel(2))
    outside.drain()

    copies = await take(exchange, reader, 6)
    assert [copy.message for copy in copies[:5]] == own
    assert [(copy.account, copy.kind, copy.side, copy.lots, copy.price // 10_000) for copy in copies] == [
        (UUID, "A", "buy", 3, 100),
        (UUID, "U", "buy", 3, 101),
        (UUID, "J", "buy", 999, 100),
        (UUID, "E", "buy", 1, 101),
        (UUID, "C", "buy", 2, 101),
        ("other", "C", "sell", 1, 200),
    ]
    assert {copy.symbol for copy in copies} == {"AAPL"}
    assert copies[0].order_id == copies[4].order_id != 0
    exchange.down()
    exchange.up()
    assert await take(exchange, reader, 3, session=copies[3].session, sequence=copies[3].sequence) == copies[3:]
    with pytest.raises(LoginError, match="wrong user name"):
        await take(exchange, (reader[0], "wrong"), 1)
    assert exchange.cli("audit", "--rematch").returncode == 0
    assert len(exchange.api("GET", "/v1/history/fills")["items"]) == 2


def test_each_key_against_other_accounts(shared):
    for firm in ("north", "south"):
        shared.add_account(firm, USD=1)
        shared.add_account(f"{firm}-1", USD=100)
        join(shared, f"{firm}-1", firm)
    lone = shared.trader("lone", USD=100)
    lone.send(enter(1, "B", 1, "7"))
    lone.drain()
    keys = {
        (owner, for_firm, read_only): add_key(shared, owner, for_firm=for_firm, read_only=read_only)
        for owner in ("north", "north-1", "south")
        for for_firm in (False, True)
        for read_only in (False, True)
    }
    for (owner, for_firm, read_only), key in keys.items():
        for customer in ("north", "north-1", "south-1", "lone", "FEES", "nobody", key[0], "firm:3:2"):
            if for_firm and not read_only and customer == f"{owner}-1":
                log_in_for(shared, key, customer).close()
            else:
                with pytest.raises(LoginRejectedError, match=r"'A', .*(no account of that name|only a firm's)"):
                    log_in_for(shared, key, customer)
        client = shared.login(*key)
        lone.send(replace(ref := lone.next_ref() - 1, ref + 1, 1, "7"))
        assert kinds_of(lone) == "U"
        client.send(cancel(ref + 1), enter(1, "B", 1, "0.5"), mass_cancel(2), query())
        while (message := client.payload())[0] != ouch.QUERIED:
            if message[0] == ouch.COPY:
                assert for_firm
                assert ouch.copy_account(message, 0).decode().strip() in (owner, f"{owner}-1")
        assert kinds_of(lone) == ""
    with pytest.raises(LoginRejectedError, match="only a firm's trading key"):
        log_in_for(shared, ("north", PASSWORD), "north-1")
    with pytest.raises(LoginRejectedError, match="wrong user name or password"):
        log_in_for(shared, (keys["north", True, False][0], "guess"), "north-1")
    assert not [key for key in shared.api("GET", "/v1/keys")["keys"] if ":" in key["key"]]


async def test_a_backend_trades_for_its_customers_until_that_is_ended(make_exchange):
    exchange = make_exchange(partitions=2).up()
    exchange.api("POST", "/v1/accounts", {"name": "site"})
    names = [f"user{number}@site.test" for number in range(3)]
    sheet = "name,firm,USD\n" + "".join(f"{name},site,100\n" for name in names)
    exchange.api("POST", "/v1/load", sheet.encode())
    key, spare = (add_key(exchange, "site", for_firm=True) for _ in range(2))
    async with Client(exchange.settings.gateway.listen, *key, account=names[0].upper()) as client:
        await client.buy("MSFT", 1, 60)
    assert [exchange.balances(name)["USD"]["held"] for name in names[:2]] == ["60.00", "0"]
    clients = [log_in_for(exchange, *login) for login in zip((key, key, spare), names, (0, 1, 1), strict=True)]
    for client, call, cause in zip(
        clients,
        [
            ("PATCH", f"/v1/accounts/{names[0]}", {"firm": ""}),
            ("DELETE", f"/v1/keys/{key[0]}"),
            ("PATCH", "/v1/accounts/site", {"suspended": True}),
        ],
        [b"the key is revoked", b"the key is revoked", b"the firm is suspended"],
        strict=True,
    ):
        client.drain()
        exchange.api(*call)
        assert client.last_words()[-1] == ("+", cause)
    with pytest.raises(LoginRejectedError, match="the firm is suspended"):
        log_in_for(exchange, spare, names[2])


def test_a_firm_trades_with_an_account_service_that_knows_nothing_of_firms(make_exchange):
    exchange = make_exchange(accounts={"built_in": False})
    with own_service(exchange):
        exchange.up().add_account("site")
        exchange.api("POST", "/v1/accounts", {"name": UUID, "firm": "site"})
        client = log_in_for(exchange, add_key(exchange, "site", for_firm=True), UUID)
        client.send(enter(1, "B", 1, "1"))
        assert kinds_of(client) == "J"
        assert exchange.api("GET", f"/v1/accounts/{UUID}")["connected"]

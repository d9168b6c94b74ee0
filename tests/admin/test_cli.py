import http.client
import json
import os
import pwd
import socket
from concurrent.futures import ThreadPoolExecutor

from gapless.config.fields import split_address
from tests.exchange import PASSWORD, eventually
from tests.wire import enter


def admin(exchange, *words, stdin=""):
    done = exchange.cli("admin", *words, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refused(exchange, *words, stdin=""):
    done = exchange.cli("admin", *words, stdin=stdin)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def test_accounts_money_and_halts(exchange):
    admin(exchange, "account", "add", "alice", "--id", "desk 7/{a}", "--password-stdin", stdin=PASSWORD + "\r\n")
    zeros = {"total": "0", "held": "0", "available": "0"}
    assert json.loads(admin(exchange, "balances", "alice", "--json")) == {"USD": zeros}
    admin(exchange, "deposit", "desk 7/{a}", "USD", "1200")
    admin(exchange, "withdraw", "ALICE", "usd", "200")
    assert admin(exchange, "balances", "alice", "--json") == (
        '{"USD": {"total": "1000.00", "held": "0", "available": "1000.00"}}\n'
    )
    alice = exchange.login("alice")
    assert admin(exchange, "halt", "AAPL") == "AAPL is halted\n"
    alice.send(enter(1, "B", 10, "10"))
    assert alice.read().kind == "J"
    assert admin(exchange, "resume", "AAPL") == "AAPL is trading\n"
    alice.send(enter(2, "B", 10, "10"))
    assert alice.read().kind == "A"
    assert "900.00 USD is available" in refused(exchange, "withdraw", "alice", "USD", "901")
    assert "allowed: 0.0001 to" in refused(exchange, "deposit", "alice", "USD", "-5")
    assert "no account 'bob'" in refused(exchange, "balances", "bob")


def test_the_other_commands_and_the_record_of_who_made_them(exchange):
    exchange.trader("bob", USD=100).send(enter(1, "B", 1, "10", client_id="\x1b[2J"))
    listing = eventually(lambda: admin(exchange, "order", "list", "--account", "bob").splitlines()[1:])
    assert r"'\x1b[2J'" in listing[0]
    assert admin(exchange, "order", "cancel", "--all") == "canceled 1\n"
    admin(exchange, "asset", "add", "EUR", "4")
    admin(exchange, "instrument", "add", "AAPL.E", "AAPL", "EUR", "--taker-fee", "0.1%", "--maker-fee=-0.0001")
    admin(exchange, "account", "set", "bob", "--max-rate", "50", "--cancel-on-disconnect")
    admin(exchange, "venue", "set", "--no-withdrawals")
    assert "frozen" in refused(exchange, "withdraw", "bob", "USD", "1")
    assert "type=transfer" in admin(exchange, "events", "--account", "bob")
    record = [json.loads(line) for line in admin(exchange, "changes", "--json").splitlines()]
    ours = [change for change in record if change["actor"].endswith(pwd.getpwuid(os.getuid()).pw_name)]
    assert [change["action"] for change in ours] == ["cancel", "asset", "instrument", "account", "venue"]
    assert ours[2]["values"]["maker_fee"] == "-0.0001"
    assert ours[3]["values"]["cancel_on_disconnect"] is True


def test_a_transfer_without_an_answer_prints_its_id(make_exchange):
    exchange = make_exchange()
    assert "is the exchange up?" in refused(exchange, "deposit", "bob", "USD", "1")
    with socket.create_server(split_address(exchange.settings.admin.listen)) as mute, ThreadPoolExecutor(1) as pool:
        said = pool.submit(refused, exchange, "deposit", "bob", "USD", "1")
        with mute.accept()[0] as connection, connection.makefile("rb") as request:
            body = request.read(int(http.client.parse_headers(request.readline() and request)["Content-Length"]))
    assert f"--id {json.loads(body)['id']}" in said.result()

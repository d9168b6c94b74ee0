import json

from tests.exchange import PASSWORD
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

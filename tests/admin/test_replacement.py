import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from gapless.roles.admin.errors import UnavailableError, UnknownNameError
from tests.exchange import PASSWORD
from tests.wire import enter

pytestmark = pytest.mark.long

EXAMPLE = (Path(__file__).parents[2] / "examples" / "account_service.py").read_text()
# A fault planted in the example: what to replace, with what, and the claim that must then fail.
FAULTS = [
    ('raise ConnectionError("the peer has another secret")', "pass", "it answers no one without the secret"),
    ("password.encode().upper()", "password.encode().lower() + str(password.isupper()).encode()", "it ignores letter"),
    ('{"denied": "wrong user name or password"}', "{}", "it denies a wrong password"),
    (
        "return await archiver.receive()",
        "head, blob = await archiver.receive(); head['result']['position']['seq'] -= 2; return head, blob",
        "its snapshot, fast-forwarded",
    ),
]


@contextlib.contextmanager
def replacement(exchange, source):
    source = source.replace("COST = 13", "COST = 4")
    with subprocess.Popen([sys.executable, "-c", source, exchange.path], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield
        finally:
            process.terminate()


def conform(exchange, *options):
    return exchange.cli("conform", "alice", "--password-stdin", *options, stdin=PASSWORD)


def test_the_built_in_service_conforms_even_when_stale(make_exchange):
    exchange = make_exchange(accounts={"lag_ms": 1500}).up()
    exchange.trader("alice", USD=100).send(enter(1, "B", 1, "10"))
    exchange.api("POST", "/v1/accounts/alice/deposits", {"asset": "AAPL", "amount": "5"})
    done = conform(exchange, "--set-passwords")
    assert (done.returncode, done.stdout.count("ok  ")) == (0, 8), done.stdout + done.stderr


def test_the_example_takes_its_place_and_planted_faults_are_caught(make_exchange):
    exchange = make_exchange(accounts={"built_in": False}).up()
    with pytest.raises(UnavailableError, match="was not created"):
        exchange.add_account("alice")
    with pytest.raises(UnknownNameError):
        exchange.balances("alice")
    with replacement(exchange, EXAMPLE):
        alice = exchange.trader("alice", USD=100)
        alice.send(enter(1, "B", 1, "10"), enter(2, "B", 1, "10"))
        assert [message.kind for message in alice.drain()] == ["A", "A"]
        done = conform(exchange, "--set-passwords")
        assert done.returncode == 0, done.stdout + done.stderr
    for right, wrong, claim in FAULTS:
        assert right in EXAMPLE
        with replacement(exchange, EXAMPLE.replace(right, wrong)):
            exchange.api("PUT", "/v1/accounts/alice/password", {"password": PASSWORD})
            exchange.api("POST", "/v1/accounts/alice/deposits", {"asset": "USD", "amount": "1"})
            done = conform(exchange)
        assert (done.returncode, f"FAIL {claim}" in done.stdout) == (1, True), done.stdout + done.stderr

"""A store that is missing, or is an older copy, is noticed. Nothing trades on it, and nothing is discarded."""

import shutil
import signal

import pytest

from gapless.journal import continuity
from gapless.rpc.accounts import SetPasswords
from tests.exchange import eventually
from tests.journal.venue import contents
from tests.recovery.released import STORE
from tests.system.flow import call_accounts
from tests.wire import LoginRejectedError

pytestmark = pytest.mark.long


def assert_refused(exchange, cause, *commands):
    for command in commands:
        outcome = exchange.cli(*command.split())
        assert outcome.returncode == 1, command
        assert cause in outcome.stdout + outcome.stderr, command


def put_back(copy, directory):
    shutil.rmtree(directory)
    shutil.copytree(copy, directory)


@pytest.mark.parametrize("partition", [0, 1])
def test_a_missing_journal_does_not_start(make_exchange, tmp_path, partition):
    exchange = make_exchange(partitions=partition + 1).up()
    exchange.add_account("alice", USD=1000)
    exchange.down()
    volume = exchange.path / ("partition-1" if partition else "journal")
    volume.rename(tmp_path / "away")
    before = contents(exchange.path)
    assert_refused(exchange, "journal is missing or empty", "up", "doctor", "audit")
    assert not volume.exists()
    volume.mkdir()  # a mount point, with nothing mounted
    assert_refused(exchange, "journal is missing or empty", f"engine --partition {partition}")
    assert contents(exchange.path) == before
    put_back(tmp_path / "away", volume)
    assert exchange.up().balances("alice")["USD"]["total"] == "1000.00"


def test_a_directory_of_the_first_release_is_protected_too(make_exchange):
    exchange = make_exchange()
    settings = (exchange.path / "gapless.toml").read_text()
    shutil.unpack_archive(STORE / "0.1.0.tar.xz", exchange.path)
    (exchange.path / "gapless.toml").write_text(settings)
    assert {seen.path for seen in continuity.sightings(exchange.home)} == {
        str(exchange.home.accounts_database),
        str(exchange.home.feed),
    }
    shutil.rmtree(exchange.home.journal)
    assert_refused(exchange, "journal is missing or empty", "up")


@pytest.mark.parametrize("topology", ["split", "colocated"])
def test_an_older_journal_starts_only_frozen_and_on_request(make_exchange, tmp_path, topology):
    exchange = make_exchange(topology=topology).up()
    exchange.add_account("alice", USD=1000)
    shutil.copytree(exchange.home.journal, tmp_path / "older", ignore=shutil.ignore_patterns("spare*"))
    exchange.api("POST", "/v1/accounts/alice/withdrawals", {"asset": "USD", "amount": "900"})
    exchange.down()
    put_back(tmp_path / "older", exchange.home.journal)
    assert_refused(exchange, "an older copy", "up", "doctor", "audit", "repair", f"backup {tmp_path / 'backup'}")
    assert exchange.cli("repair", "--accept-loss").returncode == 0
    venue = exchange.up().api("GET", "/v1/venue")
    assert (venue["mode"], venue["withdrawals"]) == ("halted", False)
    exchange.login("alice")
    assert exchange.cli("audit").returncode == 0


def test_with_a_volume_for_each_role_an_empty_engine_is_frozen(make_exchange, tmp_path):
    exchange, engine_volume = make_exchange(), tmp_path / "engine"
    shutil.copytree(exchange.path, engine_volume)
    shutil.copytree(exchange.path, tmp_path / "empty")

    def start_engine(volume):
        own, exchange.path = exchange.path, volume
        exchange.spawn("engine")
        exchange.path = own

    start_engine(engine_volume)
    exchange.spawn("accounts")
    exchange.wait_ready("engine", "archiver", "accounts")
    exchange.add_account("alice", USD=1000)
    exchange.kill("engine", signal.SIGTERM)
    start_engine(tmp_path / "empty")
    assert exchange.processes["accounts"].wait(60) == 1
    assert_refused(exchange, "journal is a new one", "accounts")
    assert exchange.cli("health", "accounts").returncode == 1
    eventually(lambda: exchange.api("GET", "/v1/venue")["withdrawals"] is False)
    assert exchange.api("GET", "/v1/venue")["mode"] == "halted"
    exchange.down()
    start_engine(engine_volume)
    exchange.spawn("accounts")
    exchange.spawn("gateway")
    exchange.wait_ready("accounts", "gateway")
    exchange.login("alice")


@pytest.mark.parametrize("database", ["older", "deleted"])
def test_a_replaced_password_never_works_again(exchange, tmp_path, database):
    accounts = exchange.home.accounts_database.parent
    exchange.add_account("alice")
    exchange.down()
    shutil.copytree(accounts, tmp_path / "older")
    exchange.up().api("PUT", "/v1/accounts/alice/password", {"password": "second"})
    exchange.down()
    put_back(tmp_path / "older", accounts) if database == "older" else shutil.rmtree(accounts)
    exchange.up()
    with pytest.raises(LoginRejectedError, match="lost with the account database"):
        exchange.login("alice")
    assert_refused(exchange, "lacks the current password of 1 accounts, such as ALICE", "health")
    exchange.api("PUT", "/v1/accounts/alice/password", {"password": "third"})
    exchange.login("alice", "third")
    assert exchange.cli("health", "accounts").returncode == 0


def test_a_password_left_by_a_failed_add_does_not_open_a_later_account(exchange):
    call_accounts(exchange, SetPasswords(plain={"alice": "left", "bob": "left"}, hashed={}))
    exchange.api("POST", "/v1/accounts", {"name": "Alice"})
    exchange.api("POST", "/v1/load?batch=one&create_accounts=true", b"name,USD\nbob,5\n")
    for name in ("alice", "bob"):
        with pytest.raises(LoginRejectedError, match="wrong user name or password"):
            exchange.login(name, "left")

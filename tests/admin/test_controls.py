"""An operator's control holds, whatever else is under way."""

import contextlib
import signal

import pytest

from gapless.domain import changes
from gapless.engine.edits import edit
from gapless.errors import Refusal
from gapless.journal import checkpoints
from gapless.journal.disk import Directory
from gapless.journal.history import History
from gapless.roles.admin.client import AdminClient
from gapless.rpc.accounts import ACCOUNTS, SetPasswords
from gapless.rpc.client import Client
from tests.admin.test_schedule import Venue
from tests.exchange import PASSWORD, eventually
from tests.wire import LoginRejectedError


def test_an_edit_leaves_alone_what_its_sender_had_not_seen():
    venue = Venue()
    ledger = venue.ledger
    venue.make(changes.AccountSet(1, "ann"))
    seen = ledger.venue, ledger.account(1).spec, ledger.instrument(1).spec
    venue.make(edit(seen[0], "a", mode="halted"), edit(seen[1], "a", blocked=True), edit(seen[2], "a", band=5))
    venue.make(edit(seen[0], "b", withdrawals=False), edit(seen[1], "b", max_rate=9), edit(seen[2], "b", tick=2))
    assert ledger.venue == changes.VenueSet("halted", withdrawals=False, actor="b")
    assert ledger.account(1).spec == changes.AccountSet(1, "ann", max_rate=9, blocked=True, actor="b")
    assert ledger.instrument(1).spec == changes.InstrumentSet(1, "A", 2, 1, 2, 1, band=5, actor="b")


def test_a_suspended_account_pays_out_only_if_that_is_meant(shared):
    shared.add_account("lee", USD=1000)
    shared.api("PATCH", "/v1/accounts/lee", {"suspended": True})
    withdrawal = {"asset": "USD", "amount": "400", "id": "0x" + "f" * 64 + ":" + '"' * 61}
    with pytest.raises(Refusal, match="lee is suspended"):
        shared.api("POST", "/v1/accounts/lee/withdrawals", withdrawal)
    done = shared.cli("admin", "withdraw", "lee", "USD", "400", "--id", withdrawal["id"], "--even-if-suspended")
    assert done.returncode == 0, done.stderr
    assert shared.api("POST", "/v1/accounts/lee/withdrawals", withdrawal)["repeated"]
    assert shared.balances("lee")["USD"]["total"] == "600.00"


def test_an_option_given_twice_is_refused(shared):
    done = shared.cli("admin", "order", "cancel", "--symbol", "AAPL", "--symbol", "MSFT")
    assert (done.returncode, "given twice" in done.stderr) == (2, True)


def test_an_actor_cannot_pass_for_the_exchange(make_exchange):
    exchange = make_exchange(schedule={"trading": "00:00", "closed": "00:00"}).up()
    AdminClient(exchange.home, "engine").call("POST", "/v1/instruments/AAPL/phase", {"phase": "trading"})
    AdminClient(exchange.home, "restore").call("PATCH", "/v1/venue", {"mode": "halted", "withdrawals": False})
    exchange.down()
    disk = Directory(exchange.home.journal)
    history = History(disk, *checkpoints.newest(disk, print))
    history.catch_up()
    assert not history.ledger.venue.is_after_loss()
    assert not history.ledger.instrument(1).phase_spec.yields_to_schedule()


def test_the_kill_switch_needs_no_archiver_and_the_api_comes_back_by_itself(shared):
    shared.add_account("kim")
    shared.kill("archiver", signal.SIGSTOP)
    try:
        assert shared.api("PATCH", "/v1/accounts/kim", {"blocked": True})["blocked"]
    finally:
        shared.kill("archiver", signal.SIGCONT)
    shared.kill("admin-api")
    eventually(lambda: shared.metric("engine", "gapless_admin_restarts_total") == 1)
    assert eventually(lambda: shared.cli("admin", "account", "unblock", "kim").stdout).startswith("kim: blocked no")


@pytest.mark.parametrize(
    ("name", "path", "body"), [("lost1", "/v1/accounts", {"name": "lost1"}), ("lost2", "/v1/load", b"name\nlost2\n")]
)
async def test_the_password_of_a_failed_try_opens_no_later_account(shared, name, path, body):
    service = Client(shared.home.secret, ACCOUNTS, shared.settings.accounts.listen)
    with contextlib.closing(service):
        await service.call(SetPasswords({name: PASSWORD}, {}))
    shared.api("POST", path, body)
    with pytest.raises(LoginRejectedError):
        shared.login(name)

import http.client
import json

import pytest

from gapless.config.fields import split_address
from gapless.errors import Refusal
from gapless.roles.admin import rights
from gapless.roles.admin.api import requests
from gapless.roles.admin.api.staff import RIGHTS
from gapless.roles.admin.client import AdminClient
from gapless.roles.admin.endpoints.catalog import ENDPOINTS
from gapless.roles.admin.errors import ForbiddenError, InvalidError, UnauthorizedError
from tests.exchange import eventually

# Apart from the product's own table, so that a slip there shows. Whatever is not here only reads.
ALLOWED = {
    "accounts": "add_account edit_account set_password load cancel_orders close_account reopen_account "
    "add_key add_keys edit_key revoke_key",
    "money": "split pay_dividend bust_trade deposit withdraw load edit_venue edit_account",
    "market": "edit_venue end_day start_day add_asset edit_asset add_instrument edit_instrument delist_instrument "
    "set_holiday set_hours reset_date set_phase resume cancel_orders advance_clock",
    "read": "",
}


def hire(exchange, name, *granted):
    token = exchange.api("POST", "/v1/staff", {"name": name, "rights": granted})["token"]
    (path := exchange.path.parent / f"{name}.token").write_text(token)
    return AdminClient(exchange.home, "somebody else", str(path)).call


def test_each_right_against_each_call(shared):
    assert set(rights.CALLS) == {" ".join(call) for call in ENDPOINTS}
    for right in RIGHTS:
        call = hire(shared, f"only-{right}", right)
        for (method, path), endpoint in ENDPOINTS.items():
            reads = method == "GET" and "staff" not in path
            may = right == "everything" or reads or endpoint.handler.__name__ in ALLOWED[right].split()
            # The unknown parameter keeps a call that is let in from changing anything.
            with pytest.raises(InvalidError if may else ForbiddenError):
                call(method, f"{path}?unknown=1")


def test_whoever_resets_passwords_cannot_make_money(shared):
    desk, treasury = hire(shared, "desk", "accounts"), hire(shared, "treasury", "money")
    desk("POST", "/v1/load", b"name,password,USD\nnew1,pw,0\n")
    desk("PUT", "/v1/accounts/new1/password", {"password": "other"})
    desk("POST", "/v1/orders/cancel", {"account": "new1"})
    shared.api("PATCH", "/v1/accounts/FEES", {"id": "house"})
    for call, *request in [
        (desk, "POST", "/v1/load", b"name,password,USD\nnew2,pw,5\n"),
        (desk, "POST", "/v1/load?batch=more", b"name,USD\nnew1,5\n"),
        (desk, "PUT", "/v1/accounts/fees/password", {"password": "mine"}),
        (desk, "PUT", "/v1/accounts/house/password", {"password": "mine"}),
        (desk, "PATCH", "/v1/accounts/FEES", {"id": "customer-7"}),
        (desk, "POST", "/v1/orders/cancel", {"all": True}),
        (treasury, "POST", "/v1/load", b"name,password,USD\nnew3,pw,5\n"),
        (treasury, "PATCH", "/v1/accounts/new1", {"suspended": False}),
        (treasury, "PATCH", "/v1/venue", {"mode": "halted"}),
        (hire(shared, "floor", "market"), "PATCH", "/v1/venue", {"withdrawals": True}),
    ]:
        with pytest.raises(ForbiddenError, match="needs the right"):
            call(*request)
    assert treasury("POST", "/v1/load?batch=more", b"name,USD\nnew1,5\n")["sums"] == {"USD": "5.00"}
    assert [event["actor"] for event in desk("GET", "/v1/events?account=new1")["events"]] == ["treasury"]
    assert rights.right_for_setting("credit") == rights.right_for_setting("maker_fee") == "money"
    assert set(requests.NewAccount.__struct_fields__) >= rights.HARMLESS_SETTINGS


@pytest.mark.long
@pytest.mark.parametrize("partitions", [1, 2])
def test_whoever_makes_keys_gets_none_for_the_taxes(make_exchange, partitions):
    exchange = make_exchange(partitions=partitions).up()
    desk = hire(exchange, "desk", "accounts")
    for name in ("tax", "agent", "plain"):
        exchange.add_account(name)
    exchange.api("PATCH", "/v1/accounts/tax", {"firm": "agent"})
    exchange.api("PATCH", "/v1/instruments/MSFT", {"tax_account": "tax"})
    key = exchange.api("POST", "/v1/accounts/tax/keys", {"networks": ["10.0.0.0/8"]})["key"]
    with pytest.raises(Refusal, match="stays open"):
        exchange.api("DELETE", "/v1/accounts/tax")
    for _ in ("listed", "delisted"):
        for request in [
            ("PUT", "/v1/accounts/tax/password", {"password": "mine"}),
            ("POST", "/v1/keys", {"accounts": ["plain", "tax"]}),
            ("PATCH", f"/v1/keys/{key}", {"networks": []}),
            ("POST", "/v1/accounts/agent/keys", {"for_firm": True}),
        ]:
            with pytest.raises(ForbiddenError, match="a tax account needs the right everything"):
                desk(*request)
        exchange.cli("admin", "instrument", "delist", "MSFT")
    assert [listed["symbol"] for listed in desk("GET", "/v1/instruments")] == ["AAPL"]
    desk("POST", "/v1/keys", {"accounts": ["plain"]})


def test_the_shared_token_cannot_pass_for_a_member(shared):
    hire(shared, "Kim", "money")
    with pytest.raises(Refusal, match="revoke it first"):
        hire(shared, "kim", "everything")
    with pytest.raises(InvalidError, match="rights"):
        hire(shared, "lee", "root")
    shared.add_account("kims")
    AdminClient(shared.home, "kim").call("POST", "/v1/accounts/kims/deposits", {"asset": "USD", "amount": "1"})
    assert shared.api("GET", "/v1/events?account=kims")["events"][0]["actor"] == "kim (admin.token)"


def test_a_token_revoked_in_mid_request_changes_nothing(shared):
    token = shared.api("POST", "/v1/staff", {"name": "slow", "rights": ["money"]})["token"]
    shared.add_account("slows")
    body = json.dumps({"asset": "USD", "amount": "1"}).encode()
    connection = http.client.HTTPConnection(*split_address(shared.settings.admin.listen), timeout=20)
    headers = {"Authorization": f"Bearer {token}", "Content-Length": str(len(body))}
    connection.request("POST", "/v1/accounts/slows/deposits", body[:5], headers)
    shared.api("DELETE", "/v1/staff/slow")
    connection.send(body[5:])
    assert connection.getresponse().status == 401
    connection.close()
    assert shared.balances("slows")["USD"]["total"] == "0"


@pytest.mark.long
def test_tokens_outlive_a_restart_reach_every_partition_and_are_stored_nowhere(make_exchange, tmp_path):
    exchange = make_exchange(partitions=2).up()
    token = exchange.cli("admin", "staff", "add", "ann@venue.test", "--rights", "market", "money").stdout.strip()
    (file := tmp_path / "ann.token").write_text(token)
    gone = hire(exchange, "gone", "everything")
    assert exchange.cli("admin", "staff", "revoke", "GONE").stdout == "revoked gone\n"
    exchange.down()
    exchange.up()
    with pytest.raises(UnauthorizedError):
        gone("GET", "/v1/venue")
    for partition, listed in enumerate(eventually(lambda: exchange.api("GET", "/v1/instruments"))):
        assert exchange.cli("admin", "halt", listed["symbol"], "--token-file", file).returncode == 0
        assert exchange.api("GET", f"/v1/changes?partition={partition}")["changes"][-1]["actor"] == "ann@venue.test"
    assert "needs the right everything" in exchange.cli("admin", "staff", "list", "--token-file", file).stderr
    assert [one["revoked"] for one in exchange.api("GET", "/v1/staff")] == [False, True]
    exchange.down()
    secret = token.rpartition(".")[2].encode()
    assert not [path for path in exchange.path.rglob("*") if path.is_file() and secret in path.read_bytes()]

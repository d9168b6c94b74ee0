"""Two web processes, one of them with TLS, in front of two gateways."""

import copy
import http.client
import shutil
import ssl
import subprocess
from functools import partial

import pytest
from msgspec.structs import replace

from gapless.config.ports import on_free_ports
from tests import wire
from tests.exchange import eventually
from tests.web.caller import Caller

pytestmark = [pytest.mark.long, pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")]


def test_any_web_process_serves_an_account_where_it_is(make_exchange, request):
    exchange = make_exchange(fix={"enabled": False}).up()
    second = exchange.second_gateway()
    request.addfinalizer(second.down)
    exchange.add_account("ALICE", USD=1_000)
    program = second.login("ALICE")
    certificate = exchange.path / "web.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=web"
    files = "-keyout", exchange.path / "web.key", "-out", certificate
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True)

    gateways = f"{exchange.settings.gateway.control},{second.settings.gateway.control}"
    plain = Caller(exchange, "ALICE")
    secure = copy.copy(plain)
    secure.connect = partial(http.client.HTTPSConnection, context=ssl.create_default_context(cafile=certificate))
    for caller, tls in ((plain, {}), (secure, {"tls_certificate": "web.pem", "tls_key": "web.key"})):
        settings = on_free_ports({})["web"] | tls | {"gateways": gateways}
        host = copy.copy(exchange)
        host.processes, host._clients, caller.address = {}, [], settings["listen"]
        host.spawn("web", **{f"GAPLESS_WEB__{name.upper()}": value for name, value in settings.items()})
        request.addfinalizer(host.down)
        host.settings = replace(host.settings, web=replace(host.settings.web, **settings))
        host.wait_ready("web")
        eventually(lambda host=host: host.metric("web", "gapless_web_gateways") == 2)

    order = plain.signed(symbol="AAPL", side="BUY", type="LIMIT", timeInForce="GTC", quantity=1, price=10)
    cancel_all = plain.signed(symbol="AAPL")
    assert plain.send("DELETE", "openOrders", cancel_all) == (200, [])
    assert plain.send("POST", "order", order)[1]["status"] == "NEW"
    assert secure.send("DELETE", "openOrders", cancel_all)[1]["code"] == -1022
    assert secure.balance("USD") == ("990.00", "10.00")
    program.send(wire.enter(1, "B", 1, "20"))  # it was not displaced
    eventually(lambda: plain.balance("USD") == ("970.00", "30.00"))

    second.kill("gateway")
    eventually(lambda: secure.order("BUY", 1, "5", newClientOrderId="after").get("code") not in (-1001, -1007))
    assert len(eventually(lambda: isinstance(found := plain.call("GET", "openOrders"), list) and found)) == 3

import contextlib
import http.client
import shutil
import socket
import subprocess

import pytest

from gapless.config.fields import split_address
from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.roles.admin.client import AdminClient

pytestmark = pytest.mark.long


def is_closed(connection):
    with connection, contextlib.suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def certify(exchange, name):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=admin -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run([*request.split(), *files], cwd=exchange.path, check=True, capture_output=True)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_verified_and_strangers_give_way_in_mid_handshake(make_exchange):
    admin = {"tls_certificate": "a.pem", "tls_key": "a.key", "max_anonymous": 4, "auth_timeout_ms": 600_000}
    exchange = make_exchange(admin=admin)
    certify(exchange, "a"), certify(exchange, "other")
    exchange.up()
    idle = [socket.create_connection(split_address(exchange.settings.admin.listen), timeout=20) for _ in range(10)]
    assert exchange.cli("admin", "halt", "AAPL").stdout == "AAPL is halted\n"
    assert all(map(is_closed, idle[:7]))
    for connection in idle[7:]:
        connection.close()
    for wrong in ({"GAPLESS_ADMIN__TLS_AUTHORITY": "other.pem"}, {"GAPLESS_ADMIN__TLS_NAME": "elsewhere.test"}):
        with pytest.raises(Refusal, match="not trusted"):
            AdminClient(Home(exchange.path, wrong)).call("GET", "/v1/venue")
    with pytest.raises(Refusal, match="did not answer"):
        AdminClient(Home(exchange.path, {"GAPLESS_ADMIN__TLS_CERTIFICATE": ""})).call("GET", "/v1/venue")
    assert exchange.api("GET", "/v1/venue")["mode"] == "open"
    assert exchange.down() == [0]
    assert "Traceback" not in exchange.log()


def test_only_a_connection_that_showed_a_token_may_stay(make_exchange):
    exchange = make_exchange(admin={"auth_timeout_ms": 1000}).up()
    address = split_address(exchange.settings.admin.listen)
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=20)) as known:

        def ask():
            known.request(
                "GET", "/v1/venue", headers={"Authorization": f"Bearer {exchange.home.credential('read.token')}"}
            )
            with known.getresponse() as response:
                return response.read() and response.status

        assert ask() == 200
        silent, slow = (socket.create_connection(address, timeout=20) for _ in range(2))
        slow.sendall(b"GET /v1/venue HTTP/1.1\r\nHost: x\r\n")
        assert is_closed(silent)
        assert is_closed(slow)
        assert ask() == 200

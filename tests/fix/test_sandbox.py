"""FIX over a real socket, and in the tools around the exchange."""

import json
import socket
import ssl
import subprocess
import time

import pytest

from gapless.config import home
from gapless.config.fields import split_address
from gapless.sandbox import Sandbox
from tests.admin.test_door import certify
from tests.exchange import GAPLESS
from tests.fix.wire import Initiator, timestamp, values


class Client(Initiator):
    def __init__(self, address, key, secret, tls=None):
        super().__init__(key, secret)
        self.address, self.tls = split_address(address), tls

    now_s = staticmethod(time.time)

    def connect(self):
        self.socket = socket.create_connection(self.address, timeout=30)
        self.socket = self.tls.wrap_socket(self.socket, server_hostname=self.address[0]) if self.tls else self.socket

    def write(self, data):
        self.socket.sendall(data)

    def read(self):
        try:
            return self.socket.recv(1 << 16)
        except ConnectionResetError:
            return b""


def test_only_a_new_directory_opens_the_port(tmp_path):
    home.create(tmp_path, {})
    assert home.Home(tmp_path, {}).settings.fix.enabled
    (tmp_path / home.SETTINGS_FILE).write_text("version = 1\n")
    assert not home.Home(tmp_path, {}).settings.fix.enabled
    assert home.Home(tmp_path, {"GAPLESS_FIX__ENABLED": "true"}).settings.fix.listen == "127.0.0.1:17020"


@pytest.mark.long
def test_a_sandbox_gives_keys_breaks_their_connections_and_takes_load():
    def run(*arguments):
        command = [*GAPLESS, arguments[0], sandbox.directory, *arguments[1:], "--json"]
        return json.loads(subprocess.run(command, capture_output=True, timeout=120).stdout)

    with Sandbox() as sandbox:
        client = Client(sandbox.addresses["fix"], *sandbox.key("ALICE", "fix"))
        assert values(client.log_on()[0], "35") == "35=A"
        assert values(client.order("a", 1, 1, 1)[0], "34 150") == "34=2 150=0"
        assert [(each["account"], each["protocol"]) for each in run("status")["connections"]] == [("ALICE", "fix")]
        sandbox.drop_connection("ALICE")
        assert client.read() == b""
        client.socket.close()
        assert values(client.log_on()[0], "35 34") == "35=A 34=3"
        sandbox.advance(2 * 86_400)
        assert client.ask("1", "112=x")[0][112] == "x"  # so the gateway has heard of the move
        timed = f"59=6|126={timestamp(sandbox.now.timestamp() + 3_600)}"
        assert values(client.order("b", 1, 1, 1, timed)[0], "150 59") == "150=0 59=6"
        client.socket.close()
        for _ in range(2):
            result = run("loadgen", "--fix", "--orders", "2000", "--resting", "200", "--symbols", "MSFT")
            assert (result["reconciled"], result["failure"]) == (True, None)
            assert result["fills"] > 0


@pytest.mark.long
def test_the_port_has_the_gateways_certificate(make_exchange):
    exchange = make_exchange(gateway={"tls_certificate": "own.pem", "tls_key": "own.key"})
    certify(exchange, name="own")
    exchange.up().add_account("alice")
    key = exchange.api("POST", "/v1/accounts/alice/keys", {"kind": "fix"})
    tls = ssl.create_default_context(cafile=exchange.path / "own.pem")
    client = Client(exchange.settings.fix.listen, key["key"], key["secret"], tls)
    assert values(client.log_on()[0], "35") == "35=A"
    assert exchange.metric("gateway", "gapless_fix_connections") == 1
    client.socket.close()

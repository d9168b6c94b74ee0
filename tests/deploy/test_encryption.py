"""Encrypted links, on one host: the address 0.0.0.0 turns encryption on, and `bind` keeps the listener on loopback."""

import asyncio
import contextlib
import http.client
import shutil
import socket
import ssl
import subprocess
import sys

import pytest

from gapless.config.fields import reach
from gapless.config.home import Home
from gapless.config.leader_addresses import LeaderAddresses
from gapless.config.settings import StreamSettings
from gapless.errors import Refusal
from gapless.roles.admin.client import AdminClient
from gapless.rpc.archiver import ARCHIVER, GetSnapshot
from gapless.rpc.call import UnreachableError
from gapless.rpc.client import Client
from gapless.runtime import link_tls
from gapless.stream import cipher, sockets
from gapless.stream.seals import COOKIE_BYTES, Seal
from gapless_protocol import mold
from tests.admin.test_replacement import EXAMPLE, conform, replacement
from tests.deploy.test_security import LINKS, WRONG_SECRET, udp_to
from tests.encrypted import encrypted
from tests.exchange import Exchange, eventually
from tests.wire import enter

SECRET = b"s" * 64


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    exchange = Exchange(tmp_path_factory.mktemp("encryption") / "exchange", **encrypted(feed={"enabled": True}))
    try:
        yield exchange.up()
    finally:
        assert exchange.down() == [0], exchange.log()
    assert "Traceback" not in exchange.log()


def heard(address, tls=None):
    """What a listener sends to a caller that greets it."""
    with (
        contextlib.suppress(OSError),
        socket.create_connection(reach(address), 10) as plain,
        tls.wrap_socket(plain) if tls else plain as caller,
    ):
        caller.sendall((24).to_bytes(4) + b"GAPLESS1" + bytes(16))
        return caller.recv(4096)
    return b""


def test_it_trades_and_conforms(venue):
    alice = venue.trader("alice", USD=100)
    alice.send(enter(1, "B", 1, "10"))
    assert alice.read().kind == "A"
    venue.api("POST", "/v1/accounts/alice/withdrawals", {"asset": "USD", "amount": "5"})
    assert venue.balances("alice")["USD"]["available"] == "85.00"
    for role in ("gateway", "accounts", "feed"):
        eventually(lambda role=role: venue.metric(role, "gapless_stream_datagrams_total"))
        assert venue.metric(role, "gapless_stream_malformed_datagrams_total") == 0
    done = conform(venue)
    assert (done.returncode, "ok   it speaks only TLS" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize("purpose", LINKS)
def test_a_listener_takes_only_the_exchanges_certificate_though_the_peer_looks_local(venue, purpose):
    section, name = LINKS[purpose]
    address = getattr(getattr(venue.settings, section), name)
    assert b"GAPLESS1" in heard(address, link_tls.context(venue.home.secret, is_server=False))
    anonymous, foreign = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), link_tls.context.__wrapped__(WRONG_SECRET, False)
    for tls in (anonymous, foreign):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    for tls in (None, anonymous, foreign):
        assert b"GAPLESS1" not in heard(address, tls)


async def test_a_caller_refuses_another_secret_and_never_falls_back_to_clear(venue):
    with pytest.raises(UnreachableError, match="another secret"):
        await Client(WRONG_SECRET, ARCHIVER, venue.settings.archiver.listen).call(GetSnapshot(partial=True))

    def greet(_, writer):
        writer.write((24).to_bytes(4) + b"GAPLESS1" + bytes(16))
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as clear:
        client = Client(SECRET, ARCHIVER, f"0.0.0.0:{clear.sockets[0].getsockname()[1]}")
        with pytest.raises(UnreachableError, match="did not complete TLS"):
            await client.call(GetSnapshot(partial=True))


@pytest.mark.parametrize("role", ["archiver", "engine"])
def test_only_an_encrypted_request_is_answered(venue, role):
    secret, header = venue.home.secret, mold.header(b" " * 10, 1, 1000)
    with udp_to(reach(getattr(venue.settings, role).listen)) as asker:
        asker.send(Seal(secret, "request").close(header + bytes(COOKIE_BYTES)))
        asker.send(Seal(secret, "request", True).close(header + bytes(COOKIE_BYTES)))
        cookie = Seal(secret, "challenge", True).open(asker.recv(65_536))
        asker.send(Seal(secret, "request", True).close(header + cookie))
        assert Seal(secret, "report", True).open(asker.recv(65_536))


def test_the_admin_api_still_takes_plain_http_and_the_token_goes_to_no_impostor(venue, tmp_path):
    with contextlib.closing(http.client.HTTPConnection(*reach(venue.settings.admin.listen))) as plain:
        plain.request("GET", "/v1/venue", headers={"Authorization": f"Bearer {venue.home.credential('read.token')}"})
        assert plain.getresponse().status == 200
    other = Exchange(tmp_path / "other")
    with pytest.raises(Refusal, match=r"not trusted.*secret"):
        AdminClient(Home(other.path, {"GAPLESS_ADMIN__LISTEN": venue.settings.admin.listen})).call("GET", "/v1/venue")


def test_an_operator_without_the_secret_needs_only_the_public_certificate(venue, tmp_path):
    for name in ("gapless.toml", "admin.token"):
        shutil.copy(venue.path / name, tmp_path)
    with pytest.raises(Refusal, match="only inside TLS"):
        AdminClient(Home(tmp_path, {})).call("GET", "/v1/venue")
    assert venue.cli("certificate").returncode == 0
    assert b"PRIVATE" not in (venue.path / "link.crt").read_bytes()
    trust = {"GAPLESS_ADMIN__TLS_AUTHORITY": str(venue.path / "link.crt"), "GAPLESS_ADMIN__TLS_NAME": "gapless"}
    assert AdminClient(Home(tmp_path, trust)).call("GET", "/v1/venue")["mode"] == "open"


def test_bind_widens_no_clear_link(tmp_path):
    home = Home(Exchange(tmp_path / "exchange").path, {"GAPLESS_BIND": "0.0.0.0"})
    assert home.bind("127.0.0.1:1") == home.bind("engine:1", for_roles=True) == ("0.0.0.0", 1)
    assert home.bind("127.0.0.1:1", for_roles=True) == ("127.0.0.1", 1)


@pytest.mark.parametrize(
    ("stream", "engine", "archiver", "encrypts"),
    [
        ({}, "127.0.0.1", "localhost", False),
        ({"interface": "10.0.0.1", "mode": "unicast"}, "127.0.0.1", "127.0.0.1", False),
        ({"interface": "10.0.0.1"}, "127.0.0.1", "127.0.0.1", True),
        ({"interface": "0.0.0.0"}, "127.0.0.1", "127.0.0.1", True),
        ({}, "localhost.example", "127.0.0.1", True),
        ({}, "127.0.0.1", "0.0.0.0", True),
    ],
)
def test_datagrams_are_encrypted_if_any_can_leave_the_host(stream, engine, archiver, encrypts):
    assert sockets.encrypts(StreamSettings(**stream), LeaderAddresses(f"{engine}:1", f"{archiver}:2", "")) == encrypts


def test_no_key_meets_a_nonce_twice_and_each_kind_has_its_own():
    senders = [cipher.Cipher(SECRET, "report", datagrams_per_key=4) for _ in range(100)]
    datagrams = [sender.encrypt(b"the same") for sender in senders for _ in range(12)]
    assert len({datagram[: cipher.HEAD_BYTES] for datagram in datagrams}) == len(datagrams)
    assert len({datagram[cipher.HEAD_BYTES :] for datagram in datagrams}) == len(datagrams)
    assert len({datagram[: cipher.SENDER_BYTES] for datagram in datagrams}) == 300
    assert set(map(cipher.Cipher(SECRET, "report").decrypt, datagrams)) == {b"the same"}
    assert not cipher.Cipher(SECRET, "request").decrypt(datagrams[0])
    assert not cipher.Cipher(WRONG_SECRET, "report").decrypt(datagrams[0])


def test_the_admin_commands_do_not_wait_to_import_the_library():
    program = "import sys, gapless.roles.admin.client; assert 'cryptography' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.long
def test_the_example_service_encrypts_and_one_that_asks_for_no_certificate_is_caught(make_exchange):
    exchange = make_exchange(**encrypted(accounts={"built_in": False})).up()
    assert exchange.cli("certificate").returncode == 0
    assert (exchange.path / "link.pem").stat().st_mode & 0o077 == 0
    example = EXAMPLE.replace('{"host": host, "port": port, "ssl"', '{"host": "127.0.0.1", "port": port, "ssl"')
    with replacement(exchange, example):
        exchange.trader("alice", USD=100)
        done = conform(exchange, "--set-passwords")
        assert done.returncode == 0, done.stdout + done.stderr
    with replacement(exchange, example.replace("ssl.CERT_REQUIRED", "ssl.CERT_NONE")):
        assert "FAIL it speaks only TLS" in conform(exchange).stdout

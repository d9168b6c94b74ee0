"""What keeps an exchange safe beyond loopback."""

import asyncio
import contextlib
import json
import socket
import ssl
import subprocess
import time

import pytest

from gapless.config.fields import split_address
from gapless.rpc.accounts import ACCOUNTS
from gapless.rpc.archiver import ARCHIVER, GetSnapshot
from gapless.rpc.call import UnreachableError
from gapless.rpc.client import Client as RoleClient
from gapless.rpc.feed import FEED
from gapless.rpc.gateway import GATEWAY
from gapless.runtime import host, limiter, metrics
from gapless.runtime.log import LINES_PER_EVENT
from gapless.stream import sockets
from gapless.stream.command_link import ENGINE
from gapless.stream.seals import COOKIE_BYTES, TAG_BYTES, Seal
from gapless_protocol import mold
from tests.exchange import PASSWORD, Exchange, eventually, needs_multicast
from tests.wire import Client, LoginRejectedError, enter

WRONG_SECRET = b"x" * 64
LINKS = {
    ENGINE: ("engine", "listen"),
    ARCHIVER: ("archiver", "listen"),
    ACCOUNTS: ("accounts", "listen"),
    GATEWAY: ("gateway", "control"),
    FEED: ("feed", "control"),
}


class SecureClient(Client):
    def __init__(self, exchange):
        super().__init__(address(exchange, "gateway", "listen"))
        self._stream.close()
        context = ssl.create_default_context(cafile=exchange.path / "tls.pem")
        self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self._stream = self.socket.makefile("rb")


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    """Unicast, with the feed, and TLS on order entry."""
    host.allow_many_files()
    gateway = {"tls_certificate": "tls.pem", "tls_key": "tls.key"}
    path = tmp_path_factory.mktemp("security") / "exchange"
    exchange = Exchange(path, stream={"mode": "unicast"}, feed={"enabled": True}, gateway=gateway)
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.pem"
    subprocess.run([*make.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=path, check=True)
    try:
        exchange.up().add_account("alice", USD=1000)
        yield exchange
    finally:
        assert exchange.down() == [0]
    assert "Traceback" not in exchange.log()
    assert "restarting" not in exchange.log()


def address(exchange, section, name):
    return split_address(getattr(getattr(exchange.settings, section), name))


def udp_to(target):
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.settimeout(10)
    made.connect(target)
    return made


def request(secret, cookie=bytes(COOKIE_BYTES)):
    return Seal(secret, "request").close(mold.header(b" " * 10, 1, 1000) + cookie)


def has_ended(connection):
    connection.setblocking(False)
    try:
        while connection.recv(4096):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


@pytest.mark.parametrize("purpose", LINKS)
async def test_a_link_refuses_a_wrong_secret_even_if_the_caller_goes_on(venue, purpose):
    reader, writer = await asyncio.open_connection(*address(venue, *LINKS[purpose]))
    call = json.dumps({"id": 1, "method": "snapshot", "params": {"partial": False}}).encode()
    # In one write: bytes that came after the refusal would reset the connection.
    frames = (b"GAPLESS1" + bytes(16), bytes(32), call)
    writer.write(b"".join(len(frame).to_bytes(4, "big") + frame for frame in frames))
    heard = await asyncio.wait_for(reader.read(), 5)
    writer.close()
    assert len(heard) == (4 + 24) + (4 + 32)  # the greeting and the proof, and no answer
    eventually(lambda: f'"event":"link refused","link":"{purpose}"' in venue.log())


@pytest.mark.parametrize(("secret", "purpose"), [(WRONG_SECRET, ARCHIVER), (None, ACCOUNTS)])
async def test_a_caller_refuses_a_server_with_another_secret_or_role(venue, secret, purpose):
    client = RoleClient(secret or venue.home.secret, purpose, venue.settings.archiver.listen)
    with pytest.raises(UnreachableError, match="another secret, or is another role"):
        await client.call(GetSnapshot(partial=True))


def test_the_admin_api_refuses_a_wrong_token(venue):
    with socket.create_connection(address(venue, "admin", "listen")) as caller:
        caller.sendall(
            b"GET /v1/accounts/alice/balances HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer x\r\n\r\n"
        )
        assert caller.recv(4096).startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize("role", ["archiver", "engine"])
def test_only_the_secret_and_the_senders_own_cookie_earn_reports(venue, role):
    secret, server = venue.home.secret, address(venue, role, "listen")
    with udp_to(server) as owner, udp_to(server) as third:
        owner.send(request(WRONG_SECRET))
        owner.send(request(secret))
        challenge = owner.recv(65_536)
        assert len(challenge) < len(request(secret))

        captured = request(secret, challenge[:COOKIE_BYTES])
        third.send(captured)
        assert len(third.recv(65_536)) < len(captured)

        owner.send(captured)
        assert Seal(secret, "report").open(owner.recv(65_536))  # and no second challenge, for the wrong secret
        third.setblocking(False)
        with pytest.raises(BlockingIOError):
            third.recv(65_536)


@needs_multicast
def test_a_forged_datagram_is_counted_and_dropped(exchange):
    trader = exchange.trader("alice", USD=1000)
    stream = exchange.settings.stream
    with sockets.multicast_receiver(stream.group, stream) as tap, sockets.multicast_sender(stream) as forger:
        tap.settimeout(10)
        trader.send(enter(1, "B", 1, "10"))
        assert trader.read().kind == "A"
        real = next(datagram for datagram in iter(lambda: tap.recv(65_536), None) if len(datagram) > 60)
        seq = int(exchange.metric("gateway", "gapless_sequence"))
        # The order's own report, as if it were the next one.
        body = mold.header(real[:10], seq + 1, 1) + real[20:-TAG_BYTES]
        for forged in (body, body + real[-TAG_BYTES:], Seal(WRONG_SECRET, "report").close(body)):
            forger.sendto(forged, split_address(stream.group))
    for role in ("gateway", "accounts"):
        eventually(lambda role=role: exchange.metric(role, "gapless_stream_malformed_datagrams_total") == 3)
        eventually(lambda role=role: exchange.metric(role, "gapless_sequence") == seq)
    assert trader.drain() == []
    eventually(lambda: "stray datagrams dropped" in exchange.log())


def test_order_entry_works_over_tls_and_not_without(venue):
    with pytest.raises((LoginRejectedError, BrokenPipeError)):
        venue.login("alice")
    with contextlib.closing(SecureClient(venue)) as client:
        client.login("alice", PASSWORD).drain()
        client.send(enter(1, "B", 5, "10"))
        assert client.read().kind == "A"
    assert venue.balances("alice")["USD"]["held"] == "50.00"


@pytest.mark.long
def test_connections_that_never_log_in_are_capped_and_timed_out_on_every_port(venue):
    limits = {
        **dict.fromkeys(LINKS.values(), limiter.MAX_UNAUTHENTICATED),
        ("admin", "listen"): venue.settings.admin.max_anonymous,
        ("gateway", "listen"): limiter.MAX_HANDSHAKES,
        ("engine", "metrics"): metrics.MAX_CONNECTIONS,
    }
    everyone = []
    for port, limit in limits.items():
        idle = [socket.create_connection(address(venue, *port)) for _ in range(limit + 5)]
        everyone += idle
        eventually(lambda idle=idle: all(map(has_ended, idle[:5])))
        assert not has_ended(idle[-1]), port
    everyone += [socket.create_connection(address(venue, "feed", name)) for name in ("soup", "glimpse", "lookups")]

    with contextlib.closing(SecureClient(venue)) as client:
        client.login("alice", PASSWORD)
        assert venue.balances("alice")["USD"]["total"] == "1000.00"
        assert venue.metric("engine", "gapless_strangers_dropped_total", reason="limit") == 5
        eventually(lambda: time.sleep(0.2) or all(map(has_ended, everyone)))
        client.drain()
    for connection in everyone:
        connection.close()


def test_logs_are_json_thinned_and_free_of_secrets(venue):
    venue.api("POST", "/v1/accounts", {"name": "carol", "password": "Zq7right"})
    for number in range(3 * LINES_PER_EVENT):
        with contextlib.closing(SecureClient(venue)) as client, pytest.raises(LoginRejectedError):
            client.login(f"no{number}", "Zq7wrong")
    with contextlib.closing(SecureClient(venue)) as client, contextlib.suppress(LoginRejectedError):
        client.login("carol", "Zq7right")
    eventually(lambda: "login refused" in venue.log())
    events = [json.loads(line)["event"] for line in venue.log().splitlines()]
    assert events.count("login refused") <= 2 * LINES_PER_EVENT  # the logins may straddle two windows
    exposed = venue.log() + "".join(venue.get(role, "/metrics") for role in ("engine", "gateway", "accounts"))
    for secret in ("Zq7", *map(venue.home.credential, ("secret", "admin.token", "read.token"))):
        assert secret.lower() not in exposed.lower()

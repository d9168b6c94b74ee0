"""Clients whose sockets the gateway reads itself, without the event loop."""

import socket
import struct

import pytest

from gapless.roles.gateway.clients import MAX_POLLED_SOCKETS
from tests.exchange import Exchange, eventually
from tests.wire import enter

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    made = Exchange(tmp_path_factory.mktemp("busy"), topology="colocated", ack="memory", busy_poll=True).up()
    yield made
    made.down()


def accepted(client, refs):
    client.send(*(enter(ref, "B", 1, "1") for ref in refs))
    return [(message.kind, message.ref) for message in (client.read() for _ in refs)] == [("A", ref) for ref in refs]


def leave(exchange, *clients):
    for client in clients:
        client.close()
    eventually(lambda: exchange.metric("gateway", "gapless_connections") == 0)


@pytest.mark.parametrize("resets", [False, True])
def test_a_lone_client_is_answered_whatever_the_size_of_its_writes_and_its_end_is_seen(exchange, resets):
    client, first = exchange.trader(f"lone{resets}", USD=100_000), 1
    for count in (1, 1, 9, 10, 1, 8_000, 1):
        assert accepted(client, range(first, first + count))
        first += count
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    leave(exchange, client)


def test_clients_come_and_go_past_the_number_that_is_polled(exchange):
    clients, ref = [], 0
    for number in range(MAX_POLLED_SOCKETS + 2):
        clients.append(exchange.trader(f"many{number}", USD=100_000))
        ref += 1
        assert all(accepted(client, [ref]) for client in clients)
    while len(clients) > 1:
        clients.pop(0).close()
        ref += 1
        assert all(accepted(client, [ref]) for client in clients)
    leave(exchange, *clients)

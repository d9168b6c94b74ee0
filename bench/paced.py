"""One request at a time from a client that busy-polls, and the floors that the same client finds."""

import contextlib
import multiprocessing
import os
import select
import socket
import time

from bench.rig import engine_core, off_core
from gapless.runtime import host
from gapless.tools.loadgen.latencies import Latencies
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as soup_codec
from gapless_protocol.shm.transport import RingTransport

GAP_NS = 50_000
TIMEOUT_NS = 30 * 10**9
RING_LOOKS = 10**9
WARM_UP_SHARE = 0.1
REQUEST = bytes(soup_codec.HEADER_SIZE + ouch.ENTER_SIZE)


def round_trips(descriptor, make_request, is_answered, count):
    """Only the write, the polling and the read are timed: requests are made before, and replies checked after."""
    clock, read, write, latencies = time.perf_counter_ns, os.read, os.write, Latencies()
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    poll, sent_ns = poller.poll, 0
    for number in range(-int(count * WARM_UP_SHARE), count):
        request, due_ns = make_request(), sent_ns + GAP_NS
        while clock() < due_ns:
            pass
        sent_ns = clock()
        write(descriptor, request)
        while True:
            while not poll(0):
                if clock() - sent_ns > TIMEOUT_NS:
                    raise TimeoutError("no answer came")
            data = read(descriptor, 448)  # small enough for Python's own allocator
            heard_ns = clock()
            if not data:
                raise ConnectionError("the server closed the connection")
            if is_answered(data):
                break
        if number >= 0:
            latencies.record(heard_ns - sent_ns)
    return latencies


def ring_round_trips(rings, make_request, is_answered, count):
    """The same through shared memory. The loop that polls is the compiled `read`."""
    clock, read, write, latencies = time.perf_counter_ns, rings.read, rings.write, Latencies()
    sent_ns = 0
    for number in range(-int(count * WARM_UP_SHARE), count):
        request, due_ns = make_request(), sent_ns + GAP_NS
        while clock() < due_ns:
            pass
        sent_ns = clock()
        write(request)
        while True:
            data = read(RING_LOOKS)
            heard_ns = clock()
            if not data:
                raise TimeoutError("no answer came")
            if is_answered(data):
                break
        if number >= 0:
            latencies.record(heard_ns - sent_ns)
    return latencies


def order_round_trips(load, count):
    """Borrows the socket or the rings of a load with one connection. Its loop stands still meanwhile."""
    ((session, link),) = load.links.items()

    def make_request():
        load.run_state.writers.clear()
        load.flow.send(1, 0, 0.0)
        request = session.take_output()
        return link.client.encoded(request) if link.key else request

    def is_answered(data):
        link.client.data_received(data)
        if link.client.error:
            raise link.client.error
        return not load.run_state.in_flight

    if isinstance(transport := link.client.transport, RingTransport):
        latencies = ring_round_trips(transport.rings, make_request, is_answered, count)
    else:
        latencies = round_trips(transport.get_extra_info("socket").fileno(), make_request, is_answered, count)
    if load.run_state.tally.rejections:
        raise RuntimeError(f"orders were rejected: {load.run_state.tally.rejections}")
    return latencies


def _echo(listener, busy, core):
    if core >= 0:
        host.take_cpu(core)
    peer, _ = listener.accept()
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    poller, descriptor = select.poll(), peer.fileno()
    poller.register(descriptor, select.POLLIN)
    while True:
        while busy and not poller.poll(0):
            pass
        if not (data := os.read(descriptor, 448)):
            return
        os.write(descriptor, data)


def echo_round_trips(busy, count):
    """The server has a core of its own, so the blocking one pays for waking that core."""
    core = engine_core()
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as stack:
        server = multiprocessing.get_context("fork").Process(target=_echo, args=(listener, busy, core), daemon=True)
        server.start()
        stack.callback(server.join)
        client = stack.enter_context(socket.create_connection(listener.getsockname()))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with off_core(core):
            return round_trips(client.fileno(), lambda: REQUEST, bool, count)


def sync_times(directory, count, size=256):
    """Small appends to a file whose blocks are written already, each synced."""
    latencies = Latencies()
    with (directory / "floor").open("wb", buffering=0) as file:
        file.write(bytes(count * size))
        os.fsync(file.fileno())
        for number in range(count):
            started_ns = time.perf_counter_ns()
            os.pwrite(file.fileno(), b"x" * size, number * size)
            host.sync_data(file.fileno())
            latencies.record(time.perf_counter_ns() - started_ns)
    return latencies

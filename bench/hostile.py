"""A bystander's wait for each acknowledgement, and the kill switch's delay, while another client does its worst."""

import contextlib
import itertools
import multiprocessing
import os
import struct
import threading
import time
from pathlib import Path

from bench import Row
from bench.rig import running
from gapless_protocol import codes, soup
from tests.exchange import PASSWORD
from tests.wire import cancel, enter, mass_cancel, query, tag

EXTRA_WAIT_MS = 50
KILL_SWITCH_MS = 100
PAUSE_S = 0.001
REF_AT = soup.LENGTH_BYTES + 2  # after the packet's type and the message's
PRICE_AT = REF_AT + 17
LARGEST_BOOK = 5  # times a flow's size, which gives the most orders that an account may have


def numbered(packet, refs):
    """Far quicker than building each anew."""
    return b"".join(packet[:REF_AT] + struct.pack(">I", ref) + packet[REF_AT + 4 :] for ref in refs)


def discard_replies(client):
    def read():
        with contextlib.suppress(OSError):
            while client.socket.recv(1 << 20):
                pass

    threading.Thread(target=read, daemon=True).start()
    return client


def rest_orders(client, count):
    for first in range(1, count + 1, 10_000):
        client.send(numbered(enter(0, "B", 1, "0.01"), range(first, min(first + 10_000, count + 1))), query())
        while client.payload()[:1] != b"Q":
            pass


# Each flow prepares, yields, and then runs until its process is ended.


def quiet(exchange, name, size):
    yield
    threading.Event().wait()


def void_requests(exchange, name, size):
    client = discard_replies(exchange.login(name))
    yield
    while True:
        client.send((query() + cancel(7)) * 50_000)


def missed_orders(exchange, name, size):
    client = discard_replies(exchange.login(name))
    order = enter(0, "B", 1, "0.01", time_in_force=codes.IMMEDIATE)
    yield
    for first in itertools.count(1, size):
        client.send(numbered(order, range(first, first + size)))


def full_speed(exchange, name, size):
    client = discard_replies(exchange.login(name))
    order = enter(0, "B", 1, "0.01")

    def batch(first):
        refs = range(first, first + 1_000)
        return numbered(order, refs) + numbered(cancel(0), refs)

    batches = [batch(first) for first in range(1, 5 * size, 1_000)]
    yield
    client.send(*batches)
    for first in itertools.count(5 * size + 1, 1_000):
        client.send(batch(first))


def mass_cancels(exchange, name, size):
    client = exchange.login(name)
    rest_orders(client, size)
    discard_replies(client)
    packet = mass_cancel(0, appendage=tag(codes.TAG_SIDE, "S"))
    yield
    for first in itertools.count(size + 1, 600):
        client.send(numbered(packet, range(first, first + 600)))


def iceberg_sweeps(exchange, name, size):
    client = discard_replies(exchange.login(name))
    count = size // 1_000
    iceberg = enter(0, "S", 1_000, "0.02", appendage=tag(codes.TAG_MAX_FLOOR, 1, 4))
    yield
    for first in itertools.count(1, count + 1):
        sweep = enter(first + count, "B", count * 1_000, "0.02", appendage=tag(codes.TAG_SELF_TRADE, "N"))
        client.send(numbered(iceberg, range(first, first + count)), sweep)
        time.sleep(0.5)


def reconnects(exchange, name, size):
    rest_orders(exchange.login(name), size)
    yield
    while True:
        with contextlib.closing(exchange.connect()) as client:
            client.send(soup.login_request(name, PASSWORD, "", 0))
            time.sleep(0.05)


def growing_book(exchange, name, size):
    """Each order has a price of its own, so the tables of orders and of levels both double."""
    client, count = discard_replies(exchange.login(name)), size * LARGEST_BOOK
    order = enter(0, "S", 1, "1")
    head, tail = order[:REF_AT], order[PRICE_AT + 8 :]
    between = order[REF_AT + 4 : PRICE_AT]
    orders = [head + ref.to_bytes(4) + between + (10**6 + 100 * ref).to_bytes(8) + tail for ref in range(1, count)]
    yield
    client.send(*orders)
    threading.Event().wait()


def largest_logins(exchange, name, size):
    """Each one loads the account's orders, names one by its lifelong id, and leaves them to be freed."""
    rest_orders(exchange.login(name), size * LARGEST_BOOK)
    named = tag(codes.TAG_ORDER_ID, 1, 8)
    by_id = soup.packet(codes.UNSEQUENCED, cancel(0)[REF_AT - 1 :] + len(named).to_bytes(2) + named)
    yield
    while True:
        with contextlib.closing(exchange.login(name, sequence=0)) as client:
            client.send(by_id, query())
            while client.payload()[:1] != b"Q":
                pass


def unknown_logins(exchange, name, size):
    yield
    for turn in itertools.count():
        clients = [exchange.connect() for _ in range(min(size // 100, 900))]
        for number, client in enumerate(clients):
            client.send(soup.login_request(f"X{turn % 100}{number}", PASSWORD, "", 0))
        time.sleep(0.2)
        for client in clients:
            client.close()


def order_listings(exchange, name, size):
    rest_orders(exchange.login(name), size)
    yield
    while True:
        exchange.api("GET", f"/v1/orders?account={name}&limit=10000")


def bulk_load(exchange, name, size):
    sheet = "name,password,USD\n" + "".join(f"A{number:05X},pw{number},1\n" for number in range(size // 2))
    yield
    while True:
        exchange.api("POST", "/v1/load?hash_cost=4", sheet.encode())


ORDER_FLOWS = (void_requests, missed_orders, full_speed, mass_cancels, iceberg_sweeps)
FLOWS = (quiet, *ORDER_FLOWS, reconnects, growing_book, largest_logins, unknown_logins, order_listings, bulk_load)


def misbehave(flow, exchange, name, size, prepared, measuring):
    with contextlib.suppress(OSError):  # the kill switch may cut it off
        for _ in flow(exchange, name, size):
            prepared.set()
            measuring.wait()


def waits_ms(client, refs, seconds):
    waits, end_s = [], time.perf_counter() + seconds
    order = enter(0, "B", 1, "0.01", "MSFT")
    while time.perf_counter() < end_s:
        packet = numbered(order, [next(refs)])
        sent_s = time.perf_counter()
        client.send(packet)
        while (kind := client.payload()[:1]) != b"A":
            if kind == b"J":
                raise RuntimeError("the bystander's order was rejected")
        waits.append((time.perf_counter() - sent_s) * 1e3)
        time.sleep(PAUSE_S)
    return sorted(waits)


def stolen_ms():
    """So far, the time for which a virtual machine's host ran something else on its cores."""
    with contextlib.suppress(FileNotFoundError):
        return int(Path("/proc/stat").read_text().split()[8]) * 1e3 / os.sysconf("SC_CLK_TCK")
    return 0


def timed_ms(work, *arguments):
    started_s = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started_s) * 1e3


def measure(run, exchange, flow, refs):
    """The bystander's p99 and worst wait, another account's login, the halt, and the host's part in the waits."""
    name = f"eve{FLOWS.index(flow)}"
    exchange.add_account(name, USD=10**8, AAPL=10**9)
    context = multiprocessing.get_context("fork")
    prepared, measuring = context.Event(), context.Event()
    size = 10_000 if run.quick else 200_000
    hostile = context.Process(target=misbehave, args=(flow, exchange, name, size, prepared, measuring))
    hostile.start()
    try:
        if not prepared.wait(60):
            raise RuntimeError(f"{flow.__name__} did not start")
        bystander, before = exchange.login("bob", sequence=0), exchange.metric("engine", "gapless_sequence")
        measuring.set()
        stolen = -stolen_ms()
        waits = waits_ms(bystander, refs, 0.3 if run.quick else 2.5)
        stolen += stolen_ms()
        login_ms = timed_ms(lambda: exchange.login("carol", sequence=0).close())
        halt_ms = timed_ms(exchange.api, "PATCH", "/v1/venue", {"mode": "halted"})
        reports = exchange.metric("engine", "gapless_sequence") - before
        if flow in ORDER_FLOWS and reports < 2 * len(waits) + size // 20:
            raise RuntimeError(f"{flow.__name__} did not reach the engine")
    finally:
        hostile.kill()
        hostile.join()
    exchange.api("PATCH", "/v1/venue", {"mode": "open"})
    return waits[len(waits) * 99 // 100], waits[-1], login_ms, halt_ms, stolen


def rows(run):
    for topology in ("split", "colocated"):
        refs, quiet_figures = itertools.count(1), None
        with running(run, {"topology": topology}) as exchange:
            for name in ("bob", "carol"):
                exchange.add_account(name, USD=10_000)
            for flow in FLOWS:
                figures = p99, worst, login, halt, stolen = measure(run, exchange, flow, refs)
                quiet_figures = quiet_figures or figures
                what = f"{topology}, {flow.__name__.replace('_', ' ')}"
                yield Row(f"{what}: bystander's p99", p99, "ms", "quiet", quiet_figures[0])
                yield Row(
                    f"{what}: bystander's worst wait", worst, "ms", at_most=round(quiet_figures[1]) + EXTRA_WAIT_MS
                )
                if stolen:
                    yield Row(f"{what}: taken by the machine's host meanwhile", stolen, "ms")
                yield Row(f"{what}: another account's login", login, "ms", "quiet", quiet_figures[2])
                yield Row(f"{what}: kill switch", halt, "ms", at_most=KILL_SWITCH_MS)

"""Traffic for system tests."""

import asyncio
import contextlib
import random
import threading

from gapless.rpc.accounts import ACCOUNTS
from gapless.rpc.client import Client
from gapless.rpc.gateway import GATEWAY
from tests.wire import cancel, enter


def call(exchange, purpose, address, request):
    async def once():
        client = Client(exchange.home.secret, purpose, address)
        try:
            return await client.call(request)
        finally:
            client.close()

    return asyncio.run(once())


def call_gateway(exchange, request):
    return call(exchange, GATEWAY, exchange.settings.gateway.control, request)


def call_accounts(exchange, request):
    return call(exchange, ACCOUNTS, exchange.settings.accounts.listen, request)


@contextlib.contextmanager
def busy_market(client, seed=1):
    """Keeps a funded client trading around 10.00 on a thread, and yields what it hears."""
    heard, failures = [], []
    stop = threading.Event()
    first_ref = client.next_ref()

    def trade():
        chance = random.Random(seed)
        try:
            for ref in range(first_ref, first_ref + 1_000_000, 2):
                if stop.is_set():
                    return
                orders = [enter(ref + n, chance.choice("BS"), 1, chance.randrange(995, 1006) * 100) for n in (0, 1)]
                client.send(*orders, cancel(max(ref - 20, 1)))
                heard.extend(client.drain())
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=trade)
    thread.start()
    try:
        yield heard
    finally:
        stop.set()
        thread.join()
    assert not failures

"""Which errors of a connection end a role."""

import asyncio
import contextlib
import gc
import select
import socket
import threading

import pytest
import uvloop

from gapless.config import home
from gapless.runtime import link_tls
from gapless.runtime.role import Process, Role

SECRET = bytes(32)
CLIENT_TLS = link_tls.context(SECRET, is_server=False)


def greet(end):
    with contextlib.suppress(OSError), link_tls.context(SECRET, is_server=True).wrap_socket(end, True) as peer:
        peer.sendall(b"!")
        peer.recv(1)


def ending_error(directory, connect):
    """What ends a role that runs `connect` on a socket to a TLS server, if anything does."""

    async def live():
        role = Role("engine", home.Home(directory, {}), Process())
        role.loop.set_exception_handler(role.on_loop_error)
        await connect(role.loop, ours)
        return role.ended.exception() if role.ended.done() else None

    home.create(directory, {})
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as ours:
        threading.Thread(target=greet, args=(listener.accept()[0],), daemon=True).start()
        return uvloop.run(live())


@pytest.mark.parametrize("turns", range(1, 5))
def test_a_role_outlives_a_timeout_at_any_turn_of_a_handshake(tmp_path, turns):
    async def connect(loop, ours):
        opening = loop.create_task(
            loop.create_connection(asyncio.Protocol, sock=ours, ssl=CLIENT_TLS, server_hostname="")
        )
        for _ in range(turns):
            await asyncio.sleep(0)
        select.select([ours], [], [], 0.2)  # as on a busy host, the answer is there before the loop's next turn
        opening.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            (await opening)[0].abort()
        for _ in range(5):
            await asyncio.sleep(0)

    assert ending_error(tmp_path, connect) is None


def test_the_same_error_in_its_own_code_ends_it(tmp_path):
    error, lost = RuntimeError("the handler is closed"), asyncio.Event()

    class Faulty(asyncio.Protocol):
        def data_received(self, data):
            raise error

        def connection_lost(self, cause):
            lost.set()

    async def connect(loop, ours):
        await loop.create_connection(Faulty, sock=ours, ssl=CLIENT_TLS, server_hostname="")
        await lost.wait()

    assert ending_error(tmp_path, connect) is error


def test_a_role_outlives_a_timeout_while_a_name_fails_to_resolve(tmp_path):
    async def connect(loop, ours):
        reported, handler = asyncio.Event(), loop.get_exception_handler()
        loop.set_exception_handler(lambda *report: (handler(*report), reported.set()))
        # The name is malformed, so no name server is asked.
        opening = loop.create_task(loop.create_connection(asyncio.Protocol, b"no..name", 1))
        await asyncio.sleep(0)
        opening.cancel()
        del opening  # it holds the lookup, whose error is reported when that is freed
        deadline_s = loop.time() + 10  # another version of uvloop may report nothing
        while not reported.is_set() and loop.time() < deadline_s:
            gc.collect()
            await asyncio.sleep(0.01)

    assert ending_error(tmp_path, connect) is None

import asyncio
import contextlib
import random

import pytest
import uvloop

from gapless.rpc import link
from gapless.rpc.call import Call, WithBlob
from gapless.rpc.client import Client
from gapless.rpc.server import _ServerLink
from gapless.runtime import link_tls

SECRET = bytes(32)


class GetBlob(Call[WithBlob]):
    method = "blob"
    size: int


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_long_replies_that_are_read_in_steps_arrive_whole(monkeypatch, is_encrypted):
    monkeypatch.setattr(link, "is_encrypted", lambda _: is_encrypted)
    blob, sizes = random.Random(1).randbytes(12 << 20), [12 << 20, 5, 1 << 20, 9_000_001]
    handlers = {GetBlob: lambda call: WithBlob(blob=blob[: call.size])}

    async def fetch():
        tls = link_tls.context(SECRET, is_server=True) if is_encrypted else None
        server = await asyncio.get_running_loop().create_server(
            lambda: _ServerLink(SECRET, "test", handlers, {}), "127.0.0.1", 0, ssl=tls
        )
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with contextlib.closing(server), contextlib.closing(Client(SECRET, "test", address)) as client:
            return await asyncio.gather(*(client.call(GetBlob(size)) for size in sizes))

    assert [reply.blob == blob[:size] for reply, size in zip(uvloop.run(fetch()), sizes, strict=True)] == [True] * 4

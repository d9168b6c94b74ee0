import asyncio

from gapless.config import home
from gapless.config.ports import on_free_ports
from gapless.domain import commands, kinds
from gapless.domain.states import Position
from gapless.stream.command_link import CommandLink, PulsingLink
from gapless.stream.outbox import Outbox


async def test_a_batch_is_sent_when_the_link_opens_before_its_connect_call_returns(tmp_path, monkeypatch):
    home.create(tmp_path, on_free_ports({}))
    exchange = home.Home(tmp_path, {})
    loop = asyncio.get_running_loop()
    frames = asyncio.Queue()

    class Engine(PulsingLink):
        def on_frame(self, frame):
            if frame:
                frames.put_nowait(frame)

    connect = loop.create_connection

    async def connect_and_linger(*arguments, **options):
        await connect(*arguments, **options)
        await asyncio.Event().wait()

    monkeypatch.setattr(loop, "create_connection", connect_and_linger)
    address = exchange.bind(exchange.settings.engine.listen)
    outbox = Outbox(2)
    link = CommandLink(exchange, outbox, Position)
    server = await loop.create_server(lambda: Engine(exchange.secret, is_server=True), *address)
    running = asyncio.create_task(link.run())
    await frames.get()
    outbox.add(commands.bare(kinds.MARK))
    link.flush()
    assert await asyncio.wait_for(frames.get(), 10) == commands.batch(2, 1, commands.bare(kinds.MARK))
    running.cancel()
    server.close()

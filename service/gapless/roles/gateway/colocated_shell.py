"""The gateway inside the engine's process."""

import time
from collections.abc import Callable

from gapless.domain import snapshot
from gapless.entry.connection import Connection
from gapless.roles.engine.shell import Engine
from gapless.roles.gateway.colocation import Colocation
from gapless.roles.gateway.server import TIMER_S, Server
from gapless.runtime.role import Role


class ColocatedServer(Server):
    def __init__(self, role: Role, engine: Engine) -> None:
        engine.commit()
        super().__init__(role, snapshot.load(snapshot.dump_venue(engine.ledger), partial=True))
        self.metrics.counter("stream_gaps", "Holes in the report stream; a colocated gateway has none", lambda: 0)
        self._pair = Colocation(
            self.core,
            engine.sequencer,
            time.monotonic_ns,
            engine.commit_times,
            engine.broadcast.publish,
            self.send_soon,
        )
        self._follow_wall_clock()
        role.every(TIMER_S, self._follow_wall_clock)
        engine.after_timer = self._pair.publish_leftovers
        engine.release = self._pair.run

    def send_commands(self) -> None:
        self._pair.run()

    def lone_reader(self) -> Callable[[Connection, bytes], None]:
        return self._pair.on_data

    def _follow_wall_clock(self) -> None:
        self._pair.wall_offset_ns = time.time_ns() - time.monotonic_ns()


async def start(role: Role, engine: Engine) -> None:
    server = ColocatedServer(role, engine)
    await server.join()
    await server.open()

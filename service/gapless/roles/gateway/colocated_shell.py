"""The gateway inside the engine's process."""

import time
from collections.abc import Callable

from gapless.domain import snapshot
from gapless.engine.sequencer import Sequencer
from gapless.entry.connections import Connection
from gapless.entry.gateway import Gateway
from gapless.roles.gateway.colocation import Colocation
from gapless.roles.gateway.rivals import Rivals
from gapless.roles.gateway.server import Server
from gapless.runtime.histogram import Histogram
from gapless.runtime.role import Role
from gapless.stream.broadcast import Broadcast


class ColocatedServer(Server):
    def __init__(self, role: Role, sequencer: Sequencer, broadcast: Broadcast, sync_times: Histogram) -> None:
        super().__init__(role, snapshot.load(snapshot.dump_venue(sequencer.ledger), partial=True))
        self.metrics.counter("stream_gaps", "Holes in the report stream; a colocated gateway has none", lambda: 0)
        has_feed = role.home.settings.feed.enabled
        self._pair = Colocation(
            self.core, sequencer, time.monotonic_ns, sync_times, broadcast.publish, self.send_soon, has_feed
        )
        self.release = self._pair.run
        self.after_timer = self._pair.publish_leftovers

    async def open(self) -> None:
        await self.serve(Gateway([self.core], Rivals(self.role, self.flush).ask), None)

    def send_commands(self) -> None:
        self._pair.run()

    def lone_reader(self) -> Callable[[Connection, bytes], None]:
        return self._pair.on_data

"""The gateway's own process: commands go to each engine over TCP, and reports come back as datagrams."""

import time
from collections.abc import Callable

from gapless.domain.ledger import Ledger
from gapless.entry.connections import Connection
from gapless.entry.gateway import Gateway
from gapless.errors import Refusal
from gapless.roles.gateway.rivals import Rivals
from gapless.roles.gateway.server import Server
from gapless.rpc.archiver import archiver_client
from gapless.runtime.role import RebuildError, Role
from gapless.stream.command_link import CommandLink
from gapless.stream.follower import Follower, fetch_ledger


class LinkedServer(Server):
    def __init__(self, role: Role, ledger: Ledger) -> None:
        super().__init__(role, ledger)
        self.follower = Follower(role, self.core, ledger.position(), urgent=True, after_burst=self.flush)
        self.follower.add_metrics(self.metrics)
        self._link = CommandLink(role.home, self.core.outbox, ledger.position, on_linked=self.follower.seek_engine)
        role.checks.append(self._link.why_not_ready)
        role.spawn(self._keep_linked())

    def send_commands(self) -> None:
        self._link.flush()

    def lone_reader(self) -> Callable[[Connection, bytes], None]:
        flush = self._link.flush

        def read(connection: Connection, data: bytes) -> None:
            connection.on_data(data, time.monotonic_ns())
            flush()

        return read

    async def _keep_linked(self) -> None:
        raise RebuildError(await self._link.run())


async def start(role: Role) -> None:
    servers = [LinkedServer(view, await _venue(view)) for view in role.each_partition()]
    gateway = Gateway([server.core for server in servers], Rivals(role, servers[0].flush).ask)
    for server in servers:
        await server.join()
    for server in servers:
        await server.serve(gateway, server.follower)
    role.serve_orders()


async def _venue(role: Role) -> Ledger:
    ledger = await fetch_ledger(archiver_client(role.home), partial=True)
    if ledger.partitions > role.home.settings.partitions:
        raise Refusal(f"the exchange has {ledger.partitions} partitions; set partitions to that")
    return ledger

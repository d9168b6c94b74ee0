"""The gateway's own process: commands go to each engine over TCP, and reports come back as datagrams."""

import time
from collections.abc import Callable

from gapless.domain.ledger import Ledger
from gapless.entry.connection import Connection
from gapless.entry.tenancies import Tenancies
from gapless.errors import Refusal
from gapless.roles.gateway.server import Server
from gapless.runtime.role import RebuildError, Role
from gapless.stream.command_link import CommandLink
from gapless.stream.follower import Follower, archiver_client, fetch_ledger


class LinkedServer(Server):
    def __init__(self, role: Role, ledger: Ledger) -> None:
        super().__init__(role, ledger)
        follower = Follower(role, self.core, ledger.position(), urgent=True, after_burst=self.flush)
        follower.add_metrics(self.metrics)
        self.control.follower = follower
        self._link = CommandLink(role.home, self.core.outbox, ledger.position, on_linked=follower.seek_engine)
        role.checks.append(self._link.why_not_ready)
        role.spawn(self._keep_linked())

    def send_commands(self) -> None:
        self._link.flush()

    def lone_reader(self) -> Callable[[Connection, bytes], None]:
        on_data, flush = self.core.on_data, self._link.flush

        def read(connection: Connection, data: bytes) -> None:
            on_data(connection, data, time.monotonic_ns())
            flush()

        return read

    async def _keep_linked(self) -> None:
        raise RebuildError(await self._link.run())


async def start(role: Role) -> None:
    servers = [LinkedServer(view, await _venue(view)) for view in role.each_partition()]
    if len(servers) > 1:
        tenancies = Tenancies([server.core for server in servers])

        def flush_all() -> None:
            for server in servers:
                role.loop.call_soon(server.flush)

        tenancies.on_work = flush_all
        for server in servers:
            server.control.tenancies = tenancies
    for server in servers:
        await server.join()
    for server in servers:
        await server.open()
    role.serve_orders()


async def _venue(role: Role) -> Ledger:
    ledger = await fetch_ledger(archiver_client(role.home), partial=True)
    if ledger.partitions > role.home.settings.partitions:
        raise Refusal(f"the exchange has {ledger.partitions} partitions; set partitions to that")
    return ledger

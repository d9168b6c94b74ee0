"""With several partitions, one gateway holds an account on all of them, so that one balance backs every order.

A keeper, which is a connection without a socket, holds the account on each partition. Clients borrow its state.
Two gateways could each win a different partition and not have heard so yet. So once every attach is answered, each
keeper asks again: of two such rivals, at most one finds that it still has them all.
"""

from collections.abc import Callable, Sequence

from gapless.gateway import connection as states
from gapless.gateway.connection import Connection
from gapless.gateway.core import Gateway
from gapless.ledger.account import share_balances, unshare_balances
from gapless.ledger.states import Position
from gapless_protocol import codes

Snapshots = Sequence[tuple[Position, bytes]]  # one for each partition
DAY_END_NS = 2_000_000_000  # for which a login waits, while the other partitions end their day too


class _NoWire:
    def write(self, data: bytes, /) -> None: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...

    def get_write_buffer_size(self) -> int:
        return 0

    def is_closing(self) -> bool:
        return True


class Tenancy:
    def __init__(self, tenancies: "Tenancies", name: str, if_unowned: bool) -> None:
        self.is_ready = False
        self.has_ended = False
        self.day_ended_ns: int | None = None  # on the first partition to do so
        self._tenancies = tenancies
        self._cores = tenancies.cores
        self._name = name
        self._clients: dict[Connection, Gateway] = {}
        self._borrowers = 0
        self._answers = 0
        self._keepers = [Connection(_NoWire(), "", 0) for _ in self._cores]
        for keeper in self._keepers:
            keeper.state, keeper.username, keeper.tenancy = states.ASKING, name, self
            keeper.is_keeper, keeper.if_unowned = True, if_unowned

    def take(self, snapshots: Snapshots) -> None:
        try:
            for core, keeper, (position, state) in zip(self._cores, self._keepers, snapshots, strict=True):
                core.on_snapshot(keeper, position, state)
        except ValueError:
            self.end()
            raise

    def add_client(self, core: Gateway, client: Connection) -> None:
        client.state, client.tenancy = states.ATTACHING, self
        self._clients[client] = core
        if self.is_ready:
            self._seat(core, client)

    def borrow(self) -> None:
        self._borrowers += 1

    def give_back(self) -> None:
        self._borrowers -= 1
        if not self._borrowers and not self._clients:
            self.end()

    def on_confirmed(self) -> None:
        self._answers += 1
        if self._answers == len(self._keepers):
            for core, keeper in zip(self._cores, self._keepers, strict=True):
                core.logins.confirm(keeper)
            self._tenancies.on_work()
        elif self._answers == 2 * len(self._keepers):
            share_balances([keeper.account for keeper in self._keepers])
            self.is_ready = True
            for client, core in list(self._clients.items()):
                if client.state != states.CLOSED:
                    self._seat(core, client)
            self._tenancies.on_work()

    def on_closed(self, connection: Connection, displaced: bool) -> None:
        core = self._clients.pop(connection, None)
        was_seated = connection.keeper is not None
        home = core or (self._cores[self._keepers.index(connection)] if connection.is_keeper else None)
        if self.is_ready and home and not home.ledger.day_open and connection.account.owner != home.source:
            self.is_ready, self.day_ended_ns = False, home.sessions.now_ns
        # Each client hears its own partition's day to the end, or it would never learn what became of its orders.
        if self.day_ended_ns is not None and displaced and self._clients and not self._borrowers:
            return
        if (
            core is None
            or self.day_ended_ns is not None
            or not (self._clients or self._borrowers)
            or (was_seated and connection.account.owner != core.source)
            or (was_seated and connection.account.spec.cancel_on_disconnect and not displaced)
        ):
            self.end()

    def _seat(self, core: Gateway, client: Connection) -> None:
        keeper = self._keepers[self._cores.index(core)]
        if keeper.account.spec.suspended:
            core.sessions.refuse(client, codes.NOT_AUTHORIZED, "the account is suspended")
        elif core.logins.has_wanted_session(client):
            client.keeper, client.account = keeper, keeper.account
            for each in self._keepers:
                each.if_unowned = False
            core.sessions.hold(client)
            core.logins.confirm(client)

    def end(self) -> None:
        if self.has_ended:
            return
        self.has_ended, self.is_ready = True, False
        del self._tenancies.by_name[self._name]
        for client, core in list(self._clients.items()):
            core.sessions.leave(client, "the account was closed, taken or refused on another partition")
        for core, keeper in zip(self._cores, self._keepers, strict=True):
            core.sessions.close(keeper)
        unshare_balances([keeper.account for keeper in self._keepers])
        self._tenancies.on_work()


class Tenancies:
    def __init__(self, cores: Sequence[Gateway]) -> None:
        self.cores = cores
        self.by_name: dict[str, Tenancy] = {}
        # A call on one core has left work in the others, so the shell must flush them all.
        self.on_work: Callable[[], object] = lambda: None

    def admit(self, core: Gateway, client: Connection, snapshots: Snapshots) -> None:
        """In place of the core's `on_snapshot`."""
        known = self.by_name.get(client.username.upper())
        ended_ns = None if known is None else known.day_ended_ns
        if ended_ns is not None and core.sessions.now_ns - ended_ns < DAY_END_NS:
            core.on_refused(client, codes.SESSION_UNAVAILABLE, "the day is ending")
        elif client.state == states.ASKING:
            tenancy, is_new = self._find(client.username, if_unowned=False)
            tenancy.add_client(core, client)
            if is_new:
                tenancy.take(snapshots)
            self.on_work()

    def borrow(self, name: str, snapshots: Snapshots) -> Tenancy:
        """For a withdrawal. It takes the account only if no gateway has it. The caller gives it back."""
        tenancy, is_new = self._find(name, if_unowned=True)
        tenancy.borrow()
        if is_new:
            tenancy.take(snapshots)
        self.on_work()
        return tenancy

    def _find(self, name: str, if_unowned: bool) -> tuple[Tenancy, bool]:
        name = name.upper()
        if name in self.by_name and self.by_name[name].day_ended_ns is not None:
            self.by_name[name].end()
        is_new = name not in self.by_name
        if is_new:
            self.by_name[name] = Tenancy(self, name, if_unowned)
        return self.by_name[name], is_new

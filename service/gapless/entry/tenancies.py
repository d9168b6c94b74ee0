"""With several partitions, one gateway holds an account on all of them, so that one balance backs every order.

A keeper, which is a connection without a socket, holds the account on each partition. Clients borrow its state.
Two gateways could each win a different partition and not have heard so yet. So once every attach is answered, each
keeper asks again: of two such rivals, at most one finds that it still has them all.

To lose one partition is to lose all, except at the end of a day: that reaches the partitions one by one, and each
client is owed its own partition's last reports. A rival needs that partition too, so the funds stay safe meanwhile.

A takeover is no disconnect, but it too reaches the partitions one by one. So under cancel-on-disconnect, what is left
of the earlier login sets off nothing for as long as a login may take.
"""

from collections.abc import Callable, Sequence

from gapless.domain.account import share_balances, unshare_balances
from gapless.domain.states import Position
from gapless.entry import connection as states
from gapless.entry.connection import Connection
from gapless.entry.flights import MAX_BEFORE_LOGIN
from gapless.ports.ouch.core import Gateway
from gapless_protocol import codes

Snapshots = Sequence[tuple[Position, bytes]]  # one for each partition
DAY_END_NS = 2_000_000_000  # for which a login waits, while the other partitions end their day too
LOST = "the account was closed, taken or refused on another partition"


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


class _Remains:
    """The keepers that a rival gateway has yet to displace. Its login may fail, so a release could skip the cancel."""

    def __init__(self, keepers: dict[Connection, Gateway], until_ns: int) -> None:
        self.keepers = keepers
        self.until_ns = until_ns
        for keeper in keepers:
            keeper.tenancy = self

    def on_confirmed(self) -> None: ...

    def on_closed(self, connection: Connection, displaced: bool) -> None:
        del self.keepers[connection]


class Tenancy:
    def __init__(self, tenancies: "Tenancies", name: str, if_unowned: bool) -> None:
        self.is_ready = False
        self.has_ended = False
        self.may_be_refused = if_unowned  # because another gateway has the account
        self.day_ended_ns: int | None = None  # on the first partition to do so
        self._tenancies = tenancies
        self._cores = tenancies.cores
        self._name = name
        self._clients: dict[Connection, Gateway] = {}
        self._superseded_until_ns: dict[Connection, int] = {}  # clients whose fellow on another partition was displaced
        self._attached: set[Connection] = set()  # keepers
        self._borrowers = 0
        self._answers = 0
        self._keepers = [Connection(_NoWire(), "", 0) for _ in self._cores]
        for keeper in self._keepers:
            keeper.state, keeper.username, keeper.tenancy = states.ASKING, name, self
            keeper.is_keeper, keeper.if_unowned = True, if_unowned

    def take(self, snapshots: Snapshots) -> None:
        # A stalled partition keeps each attempt's attach and detach in flight, and there is room for only so many.
        if any(core.outbox.in_flight() >= MAX_BEFORE_LOGIN for core in self._cores):
            self.end("the engine of a partition is not answering")
            return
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
        self._attached.update(keeper for keeper in self._keepers if keeper.state == states.LIVE)
        if self._answers == len(self._keepers):
            for core, keeper in zip(self._cores, self._keepers, strict=True):
                core.logins.confirm(keeper)
            self._tenancies.on_work()
        elif self._answers == 2 * len(self._keepers):
            share_balances([keeper.account for keeper in self._keepers])
            self.is_ready, self.may_be_refused = True, False
            for client, core in list(self._clients.items()):
                if client.state != states.CLOSED:
                    self._seat(core, client)
            self._tenancies.on_work()

    def on_closed(self, connection: Connection, displaced: bool) -> None:
        self._clients.pop(connection, None)
        superseded_until_ns = self._superseded_until_ns.pop(connection, 0)
        is_lost = connection.is_keeper
        if (keeper := connection if connection.is_keeper else connection.keeper) is not None:
            core, account = self._cores[self._keepers.index(keeper)], keeper.account
            is_lost |= account.owner != core.source
            if self.is_ready and displaced and not account.owner and self._leads_turn_of_day(core):
                self.is_ready, self.day_ended_ns = False, core.sessions.now_ns
                self._set_releasing(True)
            elif not (connection.is_keeper or displaced) and account.spec.cancel_on_disconnect:
                self._set_releasing(False)
                if core.sessions.now_ns >= superseded_until_ns:
                    self.end()
        # A snapshot may be ahead for good. Logins that overlap must not keep it from being asked for again.
        is_stuck = any(each.state == states.AHEAD for each in self._keepers)
        is_wanted = self._clients or self._borrowers
        if self.day_ended_ns is not None:
            is_lost = not self._clients
        if is_stuck or is_lost or not is_wanted:
            self.end()

    def _leads_turn_of_day(self, core: Gateway) -> bool:
        return not core.ledger.day_open and all(other.ledger.day <= core.ledger.day for other in self._cores)

    def _set_releasing(self, is_releasing: bool) -> None:
        """A release, unlike a detach, does not fire cancel-on-disconnect."""
        for keeper in self._keepers:
            keeper.if_unowned = is_releasing

    def _seat(self, core: Gateway, client: Connection) -> None:
        keeper = self._keepers[self._cores.index(core)]
        if keeper.account.owner != core.source:  # lost while a login of ours held it, which has yet to hear so
            self.end()
        elif keeper.account.spec.suspended:
            core.sessions.refuse(client, codes.NOT_AUTHORIZED, "the account is suspended")
        elif core.logins.has_wanted_session(client):
            client.keeper, client.account = keeper, keeper.account
            self._set_releasing(False)
            earlier = core.sessions.holder(keeper.account.number)
            if earlier is not keeper and earlier not in self._superseded_until_ns:
                seated = [other for other in self._clients if other.keeper not in (None, keeper)]
                self._superseded_until_ns = dict.fromkeys(seated, _end_of_login_ns(core))
            core.sessions.hold(client)
            core.logins.confirm(client)

    def end(self, cause: str = LOST) -> None:
        if self.has_ended:
            return
        self.has_ended, self.is_ready = True, False
        del self._tenancies.by_name[self._name]
        keepers = dict(zip(self._keepers, self._cores, strict=True))
        taken = [keeper for keeper in self._attached if keeper.account.owner not in (0, keepers[keeper].source)]
        for client, core in list(self._clients.items()):
            core.sessions.leave(client, "the account logged in at another gateway" if taken else cause)
        remaining = {keeper: core for keeper, core in keepers.items() if taken and _would_cancel(core, keeper)}
        if remaining:
            self._tenancies.remains[_Remains(remaining, _end_of_login_ns(self._cores[0]))] = self._name
        for keeper, core in keepers.items():
            if keeper not in remaining:
                core.sessions.close(keeper)
        unshare_balances([keeper.account for keeper in self._keepers])
        self._tenancies.on_work()


def _would_cancel(core: Gateway, keeper: Connection) -> bool:
    """Whether closing it could set off cancel-on-disconnect."""
    account = keeper.account
    has_it = keeper.state == states.ATTACHING or (keeper.state == states.LIVE and account.owner == core.source)
    return has_it and account.spec.cancel_on_disconnect and not keeper.if_unowned


def _end_of_login_ns(core: Gateway) -> int:
    """Of one that has begun by now."""
    return int(core.sessions.now_ns) + core.sessions.settings.login_timeout_ms * 1_000_000


class Tenancies:
    def __init__(self, cores: Sequence[Gateway]) -> None:
        self.cores = cores
        self.by_name: dict[str, Tenancy] = {}
        self.remains: dict[_Remains, str] = {}  # each with its account's name
        # A call on one core has left work in the others, so the shell must flush them all.
        self.on_work: Callable[[], object] = lambda: None

    def admit(self, core: Gateway, client: Connection, snapshots: Snapshots) -> None:
        """In place of the core's `on_snapshot`."""
        # The session is checked before the takeover, so that a login that must fail ends no live connection.
        if client.state != states.ASKING or not core.logins.has_wanted_session(client):
            return
        known = self.by_name.get(client.username.upper())
        ended_ns = None if known is None else known.day_ended_ns
        if ended_ns is not None and core.sessions.now_ns - ended_ns < DAY_END_NS:
            core.on_refused(client, codes.SESSION_UNAVAILABLE, "the day is ending")
        else:
            tenancy, is_new = self._find(client.username, if_unowned=False)
            tenancy.add_client(core, client)
            if is_new:
                tenancy.take(snapshots)
            self.on_work()

    def borrow(self, name: str, snapshots: Snapshots) -> Tenancy:
        """For a withdrawal. It takes the account only if no gateway has it. The caller gives it back."""
        tenancy, is_new = self._find(name, if_unowned=True)
        tenancy.borrow()
        if is_new and any(remains.keepers and whose == name.upper() for remains, whose in self.remains.items()):
            tenancy.end()  # it would release what is yet to be canceled
        elif is_new:
            tenancy.take(snapshots)
        self.on_work()
        return tenancy

    def on_timer(self, now_ns: int) -> None:
        for remains in [remains for remains in self.remains if now_ns >= remains.until_ns or not remains.keepers]:
            del self.remains[remains]
            for keeper, core in list(remains.keepers.items()):
                core.sessions.close(keeper)
            self.on_work()

    def _find(self, name: str, if_unowned: bool) -> tuple[Tenancy, bool]:
        name = name.upper()
        known = self.by_name.get(name)
        # A withdrawal that is pushed aside is tried again, whereas a login would be refused with it.
        if not if_unowned and known is not None and (known.day_ended_ns is not None or known.may_be_refused):
            known.end()
        is_new = name not in self.by_name
        if is_new:
            self.by_name[name] = Tenancy(self, name, if_unowned)
        return self.by_name[name], is_new

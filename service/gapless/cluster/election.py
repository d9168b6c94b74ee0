"""Leadership and custody, as transactions in etcd."""

import contextlib
import secrets

import msgspec

from gapless.cluster.etcd import Etcd, EtcdError
from gapless.config.home import Home
from gapless.domain.states import Position
from gapless.engine.replication import records
from gapless.engine.replication.records import CUSTODY, LEADER, ClusterState, Custody, Leader


class DeposedError(Exception):
    """Another engine has been elected."""


class Election:
    """Each call may raise EtcdError, and may then be repeated."""

    def __init__(self, home: Home) -> None:
        settings = home.settings
        self.etcd = Etcd(home)
        self.me = Leader(
            settings.cluster.listen, settings.engine.listen, settings.archiver.listen, settings.admin.listen
        )
        self.reign = secrets.token_hex(8)
        self._lease_s = settings.cluster.lease_s

    async def look(self) -> ClusterState:
        return (await self._read())[0]

    def has_won(self, state: ClusterState) -> bool:
        return state.custody is not None and state.custody.reign == self.reign

    async def campaign(self, seen: ClusterState, position: Position) -> None:
        """Takes the lead, if `seen` still holds. The next look tells."""
        state, revisions, lease = await self._read()
        if state != seen:
            return
        if state.leader is not None:
            # We hold the journal's lock, so a leader of our name is our own former process.
            if state.leader.name == self.me.name:
                await self.etcd.revoke(lease)
            return
        custody = msgspec.json.encode(Custody(self.reign, self.me.name, holds=position))
        await self.etcd.write(revisions, {LEADER: await self._leased_name(), CUSTODY: (custody, 0)})

    async def renew(self) -> None:
        """A lease that ran out, with nobody else elected since, is taken again."""
        state, revisions, lease = await self._read_as_leader()
        if state.leader is None:
            await self.etcd.write(revisions, {LEADER: await self._leased_name()})
        else:
            await self.etcd.keep_alive(lease)

    async def record(self, standby: str, holds: Position) -> None:
        """Writes even if nothing changes, which voids any earlier write of ours that is still under way."""
        custody = msgspec.json.encode(Custody(self.reign, self.me.name, standby, holds))
        while True:
            _, revisions, _ = await self._read_as_leader()
            if await self.etcd.write({CUSTODY: revisions[CUSTODY]}, {CUSTODY: (custody, 0)}):
                return

    async def resign(self) -> None:
        with contextlib.suppress(EtcdError, DeposedError):
            if lease := (await self._read_as_leader())[2]:
                await self.etcd.revoke(lease)

    async def _leased_name(self) -> tuple[bytes, int]:
        return msgspec.json.encode(self.me), await self.etcd.grant(self._lease_s)

    async def _read(self) -> tuple[ClusterState, dict[str, int], int]:
        leader, custody = await self.etcd.read(LEADER, CUSTODY)
        revisions = {LEADER: leader.revision, CUSTODY: custody.revision}
        return records.decode(leader.value, custody.value), revisions, leader.lease

    async def _read_as_leader(self) -> tuple[ClusterState, dict[str, int], int]:
        state, revisions, lease = await self._read()
        if not self.has_won(state):
            raise DeposedError(f"{state.custody.leader} leads now" if state.custody else "etcd has lost its record")
        return state, revisions, lease

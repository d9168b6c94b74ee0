"""Leadership and the in-sync set, as transactions in etcd."""

import contextlib
from typing import NamedTuple

import msgspec

from gapless.cluster.etcd import Etcd, EtcdError
from gapless.cluster.trust import Trust
from gapless.domain.states import Position
from gapless.engine.replication import records
from gapless.engine.replication.records import IN_SYNC, LEADER, ClusterState, InSyncSet, Leader


class StepDownError(Exception):
    """This engine leads no longer."""


class _Reading(NamedTuple):
    state: ClusterState
    revisions: dict[str, int]
    lease: int


class Election:
    """Each call may raise EtcdError, and may then be repeated. `election_id` is new for each process."""

    def __init__(self, etcd: Etcd, me: Leader, election_id: str, lease_s: int, trust: Trust) -> None:
        self.me = me
        self.granted_s = lease_s  # etcd has a shortest lease, and grants that in place of a shorter one
        self.is_reachable = True  # etcd answered the last read
        self._etcd = etcd
        self._id = election_id
        self._lease_s = lease_s
        self._trust = trust
        self._revision = 0  # of the in-sync set

    async def look(self) -> ClusterState:
        return (await self._read()).state

    def has_won(self, state: ClusterState) -> bool:
        return state.in_sync is not None and state.in_sync.election_id == self._id

    async def campaign(self, seen: ClusterState, position: Position) -> None:
        """Tries to take the lead, if etcd still holds `seen`. The next read shows whether it worked."""
        state, revisions, lease = await self._read()
        if state != seen or self._trust.is_in_doubt():
            return
        if state.leader is not None:
            # We hold the journal's lock, so a leader of our name is our own former process.
            if state.leader.name == self.me.name:
                await self._etcd.revoke(lease)
            return
        in_sync = msgspec.json.encode(InSyncSet(self._id, self.me.name, holds=position))
        await self._etcd.write(revisions, {LEADER: await self._leased_name(), IN_SYNC: (in_sync, 0)})

    async def renew(self) -> None:
        """A lease that ran out, with nobody else elected since, is taken again."""
        state, revisions, lease = await self._read_as_leader()
        if state.leader is None:
            await self._etcd.write(revisions, {LEADER: await self._leased_name()})
        else:
            await self._etcd.keep_alive(lease)

    async def record(self, standby: str, holds: Position) -> None:
        """Records the in-sync set. It writes even if nothing changes, to void any delayed earlier write of ours."""
        in_sync = msgspec.json.encode(InSyncSet(self._id, self.me.name, standby, holds))
        while True:
            revision = (await self._read_as_leader()).revisions[IN_SYNC]
            if await self._etcd.write({IN_SYNC: revision}, {IN_SYNC: (in_sync, 0)}):
                self._revision = max(self._revision, revision + 1)
                return

    async def resign(self) -> None:
        with contextlib.suppress(EtcdError, StepDownError):
            if lease := (await self._read_as_leader()).lease:
                await self._etcd.revoke(lease)

    async def _leased_name(self) -> tuple[bytes, int]:
        lease, self.granted_s = await self._etcd.grant(self._lease_s)
        return msgspec.json.encode(self.me), lease

    async def _read(self) -> _Reading:
        known = self._revision  # from before the read, since two reads may be answered out of order
        try:
            leader, in_sync = await self._etcd.read(LEADER, IN_SYNC)
        except EtcdError:
            self.is_reachable = False
            raise
        self.is_reachable = True
        has_gone_back = in_sync.revision < known
        self._revision = in_sync.revision if has_gone_back else max(self._revision, in_sync.revision)
        self._trust.on_read(has_gone_back)
        revisions = {LEADER: leader.revision, IN_SYNC: in_sync.revision}
        return _Reading(records.decode(leader.value, in_sync.value), revisions, leader.lease)

    async def _read_as_leader(self) -> _Reading:
        reading = await self._read()
        if not self.has_won(reading.state):
            in_sync = reading.state.in_sync
            raise StepDownError(f"deposed: etcd names {in_sync.leader}" if in_sync else "etcd has lost its record")
        return reading

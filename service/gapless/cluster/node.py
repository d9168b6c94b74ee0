"""An engine of a cluster. It follows the leader as a standby, until it is elected itself."""

from collections.abc import Callable

from gapless.cluster.election import Election
from gapless.cluster.etcd import Etcd, EtcdError
from gapless.cluster.host import Host, PeerLink, Timing
from gapless.cluster.leadership import Leadership
from gapless.cluster.trust import Trust
from gapless.engine.replication import messages
from gapless.engine.replication.records import ClusterState, Leader
from gapless.engine.replication.replica import DiskFullError, Replica
from gapless.engine.replication.replicator import Replicator
from gapless.journal import storage

CALM_LOOKS = 5  # while the leader is heard, etcd is asked this much less often: each question delays some order
MAX_SILENT_POLLS = 600  # how often we check a silent link to the leader before we close it


class Node:
    def __init__(self, host: Host, etcd: Etcd, me: Leader, election_id: str, replica: Replica, timing: Timing) -> None:
        self.replica = replica
        self.leadership: Leadership | None = None
        self.is_in_sync = False  # as a standby: it could take over now
        self.why_idle = "no leader has answered"  # empty for a spare, which has nothing to do
        self._host = host
        self._name = me.name
        self._timing = timing
        self._trust = Trust(me.name, replica.disk, host, timing)
        self._election = Election(etcd, me, election_id, timing.lease_s, self._trust)
        self._link: PeerLink | None = None
        self._followed = ""
        self._doubts_when_linked = 0
        self._silent_polls = 0
        self._retry_s = 0.0

    async def stand_by(self) -> None:
        """Returns once this engine is elected. Open a term and call `lead`, with no wait in between."""
        host, election, trust = self._host, self._election, self._trust
        host.spawn(trust.notice_pauses())
        while True:
            try:
                state = await election.look()
            except EtcdError as error:
                host.log.error("cannot see who leads", cause=str(error))
                await host.sleep(self._timing.look_s)
                continue
            in_doubt = trust.is_in_doubt()
            named = {state.in_sync.leader, state.in_sync.standby} if state.in_sync else set()
            trust.remember(named | trust.peers if in_doubt else named)
            if election.has_won(state) and not in_doubt:
                break
            self.is_in_sync = state.in_sync is not None and state.in_sync.standby == self._name and not in_doubt
            if state.leader is not None and state.leader.name != self._name:
                is_calm = self.is_in_sync and self._silent_polls == 0
                await self._follow(state.leader.name)
                await host.sleep_until_woken(self._timing.look_s * (CALM_LOOKS if is_calm else 1))
            else:
                await self._try_to_lead(state)
        # From here on the old leader gets no confirmation of its records, so it can release nothing more.
        if self._link is not None:
            self._link.abort()
        self.replica.young_orders.build_all()

    def lead(self, replicator: Replicator, stop_taking_commands: Callable[[], None]) -> Leadership:
        self.replica.writer.marks[storage.DOUBTED] = 0
        self.leadership = Leadership(
            self._host, self._election, self._trust, replicator, stop_taking_commands, self._timing
        )
        return self.leadership

    def on_request(self, link: PeerLink, message: messages.Message) -> None:
        """On a link that another engine, or an operator, opened."""
        if self.leadership is not None:
            self.leadership.on_request(link, message)
            return
        if isinstance(message, messages.Ask):
            link.tell(self.replica.describe(self._name, sorted(self._trust.peers)))
        link.close("this engine does not lead")

    async def _try_to_lead(self, state: ClusterState) -> None:
        reason = self.replica.why_not_eligible(self._name, state.in_sync)
        if not reason and self._trust.is_in_doubt():
            reason = (await self._trust.survey(self.replica.journal)).objection()
        elif not reason:
            try:
                await self._election.campaign(state, self.replica.ledger.position())
            except EtcdError as error:
                self._host.log.error("cannot campaign", cause=str(error))
                await self._host.sleep(self._timing.look_s)
        if reason:
            self._host.log.error("no leader, and this engine may not lead", cause=reason)
            self.why_idle = f"no leader, and this engine may not lead: {reason}"
            self._host.on_settled()
            await self._host.sleep(self._timing.retry_s)

    async def _follow(self, leader: str) -> None:
        self._silent_polls += 1
        if self._link is not None and not self._link.is_closed():
            if leader == self._followed and self._silent_polls < MAX_SILENT_POLLS:
                return
            self._link.abort()
        if self._host.now_s() >= self._retry_s:
            self._followed, self._silent_polls, self._doubts_when_linked = leader, 0, self._trust.doubts
            self._link = await self._host.connect(leader, self._on_leader_message, self.replica.follow(self._name))

    def _on_leader_message(self, link: PeerLink, message: messages.Message) -> None:
        self._silent_polls = 0
        if isinstance(message, messages.Records):
            self._on_records(link, message)
        elif isinstance(message, messages.Seed):
            event = "copying the leader's " + ("checkpoint and journal" if message.checkpoint else "journal")
            self._host.log.info(event, first_seq=message.first_seq, checkpoint=message.checkpoint_seq)
            self.replica.on_seed(message)
        elif isinstance(message, messages.Cut):
            self._host.log.warning("dropping reports that the leader lacks", after_seq=message.last_seq)
            self.replica.on_cut(message)
        elif isinstance(message, messages.HandOver):
            self._host.wake()
        elif isinstance(message, messages.Declined):
            if not self._retry_s:
                self._host.log.warning("not following the leader", cause=message.reason)
            self._pause_following("" if message.is_spare else message.reason)

    def _pause_following(self, why_idle: str) -> None:
        self._retry_s, self.why_idle = self._host.now_s() + self._timing.retry_s, why_idle
        self._host.on_settled()

    def _on_records(self, link: PeerLink, records: messages.Records) -> None:
        trust = self._trust
        self.why_idle = "the standby is not in sync"
        if not self._election.is_reachable:
            trust.doubt()  # we tell the leader, which then knows that we cannot be elected without it
        doubts = trust.doubts - self._doubts_when_linked
        try:
            self.replica.on_records(records, lambda seq: link.tell(messages.Stored(seq, doubts, self.replica.room)))
        except DiskFullError as error:
            link.abort()
            self._host.log.error("not following the leader", cause=str(error))
            self._pause_following(str(error))
            return
        is_level = not records.data and self.replica.writer.committed_seq >= records.released_seq
        if is_level and records.vouched != messages.NOT_VOUCHED:
            trust.settle(self._doubts_when_linked + records.vouched)
        if self.replica.is_confirmed:
            self._host.on_settled()

"""An elected engine: keeps its lease and the in-sync set, serves the standby, and hands over when asked."""

from collections.abc import Callable

from gapless.cluster.election import Election, StepDownError
from gapless.cluster.etcd import EtcdError
from gapless.cluster.host import Host, PeerLink, Timing
from gapless.cluster.trust import Trust
from gapless.engine.replication import messages, records
from gapless.engine.replication.replicator import Replicator

RENEWALS_PER_LEASE = 5
CATCH_UP_PATIENCE = 30  # times the standby's time-out, since a page or a checkpoint is slower than a batch
DRAIN_POLL_S = 0.001


class Leadership:
    """Its tasks and `on_request` raise StepDownError."""

    def __init__(
        self,
        host: Host,
        election: Election,
        trust: Trust,
        replicator: Replicator,
        stop_taking_commands: Callable[[], None],
        timing: Timing,
    ) -> None:
        self.replicator = replicator
        self.recorded: str | None = None  # the standby that etcd names; None while that is unknown
        self._host = host
        self._election = election
        self._trust = trust
        self._stop_taking_commands = stop_taking_commands
        self._timing = timing
        self._link: PeerLink | None = None
        self._unanswered_ticks = 0
        self._last_standby = ""
        self._standby_doubts = self._vouched_doubts = 0
        self._resigned = False
        for task in (self._keep_lease, self._keep_in_sync_set, self._watch_standby):
            host.spawn(task())

    def on_request(self, link: PeerLink, message: messages.Message) -> None:
        try:
            if isinstance(message, messages.Stored) and link is self._link:
                self._unanswered_ticks, self._standby_doubts = 0, message.doubts
                self.replicator.on_stored(message.last_seq, message.room)
            elif isinstance(message, messages.Follow):
                self._take_standby(link, message)
            elif isinstance(message, messages.HandOver):
                self._host.spawn(self._hand_over(link))
            else:
                link.close("this engine leads")
        except FileNotFoundError as error:
            self._host.log.warning("standby dropped", cause=f"{error.filename} was pruned while it was being copied")
            link.close("pruned")
            self._lose_standby()

    async def resign(self) -> None:
        """Also on a clean stop, so that the standby need not wait for the lease to run out."""
        if self._resigned:
            return
        self._resigned = True
        self._stop_taking_commands()
        deadline_s = self._host.now_s() + self._timing.standby_timeout_s
        while self._has_standby() and not self.replicator.is_drained() and self._host.now_s() < deadline_s:
            await self._host.sleep(DRAIN_POLL_S)
        await self._election.resign()
        if self._has_standby() and self._link is not None:
            self._pulse()
            self._link.tell(messages.HandOver())
            self._host.log.info("handed over", standby=self.replicator.standby)

    async def _keep_lease(self) -> None:
        election, lease_s = self._election, self._timing.lease_s
        if election.granted_s > lease_s:
            cause = "etcd's --election-timeout is too long for cluster.lease_s, so a failover takes longer"
            self._host.log.warning(
                "lease longer than asked", asked_s=lease_s, granted_s=election.granted_s, cause=cause
            )
        while not self._resigned:
            try:
                await election.renew()
            except EtcdError as error:
                self._host.log.error("cannot renew the lease", cause=str(error))
            await self._host.sleep(min(lease_s, election.granted_s) / RENEWALS_PER_LEASE)

    async def _keep_in_sync_set(self) -> None:
        replicator, trust = self.replicator, self._trust
        rollbacks = trust.rollbacks
        while not self._resigned:
            if trust.rollbacks != rollbacks:
                self._host.log.error("etcd has gone back to an older state")
                self.recorded, rollbacks = None, trust.rollbacks
            if trust.is_in_doubt() and self._election.is_reachable:
                await self._settle_doubt()
            wanted = replicator.standby if self._has_standby() and replicator.is_in_sync() else ""
            if wanted != self.recorded and not trust.is_in_doubt():
                await self._record(wanted)
            if self.recorded is not None:
                replicator.on_recorded(self.recorded)
            await self._host.sleep(self._timing.watch_s)

    async def _record(self, standby: str) -> None:
        trust, log = self._trust, self._host.log
        self.recorded = None
        trust.remember({*trust.peers, standby})
        try:
            await self._election.record(standby, self.replicator.released_position())
        except EtcdError as error:
            log.error("cannot record the standby", cause=str(error))
            return
        if not trust.is_in_doubt():  # in doubt, the write may have reached a restored etcd
            trust.remember({standby})
            self.recorded = standby
            self._pulse()
            (log.info if standby else log.warning)("standby in sync" if standby else "no standby", standby=standby)

    async def _settle_doubt(self) -> None:
        trust = self._trust
        # A standby that doubts etcd cannot be elected until it hears from us, so we must still be the leader.
        if self._standby_doubts > self._vouched_doubts and trust.peers == {self._last_standby}:
            trust.settle(trust.doubts)
            return
        survey = await trust.survey(self.replicator.journal)
        if survey.ahead:
            raise StepDownError(f"deposed: {survey.ahead} has led since, though etcd does not say so")
        if survey.silent:
            self._host.log.error("this engine may not go on without its standby", cause=survey.objection())
            await self._host.sleep(self._timing.retry_s)

    async def _watch_standby(self) -> None:
        """Counts ticks rather than seconds, so that a leader that was paused does not blame its standby."""
        timing = self._timing
        while True:
            await self._host.sleep(timing.watch_s)
            if self._has_standby() and self._link is not None:
                self._pulse()
                self._unanswered_ticks += 1
                patience_s = timing.standby_timeout_s * (1 if self.replicator.is_live else CATCH_UP_PATIENCE)
                if self._unanswered_ticks * timing.watch_s > patience_s:
                    self._host.log.warning("standby too slow", standby=self.replicator.standby)
                    self._link.abort()
                elif self.replicator.is_out_of_room() and self.recorded == self.replicator.standby:
                    await self.resign()
                    raise StepDownError("the journal's disk is full, so the standby takes over")

    def _pulse(self) -> None:
        if self.recorded == self.replicator.standby != "" and self._election.is_reachable:
            self._vouched_doubts = self._standby_doubts
            self.replicator.pulse(self._vouched_doubts)
        else:
            self.replicator.pulse(messages.NOT_VOUCHED)

    def _take_standby(self, link: PeerLink, follow: messages.Follow) -> None:
        if records.is_ahead(follow, self.replicator.journal()):
            self._trust.remember({*self._trust.peers, follow.name})
            raise StepDownError(f"{follow.name} has acknowledged reports that this journal lacks")
        self._has_standby()
        if not self.replicator.on_follow(follow, link.tell):
            link.close("declined")
            return
        self._link, self._last_standby = link, follow.name
        self._unanswered_ticks = self._standby_doubts = self._vouched_doubts = 0

    def _has_standby(self) -> bool:
        if self._link is not None and self._link.is_closed():
            self._lose_standby()
        return self._link is not None

    def _lose_standby(self) -> None:
        self._link = None
        self.replicator.on_standby_lost()

    async def _hand_over(self, operator: PeerLink) -> None:
        if not self._has_standby() or self.recorded != self.replicator.standby:
            operator.tell(messages.Declined("no standby is in sync, so there is nobody to hand over to"))
            return
        await self.resign()
        operator.tell(messages.HandOver())
        raise StepDownError("handed over")

"""What an operator can do to a cluster."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from gapless.cluster.etcd import Etcd, EtcdError
from gapless.cluster.host import PeerLink, Timing
from gapless.cluster.link import MessageLink, TcpNetwork
from gapless.cluster.tracking import look_up
from gapless.cluster.trust import Trust
from gapless.config.home import Home
from gapless.domain.ledger import Ledger
from gapless.engine.replication import messages, records
from gapless.errors import Refusal
from gapless.journal import backup_manifest, recovery, run_state
from gapless.journal.disk import Directory
from gapless.rpc.link import connect

PATIENCE_S = 15.0
POLL_S = 0.02

T = TypeVar("T")


def _etcd(home: Home) -> contextlib.aclosing[Etcd]:
    if not home.settings.cluster.etcd:
        raise Refusal('this exchange is no cluster; see ack = "standby" and cluster.etcd in gapless.toml')
    return contextlib.aclosing(Etcd(home))


async def _watch(home: Home, pick: Callable[[records.ClusterState], T], waits_for_etcd: bool) -> T:
    """Looks at etcd until `pick` finds something, or time is up."""
    deadline_s = time.monotonic() + PATIENCE_S
    async with _etcd(home) as etcd:
        while True:
            is_late = time.monotonic() > deadline_s
            try:
                if (found := pick(await look_up(etcd, home.secret))) or is_late:
                    return found
            except EtcdError:
                if is_late or not waits_for_etcd:
                    raise
            await asyncio.sleep(POLL_S)


async def find_leader(home: Home, waits_for_etcd: bool = False) -> records.Leader:
    """Waits for an election to end. With `waits_for_etcd`, also waits while etcd elects its own leader."""
    leader = await _watch(home, lambda state: state.leader, waits_for_etcd)
    if leader is None:
        raise Refusal("the cluster has no leader; the engines' logs say why")
    return leader


async def fail_over(home: Home) -> records.Leader:
    """Makes the leader hand over to its standby, and returns the new leader."""
    old = await find_leader(home)
    answers: list[messages.Message] = []

    def on_answer(link: PeerLink, message: messages.Message) -> None:
        answers.append(message)
        link.close("answered")

    try:
        async with asyncio.timeout(PATIENCE_S):
            link = await connect(
                home.secret, old.name, lambda: MessageLink(home.secret, on_answer, messages.HandOver()), None
            )
            cause = await link.closed
    except OSError as error:
        raise Refusal(f"cannot reach the leader at {old.name}: {error.strerror or 'no answer'}") from None
    if not answers:
        raise Refusal(f"the leader did not answer: {cause}")
    if isinstance(answers[0], messages.Declined):
        raise Refusal(answers[0].reason)
    new = await find_leader(home, waits_for_etcd=True)  # the hand-over has begun, so its outcome is worth a wait
    if new == old:
        raise Refusal(f"the standby did not take over, so {old.name} leads again; see the standby's log")
    return new


async def find_standby(home: Home) -> str:
    """Waits for a standby to be in sync, and returns its name; empty after a time-out."""
    try:
        return await _watch(home, lambda state: state.in_sync.standby if state.in_sync else "", waits_for_etcd=True)
    except EtcdError:
        return ""


async def promote(home: Home, accept_loss: bool) -> str:
    """Records in etcd that this stopped engine has every report. Returns a message for the operator."""
    name = home.settings.cluster.listen
    async with _etcd(home) as etcd:
        disk = Directory(home.journal)
        disk.lock("engine", 0)
        backup_manifest.trim(home, disk)
        ledger = recovery.recover_replicated(disk, lambda event, file: None)
        leader, in_sync = await etcd.read(records.LEADER, records.IN_SYNC)
        state = records.decode(leader.value, in_sync.value)
        if state.leader is not None:
            raise Refusal(f"{state.leader.name} leads; use `gapless admin DIR failover`")
        outcome = f"{name} will lead from report {ledger.seq} when it starts"
        run = run_state.load(disk)
        trust = Trust(name, disk, TcpNetwork(home.secret), Timing.of(home.settings.cluster))
        if not accept_loss and (why := await _why_unsafe(trust, ledger, run.shortened, state.in_sync)):
            raise Refusal(f"this engine ends at report {ledger.seq}, and more may have been acknowledged: {why}")
        if accept_loss:
            run.shortened = True
            run_state.save(disk, run)
            outcome += ", with trading and withdrawals frozen as after a restore"
        record = msgspec.json.encode(records.InSyncSet("promoted", name, holds=ledger.position()))
        revisions = {records.LEADER: leader.revision, records.IN_SYNC: in_sync.revision}
        if not await etcd.write(revisions, {records.IN_SYNC: (record, 0)}):
            raise Refusal("the cluster changed meanwhile; look again")
        trust.remember(())
    return outcome


async def _why_unsafe(trust: Trust, ledger: Ledger, is_shortened: bool, in_sync: records.InSyncSet | None) -> str:
    if in_sync is not None:
        # A journal with a later term than etcd knows shows that etcd was restored, so its record is ignored.
        is_outdated = ledger.includes(in_sync.holds) and ledger.position().term > in_sync.holds.term
        why = records.why_not_eligible(trust.name, ledger, is_shortened, in_sync)
        if why and (is_shortened or not is_outdated):
            return why
        trust.remember({*trust.peers, in_sync.leader, in_sync.standby})
    return (await trust.survey(lambda: records.Journal(ledger.terms, ledger.seq))).objection()

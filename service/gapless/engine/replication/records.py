"""What the cluster keeps in etcd, and who may lead.

The in-sync set names the engines that hold every acknowledged report, and changes only by compare-and-swap.
The lease only decides when one of them takes over.
"""

import hmac
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.engine.replication.messages import Follow
from gapless.errors import Refusal

LEADER = "leader"
IN_SYNC = "custody"
VERSION = 1


class Leader(Struct, frozen=True):
    """Its key lives as long as the leader's lease. An engine's name is its cluster address."""

    name: str
    engine: str
    archiver: str
    admin: str
    signature: str = ""  # release 0.1.0 writes none

    def signed(self, secret: bytes) -> "Leader":
        text = msgspec.json.encode(["leader", self.name, self.engine, self.archiver, self.admin])
        return replace(self, signature=hmac.digest(secret, text, "sha256").hex())

    def is_signed(self, secret: bytes) -> bool:
        return hmac.compare_digest(self.signature.encode(), self.signed(secret).signature.encode())


class InSyncSet(Struct, frozen=True):
    election_id: str = msgspec.field(name="reign")  # new at each election, so a leader can tell that it was deposed
    leader: str
    standby: str = ""
    holds: Position = Position()  # both engines have at least this much, so a wiped journal is noticed
    version: int = VERSION


class ClusterState(NamedTuple):
    leader: Leader | None
    in_sync: InSyncSet | None


class Journal(NamedTuple):
    terms: list[Position]  # the first report of each
    last_seq: int


def shared_seq(theirs: Follow, ours: Journal) -> int | None:
    """The last report that both journals hold alike; None if they are of different exchanges."""
    our_ends = dict(zip(ours.terms, [start.seq - 1 for start in ours.terms[1:]] + [ours.last_seq], strict=False))
    their_end = theirs.last_seq
    for start in reversed(theirs.terms):
        if start in our_ends:
            return min(their_end, our_ends[start])
        their_end = start.seq - 1
    return None if theirs.terms and ours.terms else 0


def is_ahead(theirs: Follow, ours: Journal) -> bool:
    """Whether they have reports that we lack, other than a deposed leader's that were never acknowledged."""
    shared = shared_seq(theirs, ours)
    if shared is None or shared == theirs.last_seq:
        return False
    if not ours.terms:
        return True
    if ours.terms[-1].identity not in {start.identity for start in theirs.terms}:
        return False  # an operator restored this journal, and so chose to give those reports up
    return shared < theirs.released_seq or theirs.terms[-1].term >= ours.terms[-1].term


def decode(leader: bytes, in_sync: bytes) -> ClusterState:
    try:
        state = ClusterState(
            msgspec.json.decode(leader, type=Leader) if leader else None,
            msgspec.json.decode(in_sync, type=InSyncSet) if in_sync else None,
        )
    except msgspec.DecodeError as error:
        raise Refusal(f"etcd holds something else under cluster.key ({error}); choose another key") from None
    if state.in_sync is not None and state.in_sync.version > VERSION:
        raise Refusal(f"etcd's record has format {state.in_sync.version} and this release reads {VERSION}; upgrade")
    return state


def why_not_eligible(name: str, ledger: Ledger, is_shortened: bool, in_sync: InSyncSet | None) -> str:
    """Empty if this engine may lead. A shortened journal is a backup, or was cut by a repair."""
    if in_sync is None:
        if ledger.seq == 0:
            return ""
        return "etcd has no record of this exchange; run `gapless promote` on the host with the newest journal"
    if name not in (in_sync.leader, in_sync.standby):
        fault = "it is not in sync"
    elif not ledger.includes(in_sync.holds):
        fault = f"its journal lacks report {in_sync.holds.seq}, which it once had"
    elif is_shortened and in_sync.standby:
        fault = "its journal was restored or cut"
    else:
        return ""
    others = " or ".join(other for other in (in_sync.leader, in_sync.standby) if other not in ("", name))
    remedy = f"start {others}" if others else "put its journal back"
    return f"{fault}; {remedy}, or give up what is missing with `gapless promote --accept-loss`"

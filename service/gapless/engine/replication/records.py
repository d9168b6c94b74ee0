"""What the cluster keeps in etcd, and who may lead.

Safety rests on `custody` alone, which changes only by compare-and-swap: it names the engines that hold every
acknowledged report. The lease only decides when one of them takes over.
"""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.errors import Refusal

LEADER = "leader"
CUSTODY = "custody"
VERSION = 1


class Leader(Struct, frozen=True):
    """Its key lives as long as the leader's lease. An engine's name is its cluster address."""

    name: str
    engine: str
    archiver: str
    admin: str


class Custody(Struct, frozen=True):
    reign: str  # made anew at each election, so that a leader can tell that it was deposed
    leader: str
    standby: str = ""
    holds: Position = Position()  # both have at least this, which shows up a journal that was wiped
    version: int = VERSION


class ClusterState(NamedTuple):
    leader: Leader | None
    custody: Custody | None


def decode(leader: bytes, custody: bytes) -> ClusterState:
    try:
        state = ClusterState(
            msgspec.json.decode(leader, type=Leader) if leader else None,
            msgspec.json.decode(custody, type=Custody) if custody else None,
        )
    except msgspec.DecodeError as error:
        raise Refusal(f"etcd holds something else under cluster.key ({error}); choose another key") from None
    if state.custody is not None and state.custody.version > VERSION:
        raise Refusal(f"etcd's record has format {state.custody.version} and this release reads {VERSION}; upgrade")
    return state


def why_not_eligible(name: str, ledger: Ledger, is_shortened: bool, custody: Custody | None) -> str:
    """Empty if this engine may lead. A shortened journal is a backup, or was cut by a repair."""
    if custody is None:
        if ledger.seq == 0:
            return ""
        return "etcd has no record of this exchange; run `gapless promote` on the host with the newest journal"
    if name not in (custody.leader, custody.standby):
        fault = "it is not in sync"
    elif not ledger.includes(custody.holds):
        fault = f"its journal lacks report {custody.holds.seq}, which it once had"
    elif is_shortened and custody.standby:
        fault = "its journal was restored or cut"
    else:
        return ""
    others = " or ".join(other for other in (custody.leader, custody.standby) if other not in ("", name))
    remedy = f"start {others}" if others else "put its journal back"
    return f"{fault}; {remedy}, or give up what is missing with `gapless promote --accept-loss`"

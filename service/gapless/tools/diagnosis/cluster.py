"""What etcd says of a cluster."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from msgspec import Struct

from gapless.config.home import Home
from gapless.errors import Refusal

if TYPE_CHECKING:
    from gapless.engine.replication.records import ClusterState


class Leadership(Struct):
    leader: str = ""
    standby: str = ""  # if one is in sync
    problem: str = ""  # why the exchange would not survive the loss of its leader


async def leadership(home: Home) -> Leadership | None:
    """None if the exchange is not a cluster."""
    if not home.settings.cluster.etcd:
        return None
    try:
        leader, in_sync = await _look_up(home)
    except Refusal as refusal:
        return Leadership(problem=f"no failover, as {refusal}")
    if leader is None:
        holders = " or ".join(filter(None, (in_sync.leader, in_sync.standby))) if in_sync else ""
        return Leadership(problem="no leader" + (f"; only {holders} can lead" if holders else ""))
    standby = in_sync.standby if in_sync else ""
    return Leadership(leader.name, standby, "" if standby else "no standby is in sync")


async def silent_members(home: Home) -> list[str]:
    members = home.settings.cluster.etcd.split(",")
    answers = await asyncio.gather(*(_look_up(home, member) for member in members), return_exceptions=True)
    return [member for member, answer in zip(members, answers, strict=True) if isinstance(answer, BaseException)]


async def _look_up(home: Home, member: str = "") -> "ClusterState":
    # Imported here, so that an exchange without a cluster does not wait for aiohttp to load.
    from gapless.cluster.etcd import Etcd
    from gapless.cluster.tracking import look_up

    async with contextlib.aclosing(Etcd(home, member)) as etcd:
        return await look_up(etcd, home.secret)

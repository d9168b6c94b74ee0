"""Keeps a role pointed at the leader. While etcd is out of reach, the last one known stays."""

import asyncio
import contextlib

from gapless.cluster.etcd import Etcd, EtcdError
from gapless.config.home import Home
from gapless.engine.replication import records
from gapless.runtime.log import log

CALM_POLL_S = 0.25
URGENT_POLL_S = 0.015


async def look_up(etcd: Etcd, secret: bytes) -> records.ClusterState:
    """Finds the leader. Release 0.1.0 does not sign its address, so open only links that prove the secret to it."""
    leader, in_sync = await etcd.read(records.LEADER, records.IN_SYNC)
    state = records.decode(leader.value, in_sync.value)
    if state.leader is not None and state.leader.signature and not state.leader.is_signed(secret):
        raise EtcdError("the leader that etcd names has another secret; check this host's `secret` and cluster.key")
    return state


async def track_leader(home: Home) -> None:
    addresses = home.leader
    unreachable = asyncio.Event()
    addresses.on_unreachable = unreachable.set
    async with contextlib.aclosing(Etcd(home)) as etcd:
        while True:
            unreachable.clear()
            try:
                leader = (await look_up(etcd, home.secret)).leader
            except EtcdError as error:
                log.warning("cannot look up the leader", cause=str(error))
                await asyncio.sleep(CALM_POLL_S)
                continue
            if leader is not None and addresses.move(leader.engine, leader.archiver, leader.admin):
                log.info("following a leader", leader=leader.name)
            await asyncio.sleep(URGENT_POLL_S)
            if leader is not None:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(unreachable.wait(), CALM_POLL_S)

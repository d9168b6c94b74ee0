"""The exchange just now, from whichever roles answer and from the journal's marks."""

import asyncio
import shutil
import time
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.journal import read_only, storage
from gapless.rpc.client import Client
from gapless.rpc.gateway import GATEWAY, ConnectionInfo, ListConnections
from gapless.tools.diagnosis import probe
from gapless.tools.diagnosis.cluster import Leadership, leadership

SEQUENCES = "gapless_cluster_sequence", "gapless_sequence"  # a standby has only the first
WRITTEN = "gapless_cluster_written_bytes_total", "gapless_journal_written_bytes_total"
CLUSTER_PARTS = {"leader": "leader", "in_sync": "standby", "spare": "spare"}


class RoleStatus(Struct):
    role: str
    partition: int
    state: str
    reason: str
    sequence: int | None
    lag_reports: int | None


class DiskStatus(Struct):
    free_bytes: int
    bytes_per_s: float | None  # None while the engine is down
    full_in_s: float | None
    is_full: bool = False  # the venue takes only cancels and operators' commands
    pace: int = 0  # if the disk is low: reports a second for each account


class ConnectionStatus(Struct):
    peer: str
    account: str
    logged_in: bool
    messages_per_s: float
    messages: int
    rejections: int
    in_flight: int
    unsent_bytes: int
    throttled: str
    protocol: str


class PartitionStatus(Struct):
    sequence: int | None  # the last report that the journal or any role knows
    cluster: Leadership | None


class Status(Struct):
    sequence: int | None  # partition 0's
    partitions: list[PartitionStatus]
    roles: list[RoleStatus]
    disk: DiskStatus
    connections: list[ConnectionStatus] | None  # None if the gateway does not answer


class _Sample(NamedTuple):
    time_s: float
    figures: dict[str, float]


class _Clients(NamedTuple):
    time_s: float
    by_peer: dict[str, ConnectionInfo] | None


async def take(home: Home, interval_s: float) -> Status:
    """Rates are measured over `interval_s`."""
    parts = await asyncio.gather(*(_take_partition(each, interval_s) for each in home.each_partition()))
    rates = [part.disk.bytes_per_s for part in parts if part.disk.bytes_per_s is not None]
    connections = [part.connections for part in parts if part.connections is not None]
    disk = _disk(min(part.disk.free_bytes for part in parts), sum(rates) if rates else None)
    disk.is_full = any(part.disk.is_full for part in parts)
    disk.pace = min((part.disk.pace for part in parts if part.disk.pace), default=0)
    return Status(
        parts[0].sequence,
        [partition for part in parts for partition in part.partitions],
        [role for part in parts for role in part.roles],
        disk,
        [row for rows in connections for row in rows] if connections else None,
    )


async def _take_partition(home: Home, interval_s: float) -> Status:
    settings = home.settings
    roles = [role for each, role in probe.places(home, probe.expected_roles(settings)) if each is home]

    def look(role: str) -> _Sample:
        figures = probe.figures(settings, role)
        return _Sample(time.monotonic(), figures)

    engine_before, clients_before = await asyncio.gather(asyncio.to_thread(look, "engine"), _clients(home))
    await asyncio.sleep(interval_s)
    # The head is read before the consumers, so that a busy market does not look like lag.
    engine = await asyncio.to_thread(look, "engine")
    committed = read_only.stored_marks(home.journal)[storage.COMMITTED] or None
    others, states, clients, cluster = await asyncio.gather(
        asyncio.gather(*(asyncio.to_thread(look, role) for role in roles[1:])),
        asyncio.gather(*(asyncio.to_thread(probe.state, settings, role) for role in roles)),
        _clients(home),
        leadership(home),
    )
    figures = {role: seen.figures for role, seen in zip(roles, [engine, *others], strict=True)}
    sequences = {role: int(seen[name]) for role, seen in figures.items() for name in SEQUENCES if name in seen}
    # The journal of an engine that does not lead may be behind the other roles.
    leads = bool(engine.figures.get("gapless_cluster_leader", not settings.cluster.etcd))
    head = sequences.get("engine", committed) if leads else None
    head = max([*sequences.values(), committed or 0]) or None if head is None else head
    rows = []
    for role, (state, reason) in zip(roles, states, strict=True):
        sequence = sequences.get(role)
        lag = None if sequence is None or head is None else max(0, head - sequence)
        note = reason or (_part_in_cluster(engine.figures) if role == "engine" else "")
        rows.append(RoleStatus(role, home.partition, state, note, sequence, lag))
    free = int(figures["archiver"].get("gapless_disk_free_bytes", shutil.disk_usage(home.path).free))
    if (standby_free := engine.figures.get("gapless_cluster_standby_free_bytes", -1)) >= 0:
        free = min(free, int(standby_free))
    disk = _disk(free, _written_per_s(engine_before, engine))
    disk.is_full = bool(engine.figures.get("gapless_disk_full"))
    disk.pace = int(engine.figures.get("gapless_disk_pace", 0))
    return Status(head, [PartitionStatus(head, cluster)], rows, disk, _connections(clients_before, clients))


def _part_in_cluster(figures: dict[str, float]) -> str:
    return next((part for name, part in CLUSTER_PARTS.items() if figures.get(f"gapless_cluster_{name}")), "")


def _written_per_s(before: _Sample, after: _Sample) -> float | None:
    for name in WRITTEN:
        if name in before.figures and name in after.figures:
            return max(0, after.figures[name] - before.figures[name]) / (after.time_s - before.time_s)
    return None


def _disk(free_bytes: int, bytes_per_s: float | None) -> DiskStatus:
    return DiskStatus(free_bytes, bytes_per_s, free_bytes / bytes_per_s if bytes_per_s else None)


async def _clients(home: Home) -> _Clients:
    gateway = Client(home.secret, GATEWAY, home.settings.gateway.control)
    try:
        by_peer = {row.peer: row for row in await gateway.call(ListConnections(), probe.TIMEOUT_S)}
    except Refusal:
        by_peer = None
    gateway.close()
    return _Clients(time.monotonic(), by_peer)


def _connections(before: _Clients, after: _Clients) -> list[ConnectionStatus] | None:
    if after.by_peer is None:
        return None
    rows = []
    for peer, row in after.by_peer.items():
        earlier = (before.by_peer or {}).get(peer)
        if earlier is None or earlier.messages > row.messages:
            rate = row.messages / max(row.age_s, after.time_s - before.time_s)
        else:
            rate = (row.messages - earlier.messages) / (after.time_s - before.time_s)
        counts = {name: value for name, value in asdict(row).items() if name in ConnectionStatus.__struct_fields__}
        rows.append(ConnectionStatus(messages_per_s=round(rate, 1), **counts))
    return rows

"""The exchange just now, from whichever roles answer and from the journal's marks."""

import asyncio
import shutil
import time
from typing import Any, NamedTuple

from msgspec import Struct

from gapless.config.home import Home
from gapless.diagnosis import probe
from gapless.errors import Refusal
from gapless.gateway.control import GATEWAY
from gapless.journal import storage
from gapless.journal.disk import MARKS_FILE
from gapless.runtime import rpc

SEQUENCE = "gapless_sequence"
WRITTEN = "gapless_journal_written_bytes_total"


class RoleStatus(Struct):
    role: str
    state: str
    reason: str
    sequence: int | None
    lag_reports: int | None


class DiskStatus(Struct):
    free_bytes: int
    bytes_per_s: float | None  # None while the engine is down
    full_in_s: float | None


class ConnectionStatus(Struct):
    peer: str
    account: str
    logged_in: bool
    messages_per_s: float
    messages: int
    rejections: int
    in_flight: int
    unsent_bytes: int


class Status(Struct):
    sequence: int | None  # the last report that the journal or any role knows
    roles: list[RoleStatus]
    disk: DiskStatus
    connections: list[ConnectionStatus] | None  # None if the gateway does not answer


class _Look(NamedTuple):
    time_s: float
    figures: dict[str, float]


class _Clients(NamedTuple):
    time_s: float
    by_peer: dict[str, dict[str, Any]] | None


async def take(home: Home, interval_s: float) -> Status:
    """Rates are measured over `interval_s`."""
    settings, roles = home.settings, probe.expected_roles(home.settings)

    def look(role: str) -> _Look:
        figures = probe.figures(settings, role)
        return _Look(time.monotonic(), figures)

    engine_before, clients_before = await asyncio.gather(asyncio.to_thread(look, "engine"), _clients(home))
    await asyncio.sleep(interval_s)
    # The head is read before the consumers, so that a busy market does not look like lag.
    engine = await asyncio.to_thread(look, "engine")
    committed = _committed(home)
    head = engine.figures.get(SEQUENCE, committed)
    others, states, clients = await asyncio.gather(
        asyncio.gather(*(asyncio.to_thread(look, role) for role in roles[1:])),
        asyncio.gather(*(asyncio.to_thread(probe.state, settings, role) for role in roles)),
        _clients(home),
    )
    figures = {role: seen.figures for role, seen in zip(roles, [engine, *others], strict=True)}
    sequences = {role: int(seen[SEQUENCE]) for role, seen in figures.items() if SEQUENCE in seen}
    head = max(sequences.values(), default=None) if head is None else int(head)
    rows = []
    for role, (state, reason) in zip(roles, states, strict=True):
        sequence = sequences.get(role)
        lag = None if sequence is None or head is None else max(0, head - sequence)
        rows.append(RoleStatus(role, state, reason, sequence, lag))
    free = int(figures["archiver"].get("gapless_disk_free_bytes", shutil.disk_usage(home.path).free))
    return Status(head, rows, _disk(free, engine_before, engine), _connections(clients_before, clients))


def _committed(home: Home) -> int | None:
    try:
        return memoryview((home.journal / MARKS_FILE).read_bytes()).cast("q")[storage.COMMITTED]
    except (OSError, TypeError, IndexError):
        return None


def _disk(free_bytes: int, before: _Look, after: _Look) -> DiskStatus:
    if WRITTEN not in before.figures or WRITTEN not in after.figures:
        return DiskStatus(free_bytes, None, None)
    rate = max(0, after.figures[WRITTEN] - before.figures[WRITTEN]) / (after.time_s - before.time_s)
    return DiskStatus(free_bytes, rate, free_bytes / rate if rate else None)


async def _clients(home: Home) -> _Clients:
    gateway = rpc.Client(home.secret, GATEWAY, home.settings.gateway.control)
    try:
        by_peer = {row["peer"]: row for row in (await gateway.call("connections", probe.TIMEOUT_S)).result}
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
        if earlier is None or earlier["messages"] > row["messages"]:
            rate = row["messages"] / max(row["age_s"], after.time_s - before.time_s)
        else:
            rate = (row["messages"] - earlier["messages"]) / (after.time_s - before.time_s)
        counts = {name: row[name] for name in ConnectionStatus.__struct_fields__ if name in row}
        rows.append(ConnectionStatus(messages_per_s=round(rate, 1), **counts))
    return rows

import argparse
import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.tools.diagnosis import probe, status, units

MAX_INTERVAL_S = 3_600
ORDERS: dict[str, Callable[[status.ConnectionStatus], tuple[float, ...]]] = {
    "rate": lambda row: (row.messages_per_s, row.messages),
    "rejections": lambda row: (row.rejections,),
    "backlog": lambda row: (row.unsent_bytes, row.in_flight),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--sort", choices=ORDERS, default="rate", help="the order of the connections (default: rate)")
    parser.add_argument("--top", type=int, default=20, metavar="N", help="connections in the table (default: 20)")
    parser.add_argument("--interval", type=float, default=1, metavar="SECONDS", help="to measure rates (default: 1)")
    parser.add_argument("--json", action="store_true", help="print JSON, with every connection")


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.interval <= MAX_INTERVAL_S or arguments.top < 0:
        raise Refusal(f"--interval must be above 0 and at most {MAX_INTERVAL_S}, and --top at least 0")
    now = asyncio.run(status.take(Home(arguments.directory), arguments.interval))
    if now.connections:
        now.connections.sort(key=ORDERS[arguments.sort], reverse=True)
    if arguments.json:
        print(msgspec.json.encode(now).decode())
    else:
        count = len(now.partitions)
        roles = [
            (probe.label(row.role, row.partition, count), row.state, row.sequence, row.lag_reports, row.reason)
            for row in now.roles
        ]
        _print_table(("role", "state", "sequence", "lag", ""), roles)
        print()
        for number, partition in enumerate(now.partitions):
            print((f"partition {number}: " if count > 1 else "") + _partition(partition))
        print(f"{_disk(now.disk)}\n")
        _print_connections(now.connections, arguments.sort, arguments.top)
    is_exposed = any(partition.cluster and partition.cluster.problem for partition in now.partitions)
    return 1 if is_exposed or now.disk.is_full or any(row.state != "ready" for row in now.roles) else 0


def _partition(partition: status.PartitionStatus) -> str:
    facts = [f"last report: {_cell(partition.sequence)}"]
    if cluster := partition.cluster:
        facts += [cluster.leader and f"leader: {cluster.leader}", cluster.problem or f"standby: {cluster.standby}"]
    return "; ".join(filter(None, facts))


def _disk(disk: status.DiskStatus) -> str:
    free = f"disk: {units.size(disk.free_bytes)} free"
    if disk.is_full:
        return f"{free}; nearly full, so the venue takes only cancels and operators' commands until there is room"
    if disk.pace:
        free += f"; low, so each account is slowed to {disk.pace:,} reports/s"
    if disk.bytes_per_s is None or disk.full_in_s is None:
        return f"{free}; the journal is not growing"
    return f"{free}; at the journal's {units.size(disk.bytes_per_s)}/s it is full in {units.duration(disk.full_in_s)}"


def _print_connections(connections: list[status.ConnectionStatus] | None, order: str, top: int) -> None:
    if connections is None:
        print("connections: unknown, as the gateway does not answer")
        return
    print(f"connections: {len(connections):,}, by {order}")
    rows = [
        (
            row.peer,
            row.account if row.logged_in else "(no login)",
            round(row.messages_per_s),
            row.messages,
            row.rejections,
            row.in_flight,
            row.unsent_bytes,
            row.protocol,
        )
        for row in connections[:top]
    ]
    if rows:
        head = "peer", "account", "messages/s", "messages", "rejections", "in flight", "unsent bytes", "protocol"
        _print_table(head, rows)
    for row in connections:
        if row.throttled:
            print(f"throttled: {row.account} at {row.peer}, for {row.throttled}")


def _cell(value: str | int | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else value


def _print_table(head: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> None:
    columns = []
    for column in zip(head, *rows, strict=True):
        cells = list(map(_cell, column))
        pad = str.ljust if isinstance(column[1], str) else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())

"""FIX on a gateway. Its connections count among those of partition 0, and each serves all partitions."""

from collections.abc import Callable
from typing import final

from mypy_extensions import i64

from gapless.domain.instrument import Instrument
from gapless.entry.connections import Connections
from gapless.entry.partition import Port
from gapless.ports.fix.connection import FixConnection
from gapless.ports.fix.requests import Requests
from gapless_protocol.soup_server import Transport


@final
class FixPort:
    """`on_market_data` is as `MarketData` takes it; without it, requests for market data are refused."""

    def __init__(
        self, connections: Connections, utc_ns: Callable[[], int], on_market_data: Callable[[], None] | None
    ) -> None:
        partitions = connections.gateway.partitions
        self.connections = connections
        self.utc_ns = utc_ns
        self.requests = Requests([partition.ledger for partition in partitions], on_market_data)
        for index, partition in enumerate(partitions):
            partition.ports.append(Watcher(self.requests, index))

    def connect(self, transport: Transport, peer: str, now_ns: i64) -> FixConnection:
        self.connections.partition.now_ns = now_ns
        connection = FixConnection(self.connections, transport, peer, self.requests, self.utc_ns)
        self.connections.admit(connection)
        return connection


@final
class Watcher(Port):
    """Of one partition's instruments."""

    def __init__(self, requests: Requests, partition: i64) -> None:
        self.requests = requests
        self.partition = partition

    def on_listing(self, instrument: Instrument) -> None:
        self.requests.listings.update(self.partition)

    def on_timer(self) -> None:
        if self.partition == 0:
            self.requests.statuses.publish()

"""OUCH on one partition."""

from typing import final

from mypy_extensions import i64

from gapless.domain.instrument import Instrument
from gapless.entry import session as states
from gapless.entry.connections import Connections
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition, Port
from gapless.ports.ouch import replies
from gapless.ports.ouch.connection import OuchConnection
from gapless.ports.ouch.requests import Requests
from gapless_protocol.soup_server import Transport


@final
class OuchPort(Port):
    def __init__(self, gateway: Gateway, partition: Partition, partition_port_step: i64) -> None:
        self.partition = partition
        self.partition_port_step = partition_port_step
        self.connections = Connections(gateway, partition)
        self.requests = Requests(partition)
        partition.ports.append(self)

    def connect(self, transport: Transport, peer: str, now_ns: i64) -> OuchConnection:
        self.partition.now_ns = now_ns
        connection = OuchConnection(self.connections, transport, peer, self.requests, self.partition_port_step)
        self.connections.admit(connection)
        return connection

    def on_listing(self, instrument: Instrument) -> None:
        """A client that kept an old lot or tick would send the wrong size or price."""
        for connection in self.connections.all:
            if isinstance(connection, OuchConnection) and connection.has_directory and connection.state == states.OPEN:
                replies.write_listing(connection.out, self.partition.ledger, instrument)
                connection.note_output()

"""Faults that a sandbox's gateway makes on demand. Until a delay is asked for, none of this is on the order path."""

import asyncio
import time
from collections import deque

from gapless.entry import session as states
from gapless.entry.connections import Connection, Connections
from gapless.ports.web.link import WebLink
from gapless.rpc.gateway import DelayReplies, DropConnection, Dropped

EVERYONE = ""


class Faults:
    def __init__(self, connections: Connections, web_links: list[WebLink]) -> None:
        self._connections = connections.all
        self._web_links = web_links
        self._delays_s: dict[str, float] = {}  # by account

    def delay_s(self, account: str) -> float:
        return self._delays_s.get(account.upper(), self._delays_s.get(EVERYONE, 0))

    def watch(self, connection: Connection) -> None:
        if self._delays_s and not isinstance(connection.transport, _SlowTransport):
            connection.use_transport(_SlowTransport(connection, self._delays_s))

    def drop_connection(self, call: DropConnection) -> Dropped:
        """Without a word, as a network would: replies that are held back are lost."""
        victims = [
            connection
            for connection in self._connections
            if connection.state > states.NEW
            and connection.shown_name().upper() != call.spared
            and call.account.upper() in (EVERYONE, connection.shown_name().upper())
        ]
        for connection in victims:
            connection.transport.abort()
            connection.close("")
        dropped = len(victims)
        for link in self._web_links:
            for session in link.open_sessions():
                name = session.attachment.account.spec.name.upper()
                if name != call.spared and call.account.upper() in (EVERYONE, name):
                    link.end(session.id, False, "the connection was dropped")
                    dropped += 1
        return Dropped(dropped)

    def delay_replies(self, call: DelayReplies) -> None:
        if call.account == EVERYONE:
            self._delays_s.clear()
            self._delays_s[call.spared] = 0
        self._delays_s[call.account.upper()] = call.ms / 1000
        for connection in self._connections:
            self.watch(connection)
            assert isinstance(connection.transport, _SlowTransport)
            connection.transport.release()
        for link in self._web_links:
            for session in link.open_sessions():
                link.describe(session.id)
            link.flush()


class _SlowTransport:
    """Holds writes back, in order. What it holds counts as unsent, so the limit on that bounds it."""

    def __init__(self, connection: Connection, delays_s: dict[str, float]) -> None:
        self._connection = connection
        self._transport = connection.transport
        self._delays_s = delays_s
        self._held: deque[tuple[float, bytes]] = deque()
        self._held_bytes = 0
        self._closing = False
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes, /) -> None:
        self._held.append((time.monotonic(), data))
        self._held_bytes += len(data)
        if self._timer is None:
            self.release()

    def release(self) -> None:
        """Writes what is due."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        delay_s = self._delays_s.get(self._connection.shown_name().upper(), self._delays_s.get(EVERYONE, 0))
        while self._held and not self._transport.is_closing():
            if (wait_s := self._held[0][0] + delay_s - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(max(wait_s, 0.001), self.release)
                return
            data = self._held.popleft()[1]
            self._held_bytes -= len(data)
            self._transport.write(data)
        if self._closing:
            self._transport.close()

    def get_write_buffer_size(self) -> int:
        return self._transport.get_write_buffer_size() + self._held_bytes

    def pause_reading(self) -> None:
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._transport.resume_reading()

    def is_closing(self) -> bool:
        return self._closing or self._transport.is_closing()

    def close(self) -> None:
        self._closing = True
        self.release()

    def abort(self) -> None:
        self._transport.abort()
        self.release()

"""The links that web processes open to the gateway's control port."""

import time
from collections.abc import Callable

from gapless.entry.gateway import Gateway
from gapless.ports.web.link import WebLink
from gapless.ports.web.replays import Replays
from gapless.rpc.link import Link
from gapless.runtime.log import log

MAX_UNSENT_BYTES = 256 << 20


class WebLinks:
    def __init__(self, gateway: Gateway, delay_ms: Callable[[str], int]) -> None:
        self.all: list[WebLink] = []
        self._gateway = gateway
        self._delay_ms = delay_ms
        self._replays = Replays(time.time)

    def take(self, socket: Link) -> Callable[[bytes], None]:
        """Returns what takes the link's further frames."""

        def send(frame: bytes) -> None:
            socket.send(frame)
            if socket.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
                log.warning("web link dropped", cause="the web process does not read")
                socket.transport.abort()

        def receive(frame: bytes) -> None:
            link.receive(frame, time.monotonic_ns())
            link.flush()

        def on_closed(_: object) -> None:
            self.all.remove(link)
            link.close()

        link = WebLink(self._gateway, self._replays, send, self._delay_ms)
        self.all.append(link)
        socket.closed.add_done_callback(on_closed)
        link.flush()
        return receive

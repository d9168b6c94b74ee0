"""The link between a leader and its standby, or an operator."""

import asyncio
import time

from gapless.cluster.host import OnMessage
from gapless.engine.replication import messages
from gapless.rpc.link import Link, connect

CONNECT_TIMEOUT_S = 0.5
CLUSTER = "cluster"


class MessageLink(Link):
    def __init__(self, secret: bytes, on_message: OnMessage, opening: messages.Message | None = None) -> None:
        """The end that has an opening message is the one that connects."""
        super().__init__(secret, CLUSTER, is_server=opening is None)
        self._on_message = on_message
        self._opening = opening

    def tell(self, message: messages.Message) -> None:
        self.send(messages.encode(message))

    def abort(self) -> None:
        self.transport.abort()

    def is_closed(self) -> bool:
        return self.transport.is_closing()

    def on_open(self) -> None:
        if self._opening is not None:
            self.tell(self._opening)

    def on_frame(self, frame: bytes) -> None:
        self._on_message(self, messages.decode(frame))


class TcpNetwork:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def now_s(self) -> float:
        return time.monotonic()

    async def sleep(self, duration_s: float) -> None:
        await asyncio.sleep(duration_s)

    async def connect(self, name: str, on_message: OnMessage, opening: messages.Message) -> MessageLink | None:
        try:
            return await connect(
                self._secret, name, lambda: MessageLink(self._secret, on_message, opening), CONNECT_TIMEOUT_S
            )
        except OSError:
            return None

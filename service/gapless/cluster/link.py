"""The link between a leader and its standby, or an operator."""

from collections.abc import Callable

from gapless.engine.replication import messages
from gapless.rpc.link import Link

CLUSTER = "cluster"


class MessageLink(Link):
    def __init__(
        self,
        secret: bytes,
        on_message: Callable[["MessageLink", messages.Message], None],
        opening: messages.Message | None = None,
    ) -> None:
        """The end that has an opening message is the one that connects."""
        super().__init__(secret, CLUSTER, is_server=opening is None)
        self._on_message = on_message
        self._opening = opening

    def tell(self, message: messages.Message) -> None:
        self.send(messages.encode(message))

    def on_open(self) -> None:
        if self._opening is not None:
            self.tell(self._opening)

    def on_frame(self, frame: bytes) -> None:
        self._on_message(self, messages.decode(frame))

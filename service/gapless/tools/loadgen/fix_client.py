"""A link's client when the run speaks FIX."""

import math
import time
from collections.abc import Callable

from gapless.tools.loadgen.fix_wire import FixWire
from gapless_protocol import codes
from gapless_protocol.codecs import soup as framing
from gapless_protocol.soup_client import Listener, SoupClient


class FixClient(SoupClient):
    """To its link it is a SoupBinTCP client."""

    def __init__(self, listener: Listener, on_read: Callable[[], object], wire: FixWire, secret: str) -> None:
        super().__init__(listener, on_read, math.inf)
        self._wire = wire
        self._secret = secret

    def encoded(self, data: bytes) -> bytes:
        if data and framing.header_type(data, 0) == codes.LOGIN_REQUEST:
            return self._wire.log_on(self._secret, time.time_ns())
        return self._wire.encode(data, time.time_ns())

    def send(self, data: bytes) -> None:
        super().send(self.encoded(data))

    def data_received(self, data: bytes) -> None:
        try:
            packets = self._wire.decode(data)
        except Exception as error:  # the loop would only log it
            self.error, packets = error, b""
            self.abort()
        super().data_received(packets)

from typing import Annotated

from gapless.config.fields import Section, address, doc


class FixSettings(Section, frozen=True):
    """FIX 4.4. The gateway serves it, with the limits and the TLS certificate of [gateway]."""

    enabled: Annotated[bool, doc("whether the gateway listens for FIX")] = False
    listen: Annotated[str, address("FIX, for all partitions")] = "127.0.0.1:17020"

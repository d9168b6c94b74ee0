from typing import Annotated

from gapless.config.fields import Section, address, doc, multicast


class FeedSettings(Section, frozen=True):
    """Public market data."""

    enabled: Annotated[bool, doc("whether `gapless up` runs the feed")] = True
    group: Annotated[str, multicast("where ITCH is multicast")] = "239.255.17.2:17012"
    requests: Annotated[str, address("ITCH re-requests")] = "127.0.0.1:17013"
    glimpse: Annotated[str, address("GLIMPSE snapshots")] = "127.0.0.1:17014"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17019"

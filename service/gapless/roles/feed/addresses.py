"""Where the readers of an exchange's own feed connect."""

import re

from gapless.config.fields import GROUP, reach
from gapless.config.settings import Settings
from gapless_protocol.marketdata.addresses import FeedAddresses


def reader_addresses(settings: Settings) -> FeedAddresses:
    feed = settings.feed
    listeners = {
        name: "{}:{}".format(*reach(getattr(feed, name))) for name in ("requests", "soup", "glimpse", "lookups")
    }
    return FeedAddresses(group=mold_group(settings), interface=feed.interface or settings.stream.interface, **listeners)


def mold_group(settings: Settings) -> str:
    """Empty if the group is a multicast one, and the network has no multicast."""
    feed = settings.feed
    has_multicast = settings.stream.mode == "multicast" or feed.interface
    return feed.group if has_multicast or not re.match(GROUP, feed.group) else ""

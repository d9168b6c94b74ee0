from typing import TYPE_CHECKING, Annotated

from gapless.config.fields import Section, address, doc

if TYPE_CHECKING:
    from gapless_protocol.marketdata.addresses import FeedAddresses

FEED_PARTS = "soup", "glimpse", "lookups", "group", "requests", "interface"
EXAMPLE = "soup=10.0.0.2:17015 glimpse=10.0.0.2:17014 lookups=10.0.0.2:17016"


class ViewSettings(Section, frozen=True):
    """The market view."""

    enabled: Annotated[bool, doc("whether `gapless up` runs the view")] = True
    listen: Annotated[str, address("the web page and its API")] = "127.0.0.1:17080"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17081"
    ats: Annotated[str, doc(f'the feed of an alternative venue, such as "{EXAMPLE}"')] = ""
    primary: Annotated[str, doc("the primary venue's feed, written like ats; \"\" is this exchange's")] = ""
    consolidated: Annotated[str, doc('an outside consolidated feed, written like ats; "" merges the venues')] = ""
    refresh_ms: Annotated[int, doc("how often changes go to the slots and the viewers", ge=1, le=10_000)] = 20
    max_viewers: Annotated[int, doc("WebSocket connections at once", ge=1, le=20_000)] = 1_000
    trades_mb: Annotated[int, doc("room for single trades in view/; older ones stay as candles", ge=1, le=10**6)] = 256
    web_api: Annotated[
        str, doc('where browsers reach the web API, such as "https://a.example/trade"; "" is web.listen\'s port')
    ] = ""

    def __post_init__(self) -> None:
        for venue in ("primary", "ats", "consolidated"):
            try:
                self.feeds(venue)
            except ValueError as error:
                raise ValueError(f'{venue}: {error}; allowed: addresses such as "{EXAMPLE}"') from None

    def feeds(self, venue: str) -> "list[FeedAddresses]":
        """Semicolons separate the feeds of a venue's partitions."""
        return [_parse_feed(text) for text in getattr(self, venue).split(";") if text.strip()]


def _parse_feed(text: str) -> "FeedAddresses":
    from gapless_protocol.marketdata.addresses import FeedAddresses

    parts: dict[str, str] = {}
    for word in text.replace(",", " ").split():
        name, _, value = word.partition("=")
        if name not in FEED_PARTS or not value or name in parts:
            raise ValueError(f"{word!r} is not NAME=ADDRESS with a new name out of {', '.join(FEED_PARTS)}")
        parts[name] = value
    return FeedAddresses(**parts)


def feed_setting(addresses: "FeedAddresses") -> str:
    return " ".join(f"{name}={value}" for name in FEED_PARTS if (value := getattr(addresses, name)))

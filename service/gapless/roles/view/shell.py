"""The view role. It reads public feeds only, and needs no secret."""

import dataclasses
import re
from zoneinfo import ZoneInfo

from gapless.config.fields import GROUP, split_address
from gapless.config.settings import Settings
from gapless.errors import Refusal
from gapless.roles.feed.addresses import reader_addresses
from gapless.roles.view.candle_keeper import CandleKeeper
from gapless.roles.view.http import Api
from gapless.roles.view.publisher import Publisher
from gapless.runtime.http import protocol_factory
from gapless.runtime.limiter import ConnectionLimiter
from gapless.runtime.log import log
from gapless.runtime.origins import OriginPolicy
from gapless.runtime.role import Role
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.connection import FeedError
from gapless_protocol.view.market import MarketView

REPORT_S = 5.0


async def start(role: Role) -> None:
    settings = role.home.settings.view
    primary = settings.feeds("primary") or [_own_feed(home.settings) for home in role.home.each_partition()]
    feeds = primary, settings.feeds("ats"), settings.feeds("consolidated")
    market = MarketView(*feeds, settings.refresh_ms / 1000, zone=ZoneInfo(role.home.settings.timezone), replays=True)
    keeper = CandleKeeper(market, role.home.path / "view", settings.trades_mb << 20)
    role.spawn(keeper.run())
    role.on_stop.push_async_callback(keeper.stop)
    publisher, board = Publisher(market), market.board

    metrics = role.serve_metrics(settings.metrics)
    metrics.counter("view_messages", "Feed messages taken, of all venues", lambda: board.clock.stamp)
    metrics.counter("view_lookups", "Lookups sent", lambda: market.lookups)
    metrics.counter("view_frames", "Frames sent to viewers", lambda: publisher.frames)
    metrics.gauge("view_viewers", "WebSocket connections", lambda: len(publisher.viewers))
    metrics.gauge("view_selected_symbols", "Symbols whose slots are kept up", lambda: len(board.selected))
    metrics.gauge("view_stale_feeds", "Feeds not heard", lambda: sum(each.stale for each in board.sources.values()))
    role.checks.append(lambda: "" if any(each.live for each in market.readers.values()) else "no feed is heard")

    limiter = ConnectionLimiter("view")
    application = Api(publisher, keeper, settings.max_viewers, _web_api(role.home.settings)).application(limiter)
    origins = OriginPolicy(role.home.settings, settings.listen)
    await role.listen(settings.listen, await protocol_factory("view", application, origins), limiter=limiter)
    role.spawn(_read_feeds(market))
    reported: dict[str, str] = {}
    role.every(REPORT_S, lambda: _report_problems(market, reported))


def _web_api(settings: Settings) -> str:
    """The page puts its own host's name in place of {host}."""
    if settings.view.web_api or settings.view.primary or not settings.web.enabled:
        return settings.view.web_api
    return f"{'https' if settings.web.tls_certificate else 'http'}://{{host}}:{split_address(settings.web.listen)[1]}"


def _own_feed(settings: Settings) -> FeedAddresses:
    """Datagrams that go to one reader's address are that reader's, so the view then reads over TCP."""
    addresses = reader_addresses(settings)
    return addresses if re.match(GROUP, addresses.group) else dataclasses.replace(addresses, group="", requests="")


async def _read_feeds(market: MarketView) -> None:
    try:
        await market.run()
    except FeedError as error:
        raise Refusal(f"the view {error}") from None


def _report_problems(market: MarketView, reported: dict[str, str]) -> None:
    for feed, reader in market.readers.items():
        problem = reader.problem or market.lookup_problems.get(feed, "")
        if not problem and feed in market.silent_engines:
            problem = "the feed does not hear its engine"
        if problem != reported.get(feed, ""):
            reported[feed] = problem
            if problem:
                log.warning("feed in trouble", feed=feed, cause=problem)
            else:
                log.info("feed is well", feed=feed)

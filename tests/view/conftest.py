import json
import urllib.error
import urllib.request

import pytest

from gapless.config.view import feed_setting
from gapless.roles.feed.addresses import reader_addresses
from tests import wire
from tests.exchange import Exchange, eventually

SMALL = {"topology": "colocated", "ack": "memory", "feed": {"enabled": True}}


def get(exchange, path):
    return get_from(exchange.settings.view.listen, path)


def get_from(address, path):
    """A view's answer, and its status."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(f"http://{address}{path}", timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return {"status": response.status} | json.load(response)


def until(view, path, **wanted):
    def found():
        quote = get(view, path)
        return quote if wanted.items() <= quote.items() else print(quote)

    return eventually(found)


class Venues:
    """A primary exchange, an ATS, and a view of both in a directory that has no secret."""

    def __init__(self, path):
        feed = {"enabled": True, "lookup_delay_ms": 150}
        self.primary = Exchange(path / "primary", **SMALL | {"feed": feed}, web={"enabled": True})
        self.ats = Exchange(path / "ats", **SMALL)
        feeds = {name: feed_setting(reader_addresses(getattr(self, name).settings)) for name in ("primary", "ats")}
        web_api = f"http://{self.primary.settings.web.listen}"
        self.view = Exchange(path / "view", view=feeds | {"max_viewers": 4, "web_api": web_api})
        for file in self.view.path.iterdir():
            if file.is_file() and file.suffix != ".toml":
                file.unlink()
        self.url = f"http://{self.view.settings.view.listen}"
        self.refs = iter(range(1, 10**6))

    def start(self):
        self.view.spawn("view")
        self.traders = {name: getattr(self, name).up().trader("T", USD=10**9) for name in ("primary", "ats")}

    def list(self, symbol, **lots):
        for name, lot in ({"primary": "1", "ats": "1"} | lots).items():
            api = getattr(self, name).api
            api("POST", "/v1/assets", {"name": symbol, "decimals": 0})
            instrument = {"symbol": symbol, "base": symbol, "quote": "USD", "lot": lot}
            api("POST", "/v1/instruments", instrument | {"reference": "100", "band": "10%", "par_value": "0.01"})
            api("POST", "/v1/accounts/T/deposits", {"asset": symbol, "amount": "1000000"})
        self.log_in()

    def log_in(self):
        """These clients send no heartbeats, so one that has waited long for a browser is gone."""
        self.traders = {name: getattr(self, name).login("T") for name in self.traders}

    def order(self, venue, symbol, side, lots, price):
        self.traders[venue].send(wire.enter(next(self.refs), side, lots, price, symbol))

    def cross(self, venue, symbol, lots, price):
        for side in "BS":
            self.order(venue, symbol, side, lots, price)


@pytest.fixture(scope="module")
def venues(tmp_path_factory):
    made = Venues(tmp_path_factory.mktemp("venues"))
    try:
        made.start()
        made.view.wait_ready("view")
        until(made.view, "/api/quotes/AAPL", sources=["primary", "ats"])  # it is ready with one feed
        yield made
    finally:
        for exchange in (made.view, made.primary, made.ats):
            exchange.down()

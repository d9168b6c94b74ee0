import pytest

from gapless.config.admin import AssetSettings, InstrumentSettings
from gapless.roles.admin.seeding import Plan
from tests.engine.venue import Venue


def test_the_file_chooses_price_decimals_once_and_explains_an_edit_beyond_them():
    venue = Venue()

    def seed(**terms):
        plan = Plan(venue.ledger, lambda symbol: "trading")
        entry = InstrumentSettings(symbol="BITCOIN-USD", base="BTC", quote="USD", **terms)
        plan.take((AssetSettings("BTC", 8),), (entry,))
        for change in plan.made:
            venue.change(change)
        spec = venue.instrument("BITCOIN-USD").spec
        return spec.code, spec.price_decimals, spec.tick, plan.problems

    assert seed(tick="0.01", max_price="1000000.5", reference="2000000") == ("BITCOI.3", 2, 1, [])
    assert seed(tick="0.5") == ("BITCOI.3", 2, 50, [])
    assert "end at 19999999.00" in seed(tick="0.5", max_price="20000000")[-1][0]
    assert "more than 2 decimals" in seed(tick="0.001")[-1][0]
    assert "cannot change" in seed(tick="0.5", code="XBTUSD")[-1][0]


def edit(exchange, old, new):
    file = exchange.path / "gapless.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.long
def test_the_file_seeds_the_journal_and_its_edits_are_applied_or_explained(make_exchange):
    exchange = make_exchange()
    edit(
        exchange,
        'symbol = "AAPL"',
        'symbol = "AAPL"\ntaker_fee = "50%"\nband = "10%"\nreference = "99.5"\ncollar = "1%"',
    )
    failed = exchange.cli("up")
    assert failed.returncode == 1
    assert "instrument AAPL: taker_fee in percent is 50; allowed: 0 to 10.00" in failed.stderr

    def aapl(*names):
        return [exchange.api("GET", "/v1/instruments/AAPL")[name] for name in names]

    edit(exchange, '"50%"', '"0.1%"')
    exchange.up()
    assert aapl("taker_fee", "band", "reference", "collar") == ["0.001", "0.10", "99.50", "0.01"]
    assert exchange.api("GET", "/v1/venue")["notes"] == []
    exchange.api("PATCH", "/v1/instruments/AAPL", {"taker_fee": "0.002", "reference": "120", "providers": ["FEES"]})
    exchange.api("DELETE", "/v1/instruments/MSFT")
    exchange.down()

    edit(exchange, 'band = "10%"', 'band = "20%"')
    edit(exchange, '\ncollar = "1%"', "")
    edit(exchange, "decimals = 4", "decimals = 2")
    edit(exchange, "[[instruments]]", '[[instruments]]\nsymbol = "NEW"\nbase = "MSFT"\nquote = "USD"\n[[instruments]]')
    exchange.up()
    assert aapl("taker_fee", "band", "reference", "collar") == ["0.002", "0.20", "120.00", "0.10"]
    assert [listed["symbol"] for listed in exchange.api("GET", "/v1/instruments")] == ["AAPL", "NEW"]
    notes = exchange.api("GET", "/v1/venue")["notes"]
    causes = ["4 decimals; these cannot change", "MSFT was delisted", "taker_fee is 0.001 in the file, but 0.002 holds"]
    assert all(cause in note and note in exchange.log() for cause, note in zip(causes, notes, strict=True))
    exchange.down()

    edit(exchange, 'lot = "1"', 'lot = "100"')
    edit(exchange, '[[instruments]]\nsymbol = "NEW"\nbase = "MSFT"\nquote = "USD"\n', "")
    notes = "\n".join(exchange.up().api("GET", "/v1/venue")["notes"])
    assert "code of AAPL cannot change" in notes
    assert "NEW is gone from the file, but stays listed" in notes

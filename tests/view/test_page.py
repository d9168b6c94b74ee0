import random
import shutil
import signal

import pytest

from tests.exchange import eventually

playwright = pytest.importorskip("playwright.sync_api", reason="needs the judges extra")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
expect = playwright.expect
expect.set_options(timeout=30_000)

READ_LADDER = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


@pytest.fixture(scope="module")
def browser():
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as made,
    ):
        yield made


@pytest.fixture
def page(browser, venues):
    faults = []
    with browser.new_page(viewport={"width": 1440, "height": 900}) as opened:
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda request: request.url.startswith(venues.url) or faults.append(request.url))
        yield opened
    assert faults == []


def engines_ladder(symbol, *exchanges):
    """From the open orders that the admin API lists, which owe nothing to the feed."""
    sides = {"buy": {}, "sell": {}}
    for exchange in exchanges:
        lot = int(exchange.api("GET", f"/v1/instruments/{symbol}")["lot"])
        for order in exchange.api("GET", f"/v1/orders?symbol={symbol}")["orders"]:
            side = sides[order["side"]]
            side[order["price"]] = side.get(order["price"], 0) + order["open"] * lot
    bids, asks = (
        [[f"{side[price]:,}", price] for price in sorted(side, key=float, reverse=name == "buy")] + [["", ""]] * 10
        for name, side in sides.items()
    )
    return [bid + ask[::-1] for bid, ask in zip(bids[:10], asks[:10], strict=True)]


def test_the_ladders_equal_the_books_and_the_badge_turns_at_the_open(venues, page):
    venues.list("OPEN", ats="10")
    venues.primary.api("POST", "/v1/instruments/OPEN/phase", {"phase": "opening"})
    page.goto(f"{venues.url}/#open")
    venues.log_in()
    venues.order("primary", "OPEN", "B", 500, "100.25")
    venues.order("primary", "OPEN", "S", 500, "100.25")
    expect(page.locator("#badges .badge")).to_contain_text(["Expected price", "Opening auction"])
    expect(page.locator("#move")).to_have_text("100.25 +0.25 (+0.25%)")
    venues.primary.api("POST", "/v1/instruments/OPEN/phase", {"phase": "trading"})
    expect(page.locator("#badges .badge")).to_have_text(["Traded", "Trading"])
    expect(page.locator("#sales .line")).to_contain_text(["100.25500Primary"])
    expect(page.locator("#chart .boxlayer path").first).to_be_attached()

    chance = random.Random(7)
    venues.log_in()
    for _ in range(90):
        side, sign = chance.choice([("B", -1), ("S", 1)])
        price = 1_002_500 + sign * 100 * chance.randint(-1, 13)
        venues.order(chance.choice(["primary", "ats"]), "OPEN", side, chance.randint(1, 400), price)
    for venue, exchanges in {
        "primary": [venues.primary],
        "ats": [venues.ats],
        "consolidated": [venues.primary, venues.ats],
    }.items():
        rows = page.locator(f".ladder[data-venue={venue}] tbody tr")
        eventually(lambda rows=rows, of=exchanges: rows.evaluate_all(READ_LADDER) == engines_ladder("OPEN", *of))
    assert all(rows.evaluate_all(READ_LADDER)[9])

    venues.primary.api("POST", "/v1/instruments/OPEN/phase", {"phase": "halted", "reason": "T1"})
    expect(page.locator("#badges .halted")).to_have_text("Halted · T1")


def test_it_works_by_keyboard_in_a_narrow_window_and_reconnects(venues, page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto(venues.url)
    expect(page.locator("#symbol")).to_have_text("AAPL")
    page.keyboard.type("/msf\n2")
    expect(page.locator("#symbol")).to_have_text("MSFT")
    expect(page.locator(".ladder:visible b")).to_have_text(["ATS"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 380

    assert venues.view.kill("view", signal.SIGTERM) == 0
    expect(page.locator("#link")).to_have_text("Reconnecting")
    venues.log_in()
    venues.order("ats", "MSFT", "B", 1234, "55.10")
    venues.view.spawn("view")
    expect(page.locator(".ladder:visible tbody tr").first).to_have_text("1,23455.10")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#symbol")).not_to_have_text("MSFT")

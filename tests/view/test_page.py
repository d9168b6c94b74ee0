import random
import re
import shutil
import signal

import pytest

from tests.exchange import eventually
from tests.view.proxy import reverse_proxy

playwright = pytest.importorskip("playwright.sync_api", reason="needs the judges extra")
pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH"),
]
expect = playwright.expect
PATIENCE_MS = 150_000  # beside other tests' exchanges, a browser gets a small share of the processor
expect.set_options(timeout=PATIENCE_MS)

READ_LADDER = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
FIND_OVERFLOWS = """() => [...document.querySelectorAll("html, .panel, td, caption, .line > *, #facts > *")]
    .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 80))"""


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
        opened.set_default_timeout(PATIENCE_MS)
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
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


def test_links_back_and_the_search_do_what_people_expect(venues, page):
    for symbol in ("AMZN", "TSLA"):
        venues.list(symbol)
    symbol = page.locator("#symbol")
    page.goto(f"{venues.url}/#MSFT")
    page.locator("[data-symbol=TSLA]").click()
    expect(symbol).to_have_text("TSLA")
    page.go_back()
    expect(symbol).to_have_text("MSFT")
    page.keyboard.type("/T\n")
    expect(symbol).to_have_text("TSLA")
    page.keyboard.type("/M")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(symbol).to_have_text("MSFT")
    page.goto(f"{venues.url}/#<b>later")
    expect(page.locator("#headline")).to_contain_text("<B>LATER")
    page.goto(f"{venues.url}/#later")
    expect(page.locator("#badges")).to_have_text("No such symbol")
    venues.list("LATER")
    expect(page.locator("#badges")).to_have_text("Trading")
    expect(page.locator(".ladder tfoot td:visible")).to_have_text(["No orders"] * 3)
    venues.ats.api("POST", "/v1/instruments/LATER/phase", {"phase": "halted", "reason": "T1"})
    expect(page.locator("#badges")).to_contain_text("ATS halted: left out")


def test_one_trades_from_the_ladder_behind_a_proxy_and_nothing_overlaps(venues, page, tmp_path):
    name = "ALONGSYMBOLOFTWENTY1"
    venues.list(name)
    venues.primary.add_account("WEB", USD=10_000)
    key = venues.primary.api("POST", "/v1/accounts/WEB/keys", {"kind": "web"})
    venues.log_in()
    code = venues.primary.api("GET", f"/v1/instruments/{name}")["code"]
    venues.order("primary", code, "S", 900_000, "101.00")
    with reverse_proxy(venues.view.settings.view.listen, "/market") as url:
        page.goto(f"{url}/#{name}?key={key['key']}&secret=wrong")
        expect(page.locator("#outcome")).to_contain_text("Signature")
        assert page.url == f"{url}/#{name}"
        page.get_by_label("Web key").fill(key["key"])
        page.get_by_label("Secret").fill(key["secret"])
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#orders")).to_have_text("No open orders")
        ladder, buy = page.locator(".ladder[data-venue=primary]"), page.get_by_role("button", name="Buy")
        ladder.get_by_text("101.00").click()
        page.keyboard.type("4")
        buy.click()
        expect(page.locator("#fills")).to_contain_text("Bought 4 at 101.00")
        expect(page.locator("#balances")).to_contain_text("9,596.00")
        expect(page.locator("#chart .boxlayer path").first).to_be_attached()
        page.get_by_label("Limit price").fill("99.00")
        buy.click()
        expect(page.locator("#orders")).to_contain_text("Buy 4 at 99.00")
        for width, height in [(390, 800), (1000, 700), (1280, 800), (2560, 1400), (1366, 657)]:
            page.set_viewport_size({"width": width, "height": height})
            eventually(lambda: not (found := page.evaluate(FIND_OVERFLOWS)) or print(found))
            page.screenshot(path=tmp_path / f"{width}.png", full_page=True)
        assert page.locator("#plot").bounding_box()["height"] > 180
        ladder.get_by_label("Cancel your orders at this price").click()
        expect(page.locator("#orders")).to_have_text("No open orders")
        page.goto(f"{url}/#AA-PL")
        expect(page.locator("#traded-symbol")).to_have_text("AA-PL")
        for label in ("Limit price", "Quantity"):
            page.get_by_label(label).fill("1")
        buy.click()
        expect(page.locator("#outcome")).to_contain_text("not listed")
    assert venues.primary.api("GET", "/v1/orders?account=WEB")["orders"] == []


def test_an_order_id_of_a_later_partition_is_not_rounded(venues, page):
    answer = '{"id":1,"status":200,"result":[{"orderId":10000000000000001}]}'
    page.route_web_socket("**/ws-api/v3", lambda link: link.on_message(lambda _: link.send(answer)))
    page.goto(venues.url)
    page.evaluate("async () => void (window.api = new (await import('./web-api.js')).WebApi(location.origin))")
    orders = eventually(lambda: page.evaluate("api.call('openOrders.status').catch(() => null)"))
    assert orders == [{"orderId": "10000000000000001"}]


def test_the_chart_pans_back_past_what_it_first_loaded(venues, page):
    def answer(route):
        query = {name: int(value) for name, value in re.findall(r"(since|before)=(\d+)", route.request.url)}
        before = query.get("before", 10**9)
        bars = [
            [start, "1.00", "2.00", "1.00", "2.00", 1] for start in range(query.get("since") or before - 200, before, 5)
        ]
        route.fulfill(json={"lot": "1", "bars": bars})

    def oldest():
        return page.evaluate("document.getElementById('chart').data?.[0].x[0]")

    page.route("**/api/bars/**", answer)
    page.goto(f"{venues.url}/#AAPL")
    first = eventually(oldest)
    page.get_by_label("Earlier").click()
    eventually(lambda: oldest() < first)
    second, box = oldest(), page.locator("#plot").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 60, steps=4)
    page.mouse.up()
    eventually(lambda: oldest() < second)
    page.get_by_role("button", name="Now").click()
    expect(page.locator("#later")).to_be_disabled()

import csv
import io
import json
import shutil

from gapless.roles.admin.api.past import Past, PastPage
from gapless.roles.admin.partitions.merging import merged
from tests.wire import enter


def test_history_covers_every_partition_through_the_api_and_the_shell(make_exchange):
    exchange = make_exchange(partitions=2).up()
    exchange.add_account("ann", USD="1000")
    exchange.add_account("ben", AAPL="10", MSFT="10")
    places = {listed["symbol"]: listed["partition"] for listed in exchange.api("GET", "/v1/instruments")}
    clients = {(name, at): exchange.login(name, partition=at) for name in ("ann", "ben") for at in (0, 1)}
    for ref, symbol in enumerate(["AAPL", "MSFT"] * 3, 1):
        for name, side in (("ben", "S"), ("ann", "B")):
            clients[name, places[symbol]].send(enter(ref, side, 1, "10", symbol, client_id=f"{name}-{ref}"))
            clients[name, places[symbol]].drain()
    clients["ann", places["MSFT"]].send(enter(7, "B", 500, "10", "MSFT", client_id="too dear"))
    clients["ann", places["MSFT"]].drain()

    def listed(*words):
        done = exchange.cli("admin", "history", *words, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    orders, before = [], ""
    while before is not None:
        page = exchange.api("GET", f"/v1/history/orders?account=ann&limit=2&before={before}")
        orders, before = orders + page["items"], page["next"]
    assert [order["client_id"] for order in orders] == ["too dear", *(f"ann-{ref}" for ref in range(6, 0, -1))]
    asked = [orders[0][field] for field in ("status", "reason", "symbol", "side", "quantity", "price")]
    assert asked == ["rejected", "insufficient funds", "MSFT", "buy", 500, "10.00"]
    assert listed("orders", "--status", "rejected") == orders[:1]
    assert listed("orders", "--client-id", "ann-6") == listed("orders", "--id", orders[1]["id"]) == orders[1:2]
    assert [fill["symbol"] for fill in listed("fills", "--account", "ben", "--limit", 3)] == ["MSFT", "AAPL", "MSFT"]
    shutil.rmtree(exchange.path / "history")
    assert [one["asset"] for one in listed("transfers", "--all")] == ["MSFT", "AAPL", "USD"]
    assert "insufficient funds" in exchange.cli("admin", "history", "orders").stdout
    assert "limit" in exchange.cli("admin", "history", "orders", "--limit", 0).stderr

    text = exchange.cli("statement", "ann", "--since", "2020-01-01").stdout
    closing = {row["asset"]: row["balance"] for row in csv.DictReader(io.StringIO(text)) if "closing" in row["type"]}
    assert closing == {asset: balance["total"] for asset, balance in exchange.balances("ann").items()}
    assert exchange.down() == [0]
    assert "history failed" not in exchange.log()


def test_a_merged_page_waits_for_a_partition_that_has_not_searched_so_far_back():
    quick = PastPage([Past(0, 9, "t8", "", ""), Past(0, 4, "t3", "", "")], None, None, False)
    slow = PastPage([], "70", "t5", False)
    assert merged([quick, slow], 10) == PastPage(quick.items[:1], "5.70", "t5", False)
    assert merged([quick, PastPage([], None, None, True)], 10) == PastPage(quick.items, None, None, True)

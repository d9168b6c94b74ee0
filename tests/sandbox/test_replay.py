import asyncio
import random
from decimal import Decimal
from pathlib import Path

import pytest

from gapless.sandbox import SandboxError
from gapless_protocol.marketdata import files
from tests.exchange import eventually

DATA = Path(__file__).parents[3] / "shared" / "data"
FLOW = """\
34200.0,1,11,100,1000000,1
34200.001,1,12,50,1000100,-1
34200.002,1,13,70,1000200,-1
34200.003,2,13,20,1000200,-1
34200.004,4,11,30,1000000,1
34200.005,5,0,10,1000050,1
34200.006,3,12,50,1000100,-1
34200.007,3,99,10,1000100,-1
34200.008,1,14,10,990050,1
"""


def saved(tmp_path, content, name="GOOG_message.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


async def test_a_user_s_order_meets_the_recorded_flow(sandbox, tmp_path):
    async with sandbox.client("ALICE") as alice:
        first_in_queue = await alice.buy("GOOG", 10, "100")
        sandbox.replay(saved(tmp_path, "\ufeff" + FLOW.replace("\n", "\r\n\r\n")))
        status = sandbox.replay_status(wait=True)
        assert (await alice.until_done(first_in_queue)).status == "filled"
    assert (status["state"], status["events"], status["played"]) == ("finished", 9, 9)
    assert status["skipped"] == {"hidden_trade": 1, "unknown_order": 1, "invalid_price": 1}
    assert status["skipped_volume"] == 10  # it is between two ticks
    assert sandbox.quotes("GOOG") == ([(100, 70)], [(Decimal("100.02"), 50)])


async def test_a_fill_that_goes_to_a_user_still_comes_off_the_recorded_order(sandbox, tmp_path):
    async with sandbox.client("ALICE") as alice:
        await alice.buy("GOOG", 60, "100")
        sandbox.replay(saved(tmp_path, "1,1,1,100,1000000,1\n2,4,1,60,1000000,1\n"), speed=0)
        sandbox.replay_status(wait=True)
    assert sandbox.quotes("GOOG")[0] == [(100, 40)]


async def test_a_hidden_trade_fills_a_user_and_a_fill_out_of_turn_does_not(sandbox, tmp_path):
    async with sandbox.client("ALICE") as alice:
        order = await alice.buy("GOOG", 60, "100")
        rows = "1,1,1,9,1000000,1\n1,1,2,9,1000000,1\n2,4,2,9,1000000,1\n3,3,1,9,1000000,1\n4,5,0,25,1000000,1\n"
        sandbox.replay(saved(tmp_path, rows), speed=0)
        status = sandbox.replay_status(wait=True)
        await alice.cancel(order)
    assert (order.filled, status["skipped"], status["skipped_volume"]) == (25, {"fill_out_of_turn": 1}, 9)


def test_the_recorded_pace_is_kept_until_it_is_stopped(sandbox, tmp_path):
    path = saved(tmp_path, "100,1,1,1,10000,1\n80000,3,1,1,10000,1\n")
    sandbox.replay(path)
    assert sandbox.drop_connection() == 0
    with pytest.raises(SandboxError, match="stop it first"):
        sandbox.replay(path)
    eventually(lambda: sandbox.replay_status()["played"])
    stopped = sandbox.stop_replay()
    assert (stopped["state"], stopped["played"]) == ("stopped", 1)
    sandbox.replay(path, speed=1e6)
    assert sandbox.replay_status(wait=True)["played"] == 2


async def test_a_recorded_feed_replays_to_the_same_book(sandbox, make_gapless_sandbox, tmp_path):
    source, chance = make_gapless_sandbox(symbols=["COPY"]), random.Random(3)
    async with source.client("ALICE") as alice:
        orders = []
        for _ in range(500):
            side = chance.choice(["buy", "sell"])
            orders.append(alice.submit("COPY", side, chance.randint(5, 50), chance.randint(90, 110)))
            alice.submit_replace(chance.choice(orders), price=chance.randint(90, 110))
            alice.submit_cancel(chance.choice(orders), keep=chance.choice([None, 4]))
        await alice.sync()
    session, _ = source.sync_feed()
    recorded, wanted = (source.directory / "feed" / f"{session}.itch").read_bytes(), source.quotes("COPY")
    assert all(wanted)
    sandbox.replay(saved(tmp_path, recorded, "day.itch"), speed=0, symbol="COPY")
    assert sandbox.replay_status(wait=True)["skipped"] == {}
    assert sandbox.quotes("COPY") == wanted
    with pytest.raises(SandboxError, match=r"byte \d+: it ends 3 bytes short"):
        sandbox.replay(saved(tmp_path, recorded[:-3], "cut.itch"))
    assert files.read_books(tmp_path / "day.itch").anomalies == 0


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (FLOW[:-8], "GOOG_1.csv", "line 9: it has 5 columns"),
        (FLOW.replace(",", " "), "GOOG_1.csv", "line 1: it has 1 columns"),
        (FLOW + "34201,1,15,1,1000200,1\n", "GOOG_1.csv", "crosses an order at 1000200, .* more levels"),
        (FLOW.replace("1000200", "100.02"), "GOOG_1.csv", "line 3: the price is '100.02'"),
        (FLOW + FLOW, "GOOG_1.csv", "line 10: its time is before"),
        (FLOW.encode("utf-16"), "GOOG_1.csv", "not text in UTF-8"),
        (FLOW, "flow.csv", "give the symbol"),
        ("", "GOOG_1.csv", "has no order"),
        (b"\x89PNG\r\n\x1a\n" + bytes(100), "picture.png", "byte 0: "),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(sandbox, tmp_path, content, name, cause):
    with pytest.raises(SandboxError, match=cause):
        sandbox.replay(saved(tmp_path, content, name))


@pytest.mark.long
@pytest.mark.skipif(not DATA.exists(), reason="needs LOBSTER's sample of AAPL in ../shared/data")
async def test_an_hour_of_nasdaq_ends_at_the_recorded_best_prices(sandbox):
    sandbox.replay(DATA / "lobster" / "AAPL_message_50.csv", speed=0)
    status = await asyncio.to_thread(sandbox.replay_status, wait=True)
    skipped = {"hidden_trade": 21, "unknown_order": 74, "fill_out_of_turn": 24}
    assert (status["played"], status["skipped"]) == (91_997, skipped)
    last_row = (DATA / "lobster" / "AAPL_orderbook_1.csv").read_text().split()[-1]
    ask, ask_shares, bid, bid_shares = map(Decimal, last_row.split(","))
    assert sandbox.quotes("AAPL", levels=1) == ([(bid / 10_000, bid_shares)], [(ask / 10_000, ask_shares)])

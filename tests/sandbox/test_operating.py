"""Halts, days, the clock, restarts, and waiting for the feed."""

import json
import shutil
import subprocess
import urllib.request
from datetime import timedelta

import pytest

from gapless.sandbox import Sandbox, SandboxError
from gapless_protocol.client import RejectedError
from gapless_protocol.marketdata import files
from tests.exchange import GAPLESS, eventually

HOUR = timedelta(hours=1)
SLACK = timedelta(minutes=5)  # for the real time that passes as well


def post(sandbox, call, **body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{sandbox.addresses['control']}/{call}", json.dumps(body).encode()) as response:
        return json.load(response)


def test_any_language_can_halt_and_turn_the_day(sandbox):
    with sandbox.blocking_client("ALICE") as alice:
        for scope in ({"symbol": "AAPL"}, {}):
            post(sandbox, "halt", **scope)
            with pytest.raises(RejectedError, match="halted"):
                alice.buy("AAPL", 1, 1)
            post(sandbox, "resume", **scope)
            order = alice.buy("AAPL", 1, 1)
        assert post(sandbox, "end-day")["day_open"] is False
        assert alice.until_done(order).status == "canceled"
        assert post(sandbox, "start-day")["day_open"] is True
        assert alice.buy("AAPL", 1, 1, time_in_force="ioc").status == "canceled"


def test_once_the_feed_has_caught_up_its_files_and_its_readers_have_everything(sandbox):
    with sandbox.blocking_client("ALICE") as alice, sandbox.blocking_feed(udp=True) as feed:
        for price in (1, 2, 3):
            alice.buy("GOOG", 1, price)
        session, seq = sandbox.sync_feed()
        assert files.read_books(sandbox.directory / "feed" / f"{session}.itch").seq == seq
        feed.until_reached(session, seq)
        assert feed.quotes("GOOG") == sandbox.quotes("GOOG") == ([(3, 1), (2, 1), (1, 1)], [])

        def has_met_a_gap():  # a reader that is still on TCP meets none
            sandbox.open_gap(1)
            alice.cancel(alice.buy("GOOG", 1, 1))
            feed.until_reached(*sandbox.sync_feed())
            return feed.gaps and post(sandbox, "sync-feed")["rerequests"]

        eventually(has_met_a_gap)


def test_orders_expire_and_auctions_end_as_the_clock_moves(sandbox):
    events, start = [], sandbox.now
    with sandbox.blocking_client("ALICE", on_event=events.append) as alice:
        short, long = (alice.buy("MSFT", 1, 1, expire_after_s=seconds) for seconds in (3_000, 9_000))
        sandbox.halt("COPY")
        sandbox.resume("COPY", seconds=3_000)
        sandbox.advance(seconds=3_600)
        alice.sync()
        assert (short.status, long.status) == ("canceled", "open")
        assert sandbox.admin("GET", "/v1/instruments/COPY")["phase"] == "trading"
        assert start + HOUR <= events[-1].time <= sandbox.now < start + HOUR + SLACK
        alice.replace(long, price=2)  # which keeps its time of expiry
        post(sandbox, "advance", seconds=4_000)
        subprocess.run([*GAPLESS, "admin", sandbox.directory, "clock", "advance", "--seconds=800"], check=True)
        alice.sync()
        assert long.status == "open"
        sandbox.advance(to=start + 3 * HOUR)
        alice.sync()
        assert long.status == "canceled"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"seconds": -1}, "seconds"),
        ({"seconds": 10**9}, "seconds"),
        ({"to": "2001-01-01"}, "up to 100 days after now"),
        ({"to": "25:00"}, "a time of day such as 09:30"),
        ({}, "either seconds or to"),
    ],
)
def test_a_bad_move_of_the_clock_is_refused(sandbox, body, cause):
    with pytest.raises(SandboxError, match=cause):
        sandbox.admin("POST", "/v1/clock/advance", body)


@pytest.mark.long
def test_a_schedule_follows_the_clock_through_restarts_and_the_kept_journal_passes_its_audit():
    steps = {"day_start": "08:00", "opening": "09:00", "trading": "09:30", "closed": "16:00", "day_end": "17:00"}
    week = "mon,tue,wed,thu,fri,sat,sun"
    with Sandbox(settings={"timezone": "Asia/Seoul", "schedule": steps | {"weekdays": week}}) as sandbox:
        sandbox.advance(to="09:10")
        start, day, events = sandbox.now, sandbox.admin("GET", "/v1/venue")["day"], []
        alice, bob = sandbox.blocking_client("ALICE", on_event=events.append), sandbox.blocking_client("BOB")
        offer, bid = alice.sell("AAPL", 30, 5, time_in_force="gtc"), bob.buy("AAPL", 10, 5)
        for kill in (False, True):
            sandbox.restart(kill)
            assert start < sandbox.now < start + SLACK
        alice.sync()
        assert (offer.filled, alice.reconnects >= 1) == (0, True)
        sandbox.advance(to="15:30")
        assert (bob.until_done(bid).status, sandbox.quotes("AAPL")) == ("filled", ([], [(5, 20)]))
        alice.sync()
        (fill,) = [event for event in events if event.kind == "filled"]
        assert timedelta() <= fill.time - start.replace(minute=30, second=0, microsecond=0) < SLACK
        sandbox.advance(to=start.date() + timedelta(days=4))
        assert sandbox.admin("GET", "/v1/venue")["day"] == day + 3
        directory = sandbox.keep()
    try:
        audit = subprocess.run([*GAPLESS, "audit", directory], capture_output=True, text=True)
        assert audit.returncode == 0, audit.stdout + audit.stderr
    finally:
        shutil.rmtree(directory)


@pytest.mark.long
def test_events_keep_their_dates_through_both_changes_of_summer_time(make_gapless_sandbox):
    sandbox, events = make_gapless_sandbox(settings={"timezone": "America/New_York", "feed.enabled": False}), []
    alice = sandbox.blocking_client("ALICE", on_event=events.append)
    for _ in range(4):
        alice.sync()
        sandbox.advance(seconds=92 * 86_400)
        for client in (alice, sandbox.blocking_client("BOB", on_event=events.append)):
            client.buy("AAPL", 1, 1)
            assert abs(events[-1].time - sandbox.now) < SLACK

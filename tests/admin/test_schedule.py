import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gapless.config.admin import DateHours, InstrumentSchedule, ScheduleSettings
from gapless.domain import changes, commands, kinds, snapshot
from gapless.domain.ledger import Ledger
from gapless.engine import calendar
from gapless.engine.executor import Executor
from gapless.engine.scheduler import Scheduler
from gapless.engine.timetable import Timetable
from gapless.errors import Refusal
from tests.exchange import eventually
from tests.wire import enter

ZONE = "America/New_York"
HOURS = {
    "day_start": "07:00",
    "opening": "09:00",
    "trading": "09:30",
    "closing": "15:50",
    "closed": "16:00",
    "day_end": "17:00",
    "weekdays": ("mon", "tue", "wed", "thu", "fri"),
}


def moment(text):
    """March 2030, whose 4th is a Monday, and whose clocks go forward on the 10th."""
    return datetime.fromisoformat(f"2030-03-{text}").replace(tzinfo=ZoneInfo(ZONE)).timestamp()


class Venue:
    """The real engine's core with one instrument, under a schedule and a clock set by hand."""

    def __init__(self, others=(), **hours):
        self.others = others
        self.settings = ScheduleSettings(**hours)
        self.ledger = Ledger()
        self.executor = Executor(self.ledger)
        self.make(changes.AssetSet(1, "USD", 4), changes.AssetSet(2, "A", 0), changes.InstrumentSet(1, "A", 2, 1, 1, 1))

    def make(self, *made):
        blocks = b"".join(map(commands.change, made))
        self.executor.execute(
            commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, blocks), 0, 0
        )

    def scheduler(self):
        return Scheduler(self.settings, ZONE, random.Random(1).randrange, others=self.others)

    def set_date(self, day, hours, schedule="venue"):
        self.make(*calendar.date_set(schedule, datetime(2030, 3, day).date(), hours, str(self.ledger.seq), "ann"))

    def at(self, text):
        """What a freshly restarted scheduler does then."""
        due = self.scheduler().poll(snapshot.load(snapshot.dump(self.ledger)), moment(text))
        self.make(*due)
        assert self.scheduler().poll(self.ledger, moment(text)) == []
        steps = [getattr(change, "change", change) for change in due if not isinstance(change, changes.MemoSet)]
        return [getattr(change, "phase", type(change).__name__) for change in steps]


def test_a_day_by_the_clock_and_what_is_missed_is_made_up():
    venue = Venue(**HOURS)
    for time, done in [
        ("04 08:00", ["closed"]),
        ("04 08:59:59", []),
        ("04 09:00", ["opening"]),
        ("04 09:30", ["trading"]),
        ("04 15:50", ["closing"]),
        ("04 16:00", ["closed"]),
        ("04 15:59", []),  # the clock stepped back
        ("04 17:00", ["DayEnded"]),
        ("05 07:00", ["DayStarted"]),
        ("05 15:55", ["closing"]),
        ("06 15:55", ["closed", "DayEnded", "DayStarted", "closing"]),
        ("09 12:00", ["closed", "DayEnded"]),
        ("11 09:29", ["DayStarted", "opening"]),
    ]:
        assert venue.at(time) == done, time


def test_halts_pauses_and_what_was_done_by_hand_are_respected():
    venue = Venue(**HOURS)
    venue.at("04 10:00")
    venue.make(changes.PhaseSet(1, "halted", by_operator=True))
    assert venue.at("05 10:00") == ["DayEnded", "DayStarted"]
    venue.make(changes.PhaseSet(1, "reopening", actor="ann"))
    assert venue.at("05 15:51") == []
    venue.make(changes.PhaseSet(1, "trading", actor="engine"))
    assert venue.at("05 15:52") == ["closing"]
    venue.make(changes.PhaseSet(1, "closed", by_operator=True, actor="engine"), changes.DayEnded(actor="ann"))
    assert venue.at("05 15:55") == venue.at("05 17:00") == []
    venue.make(changes.DayStarted("EARLYSTART", actor="ann"))
    assert venue.at("06 06:00") == venue.at("06 07:00") == []
    assert venue.at("06 09:00") == ["opening"]


@pytest.mark.parametrize(
    ("time", "done"), [("04 15:49", []), ("04 15:50", ["closing"]), ("04 16:00", ["closing", "closed"])]
)
def test_a_pause_that_outlasts_a_step_never_ends_in_trading(time, done):
    venue = Venue(**HOURS)
    venue.at("04 10:00")
    venue.make(changes.PhaseSet(1, "reopening", "LUDP", 1, actor="engine"))
    assert venue.at(time) == done
    assert bool(venue.ledger.instrument(1).phase_spec.until_ns) == (not done)


@pytest.mark.parametrize(
    ("wrong", "then", "back"),
    [
        ("30 18:00", ["closed", "DayEnded"], ["DayStarted", "trading"]),
        ("28 11:00", ["closed", "DayEnded", "DayStarted", "trading"], []),
        ("12 18:00", ["closed", "DayEnded"], ["DayStarted", "trading"]),
        ("12 04:00", ["closed"], ["trading"]),
    ],
)
def test_the_schedule_follows_a_clock_that_was_wrong_once_it_is_right(wrong, then, back):
    venue = Venue(**HOURS)
    venue.at("12 10:00")
    assert [venue.at(time) for time in (wrong, "12 10:01", "12 15:50")] == [then, back, ["closing"]]
    assert [venue.at(time) for time in ("12 17:00", "13 07:00")] == [["closed", "DayEnded"], ["DayStarted"]]


@pytest.mark.parametrize("jump_s", [365 * 86_400, 3_600, -3_600])
def test_a_jump_of_the_clock_counts_only_if_it_lasts(jump_s):
    now_s = Venue(**HOURS).scheduler().now_s
    jumps = {0: 0, 1: jump_s, 2: jump_s, 3: 0, 10: jump_s, 14: jump_s, 15: jump_s}
    assert [now_s(10**9 + at_s + jump, at_s) - 10**9 - at_s for at_s, jump in jumps.items()] == [0] * 6 + [jump_s]


def test_a_halt_that_the_schedule_had_not_seen_holds():
    venue = Venue(**HOURS)
    venue.at("04 09:00")
    due = venue.scheduler().poll(venue.ledger, moment("04 09:30"))
    venue.make(changes.PhaseSet(1, "halted", by_operator=True), *due)
    assert (venue.at("04 09:31"), venue.ledger.instrument(1).phase_spec.phase) == ([], "halted")


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize(
    ("stop", "restart"),
    [(changes.VenueSet("halted"), changes.VenueSet()), (changes.DiskSpace(is_full=True), changes.DiskSpace())],
)
def test_a_refused_cross_is_asked_for_again_once_the_venue_can_trade(stop, restart, is_seen):
    venue = Venue(**HOURS)
    venue.at("04 09:00")
    scheduler, open_s = venue.scheduler(), moment("04 09:30")
    if is_seen:
        venue.make(stop)
    step, memo = scheduler.poll(venue.ledger, open_s)
    venue.make(memo)
    assert scheduler.poll(venue.ledger, open_s) == [step]
    scheduler.on_answer([changes.Refused("the auction cannot cross until the venue is open")])
    assert scheduler.poll(venue.ledger, open_s + (60 if is_seen else 0.5)) == []
    venue.make(restart)
    assert scheduler.poll(venue.ledger, open_s + 61) == [step]


def test_a_venue_that_never_closes_rolls_its_day():
    venue = Venue(day_start="00:00", day_end="00:00")
    assert [venue.at(time) for time in ("04 12:00", "04 23:59:59", "05 00:00")] == [[], [], ["DayEnded", "DayStarted"]]
    venue.set_date(5, DateHours())
    assert venue.at("05 12:00") == ["DayEnded"]
    venue.set_date(5, None)
    assert venue.at("05 12:01") == ["DayStarted"]


def test_holidays_and_special_hours_take_effect_at_once_and_undo_nothing_else():
    venue = Venue(**HOURS)
    venue.at("04 10:00")
    venue.make(changes.PhaseSet(1, "closed", by_operator=True))
    venue.set_date(5, DateHours())
    venue.set_date(9, DateHours("08:00", "", "10:00", "", "12:00", "12:30"))
    assert [venue.at(time) for time in ("04 10:01", "04 17:00", "05 10:00")] == [[], ["DayEnded"], []]
    venue.set_date(5, None)
    assert venue.at("05 10:01") == ["DayStarted", "trading"]
    venue.set_date(5, DateHours("07:00", "", "09:30", "", "13:00", "17:00"))
    assert [venue.at(time) for time in ("05 12:59", "05 13:00")] == [[], ["closed"]]
    venue.set_date(5, None)
    assert venue.at("05 13:01") == ["trading"]
    venue.set_date(5, DateHours())
    assert venue.at("05 13:02") == ["closed", "DayEnded"]
    assert [venue.at(time) for time in ("09 10:00", "09 12:30")] == [["DayStarted", "trading"], ["closed", "DayEnded"]]


def test_each_instrument_follows_its_own_schedule():
    venue = Venue([InstrumentSchedule(name="late", symbols=("B*",), trading="12:00", closed="16:30")], **HOURS)
    venue.make(changes.InstrumentSet(2, "B1", 2, 1, 1, 1))

    def phases(time):
        venue.at(time)
        return [instrument.phase_spec.phase for instrument in venue.ledger.instruments]

    assert phases("04 09:00") == ["opening", "closed"]
    assert phases("04 12:00") == ["trading", "trading"]
    assert phases("04 16:10") == ["closed", "trading"]
    venue.set_date(5, DateHours(), "late")
    assert phases("05 13:00") == ["trading", "closed"]
    venue.others = [InstrumentSchedule(name="always", symbols=("B1",))]
    assert phases("05 16:10") == ["closed", "trading"]


@pytest.mark.long
def test_the_calendar_reaches_every_partition_and_refuses_what_cannot_work(make_exchange):
    exchange = make_exchange(partitions=2).up(GAPLESS_SCHEDULE__TRADING="00:00", GAPLESS_SCHEDULE__CLOSED="00:00")
    today = datetime.now(ZoneInfo("UTC")).date()
    tomorrow = today + timedelta(days=1)

    def phases():
        return {instrument["phase"] for instrument in exchange.api("GET", "/v1/instruments")}

    for day in (tomorrow, today):
        assert not exchange.api("POST", f"/v1/calendar/{day}/holiday", {})["open"]
    eventually(lambda: phases() == {"closed"})
    for day in (tomorrow, today):
        exchange.api("POST", f"/v1/calendar/{day}/reset", {})
    eventually(lambda: phases() == {"trading"})
    later = today + timedelta(days=9)
    exchange.api("POST", f"/v1/calendar/{later}/hours", {"closed": "13:00"})
    assert [entry["hours"] for entry in exchange.api("GET", "/v1/calendar")] == [
        {"trading": "00:00:00", "closed": "13:00:00"}
    ]
    assert exchange.api("GET", "/v1/changes?partition=0")["changes"][-1]["action"] == "special_hours"
    for path, body, cause in [
        ("2020-01-01/holiday", {}, "is over"),
        ("25.12.2030/holiday", {}, "a date such as"),
        (f"{later}/holiday", {"schedule": "night"}, "allowed: venue"),
        (f"{later}/hours", {"trading": "20:00", "closed": "04:00"}, "would come after"),
        (f"{later}/hours", {"trading": "", "closed": ""}, "if its schedule has them"),
    ]:
        with pytest.raises(Refusal, match=cause):
            exchange.api("POST", f"/v1/calendar/{path}", body)


def test_nights_holidays_and_summer_time():
    night = Timetable(ScheduleSettings(trading="18:00", closed="05:00", holidays=(datetime(2030, 3, 5).date(),)), ZONE)
    times = ("05 04:59", "05 05:00", "05 19:00", "06 04:00", "06 18:00")
    assert [night.phase(moment(time)) for time in times] == ["trading", "closed", "closed", "closed", "trading"]
    assert night.describe(night.upcoming(moment("09 19:00"))) == "closed at 2030-03-10T05:00:00-04:00"


@pytest.mark.parametrize("hours", [HOURS | {"closing": "09:10"}, {"opening": "09:00"}, {"day_end": "17:00"}])
def test_a_schedule_that_makes_no_sense_is_refused(hours):
    with pytest.raises(ValueError, match="allowed:"):
        ScheduleSettings(**hours)


@pytest.mark.long
def test_an_opening_that_passed_while_the_exchange_was_down_crosses_once_the_venue_is_open(make_exchange):
    def hours(**offsets_s):
        now = datetime.now(ZoneInfo("Asia/Kathmandu"))
        return {
            f"GAPLESS_SCHEDULE__{step.upper()}": f"{now + timedelta(seconds=offset_s):%H:%M:%S}"
            for step, offset_s in offsets_s.items()
        }

    exchange = make_exchange(timezone="Asia/Kathmandu").up(**hours(opening=-600, trading=600, closed=1200))
    buyer, seller = exchange.trader("ann", USD=100), exchange.trader("ben", AAPL=5)
    buyer.send(enter(1, "B", 5, "10")), seller.send(enter(1, "S", 5, "10"))
    assert [message.kind for message in buyer.drain() + seller.drain()] == ["A", "A"]
    exchange.api("POST", "/v1/instruments/AAPL/phase", {"phase": "halted"})
    assert exchange.api("POST", "/v1/instruments/AAPL/resume")["phase"] == "opening"
    exchange.api("POST", "/v1/instruments/MSFT/phase", {"phase": "halted"})
    exchange.api("PATCH", "/v1/venue", {"mode": "halted"})
    exchange.down()
    exchange.up(**hours(opening=-600, trading=-60, closed=1200))
    assert exchange.api("GET", "/v1/instruments/AAPL")["phase"] == "opening"
    exchange.api("PATCH", "/v1/venue", {"mode": "open"})
    assert eventually(lambda: exchange.balances("ann").get("AAPL"))["total"] == "5"
    assert exchange.api("GET", "/v1/instruments/MSFT")["phase"] == "halted"
    exchange.down()
    exchange.up(**hours(trading=-60, closed=4))
    eventually(lambda: exchange.api("GET", "/v1/instruments/AAPL")["phase"] == "closed")

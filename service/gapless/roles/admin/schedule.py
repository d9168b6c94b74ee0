"""Keeps the day and the phases where the schedule has them.

It compares states rather than wait for moments, so whatever it missed is made up for. The journal remembers the last
moment that it acted on, so what an operator does by hand holds until the next one, across restarts too.
"""

import asyncio
import time
import zlib

import msgspec

from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.engine.timetable import DAY_STEPS, PHASE_STEPS, Moment
from gapless.errors import Refusal
from gapless.roles.admin.market import AUCTIONS, INTERRUPTIONS, SCHEDULE
from gapless.roles.admin.office import Office
from gapless.roles.admin.venue import new_day
from gapless.runtime.log import log

POLL_S = 0.1
DAY_MEMO = "schedule day"
PHASE_MEMO = "schedule phase"


class Scheduler:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._timetable = office.timetable
        self._edition = f"{zlib.crc32(msgspec.json.encode([office.settings.schedule, office.settings.timezone])):08x}"
        self._refused: object = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_S - time.time() % POLL_S + 0.001)
            await self.catch_up()

    async def catch_up(self) -> None:
        async with self._office.editing_market:
            ledger = self._office.desk.ledger()
            due = self.due(ledger, time.time())
            # A cross is refused while the venue is not open, and asking again would only fill the journal.
            attempt = (due, ledger.venue.mode, ledger.day_open)
            if not due or attempt == self._refused:
                return
            try:
                refusals = await self._office.desk.submit(due)
            except Refusal as error:
                log.warning("the schedule is late", cause=str(error))
                return
            self._refused = attempt if refusals else None
            if refusals:
                log.warning("the schedule is waiting", cause=refusals[0].reason)

    def due(self, ledger: Ledger, now_s: float) -> list[changes.Change]:
        """What is to be done now. Days turn on partition 0, which the others follow."""
        return self.around([] if ledger.position().partition else self._turn_of_day(ledger, now_s), ledger, now_s)

    def around(self, turn: list[changes.Change], ledger: Ledger, now_s: float) -> list[changes.Change]:
        """In order: the old day's close, the turn of the day, the new phase."""
        moment = self._timetable.latest(now_s, PHASE_STEPS)
        if moment is None or (
            moment.at_s < self._acted_s(ledger, PHASE_MEMO) and self._is_same_edition(ledger, PHASE_MEMO)
        ):
            return turn
        wanted = self._timetable.phase(now_s)
        is_new = self._is_new(ledger, PHASE_MEMO, moment)
        day_ends = any(isinstance(change, changes.DayEnded) for change in turn)
        last_close = self._timetable.latest(now_s, ["closed"])
        missed_close = last_close is not None and 0 < self._acted_s(ledger, PHASE_MEMO) < last_close.at_s
        before: list[changes.Change] = []
        after: list[changes.Change] = []
        for instrument in ledger.symbols.values():
            spec = instrument.phase_spec
            phase = spec.phase
            if phase == "reopening" and spec.until_ns and is_new and wanted != "trading":
                # Left alone it would end in trading, so its orders join the schedule's auction, or cross at the close.
                phase = "opening" if wanted == "opening" else "closing"
                before.append(changes.PhaseSet(spec.instrument, phase, actor=SCHEDULE))
            elif phase in INTERRUPTIONS or not (is_new or _is_ours(spec)):
                continue
            elif phase != wanted and not _is_ours(spec) and phase in AUCTIONS:
                # Takes the operator's auction over first, so that a cross that is refused now is tried again.
                before.append(msgspec.structs.replace(spec, actor=SCHEDULE))
            if phase != "closed" and (day_ends or (phase == "closing" and (missed_close or wanted != "closing"))):
                before.append(changes.PhaseSet(spec.instrument, phase := "closed", actor=SCHEDULE))
            if phase != wanted:
                after.append(changes.PhaseSet(spec.instrument, wanted, actor=SCHEDULE))
        return before + turn + after + ([self._memo(PHASE_MEMO, moment)] if is_new else [])

    def _turn_of_day(self, ledger: Ledger, now_s: float) -> list[changes.Change]:
        moment = self._timetable.latest(now_s, DAY_STEPS)
        last_end = self._timetable.latest(now_s, ["day_end"])
        if moment is None or last_end is None or not self._is_new(ledger, DAY_MEMO, moment):
            return []
        missed_end = 0 < self._acted_s(ledger, DAY_MEMO) < last_end.at_s
        made: list[changes.Change] = []
        if ledger.day_open and (moment.step == "day_end" or missed_end):
            made.append(changes.DayEnded(actor=SCHEDULE))
        if moment.step == "day_start" and (made or not ledger.day_open):
            made.append(new_day(SCHEDULE))
        return [*made, self._memo(DAY_MEMO, moment)]

    def _is_new(self, ledger: Ledger, key: str, moment: Moment) -> bool:
        """A clock that steps back brings no moment again, but an edited schedule does."""
        return moment.at_s > self._acted_s(ledger, key) or not self._is_same_edition(ledger, key)

    def _is_same_edition(self, ledger: Ledger, key: str) -> bool:
        return ledger.memos[key].endswith(self._edition)

    def _acted_s(self, ledger: Ledger, key: str) -> int:
        return int(ledger.memos.get(key, "0").partition(" ")[0])

    def _memo(self, key: str, moment: Moment) -> changes.MemoSet:
        return changes.MemoSet(key, f"{moment.at_s} {self._edition}", actor=SCHEDULE)


def _is_ours(spec: changes.PhaseSet) -> bool:
    """Whether no operator chose this phase. When a pause ends the engine goes back to trading, whatever the hour."""
    return spec.actor in ("", SCHEDULE) or (spec.actor == "engine" and spec.phase == "trading")

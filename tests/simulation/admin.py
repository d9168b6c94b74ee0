"""The admin API's cores, wired as its shell wires them. They share the archiver's ledger, which spares a fold."""

from gapless.config.admin import ScheduleSettings
from gapless.domain import commands
from gapless.engine.scheduler import Scheduler
from gapless.roles.admin.engine_client import EngineClient
from tests.simulation.engine import CommandLink

# A run starts at 08:00.
HOURS = ScheduleSettings("07:00", "07:30", "07:45", "09:00", "09:10", "10:00")


class Admin:
    def __init__(self, archiver):
        self.process = archiver
        self.world = archiver.world
        self.history = archiver.history
        self.scheduler = Scheduler(HOURS, "UTC", self.world.random.randrange, jump_confirmed_s=0.05)
        self.is_on_schedule = False
        self._join()
        archiver.every(8, self._take_answers)
        if archiver.plan.scheduled:
            archiver.every(20, self._follow_schedule)

    def is_joined(self):
        return self.process.alive and self.process.backlog is None and self.client.has_joined()

    def submit(self, made, on_answer=lambda refusals: None):
        if made:
            self.client.submit(map(commands.change, made), on_answer)
            self.link.flush()

    def _join(self):
        self.client = EngineClient(self.history, self.world.random.randrange, lambda change: None)
        self.link = CommandLink(self.process, self.client.outbox, self.history.ledger.position, self._on_fenced)
        self.link.flush()

    def _on_fenced(self):
        self.client.on_fenced()
        self._join()

    def _take_answers(self):
        if self.client.is_waiting():
            self.client.take_answers()

    def _follow_schedule(self):
        def on_answer(refusals):
            if refusals is not None:
                self.scheduler.on_answer(refusals)

        wall_s = self.world.wall_ns() / 1e9
        now_s = self.scheduler.now_s(wall_s, self.world.now_ns / 1e9)
        self.is_on_schedule = False
        if self.client.has_joined() and not self.client.is_waiting():
            self.client.take_answers()
            due = self.scheduler.poll(self.history.ledger, now_s)
            self.is_on_schedule = not due and now_s == wall_s
            for change in due:
                self.world.note(f"schedule: {type(change).__name__}", change)
            self.submit(due, on_answer)

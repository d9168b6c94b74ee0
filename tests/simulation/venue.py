"""A whole exchange with its users, under a supervisor that starts again whatever dies."""

from typing import NamedTuple

from gapless.config.settings import GatewaySettings
from gapless.domain import snapshot
from gapless.domain.limits import TURN_REPORTS
from gapless.journal.continuity import Sighting
from tests.simulation.admin import Admin
from tests.simulation.client import Client
from tests.simulation.consumers import AccountService, Feed, GatewayRole
from tests.simulation.disk import Disk
from tests.simulation.engine import Archiver, Engine
from tests.simulation.operations import NAMES, Operator
from tests.simulation.witness import Witness
from tests.simulation.world import Process


class Plan(NamedTuple):
    """A seed's settings. Every size is tiny, so that a short run meets its edges."""

    durable: bool
    colocated: bool
    gateways: int
    segment_bytes: int
    checkpoint_reports: int
    datagram_bytes: int
    reorder_ring: int
    update_buffer: int
    max_unsent_kb: int
    start_of_day_event: bool
    turn_reports: int
    partitions: int = 1
    scheduled: bool = False

    @classmethod
    def draw(cls, random):
        pick = random.choice
        colocated = random.random() < 0.25
        return cls(
            durable=random.random() < 0.55,
            colocated=colocated,
            gateways=1 if colocated else pick((1, 2, 2, 3)),
            segment_bytes=pick((2_048, 8_192, 32_768)),
            checkpoint_reports=pick((20, 100, 400)),
            datagram_bytes=pick((700, 1_472)),
            reorder_ring=pick((1, 8, 64)),
            update_buffer=pick((1, 8, 32, 256)),
            max_unsent_kb=pick((1, 64)),
            start_of_day_event=pick((True, False)),
            turn_reports=pick((4, 8, TURN_REPORTS)),
        )

    def gateway(self, index):
        return GatewaySettings(
            control=str(index),
            update_buffer=self.update_buffer,
            login_timeout_ms=250,
            void_requests_per_s=2_000,
            stale_order_ms=150,
            max_unsent_kb=self.max_unsent_kb,
            start_of_day_event=self.start_of_day_event,
        )


class Venue:
    partition = 0
    gateway_type = GatewayRole
    witness_type = Witness
    operator_type = Operator

    def __init__(self, world, **fixed):
        self.world = world
        self.plan = Plan.draw(world.random)._replace(**fixed)
        self.disk = Disk(world.random)
        self.witness = self.witness_type(self)
        self.boots = 0
        self.fuse_cuts_power = False
        self.is_poisoned = False
        self.snapshot_delay_ms = 0
        self.accounts_checkpoint = b""
        self.accounts_copy = b""  # an early checkpoint, which an operator may put back
        self.journal_copy = Disk(world.random)
        self.restart_share = 1.0  # of the supervisor's rounds
        self.engine = self.archiver = self.accounts = self.feed = None
        self.gateways = [None] * self.plan.gateways
        self._supervise()
        Process(world).every(15, self._supervise)
        self.operator = self.operator_type(self)
        self.clients = [Client(self, account, name) for account, name in NAMES.items()]

    def consumers(self):
        return [role for role in (*self.gateways, self.accounts, self.feed) if role and role.alive]

    def followers(self):
        return [role.follower for role in self.consumers() if role.follower]

    def gateway_for(self, client):
        return self.world.random.choice(self.gateways)

    def sightings(self):
        state = self.accounts_checkpoint
        return [Sighting(snapshot.load(state).position(), "accounts")] if state else []

    def lose_power(self):
        """On the engine's host. The other roles live on, with whatever they have heard."""
        self.world.note("power lost")
        self.engine.kill()
        self.archiver.kill()
        self.disk.lose_power()
        self.boots += 1
        self.witness.may_lose = not self.plan.durable

    def _is_due(self, role):
        return role is None or (not role.alive and self.world.chance(self.restart_share))

    def _supervise_engine(self):
        if self._is_due(self.engine):
            self._evict_after_errors()
            self.engine = Engine(self)
            self.engine.run(self.engine.start)

    def _supervise(self):
        self._supervise_engine()
        engine_runs = self.engine.is_serving() and self.engine.backlog is None
        if engine_runs and self._is_due(self.archiver):
            self.archiver = Archiver(self.engine.venue)
            self.archiver.admin = Admin(self.archiver)
        if self._is_due(self.accounts):
            self.accounts = AccountService(self)
        if self._is_due(self.feed):
            self.feed = Feed(self)
        for index, gateway in enumerate(self.gateways):
            if (engine_runs or not self.plan.colocated) and self._is_due(gateway):
                self.gateways[index] = self.gateway_type(self, index)

    def _evict_after_errors(self):
        """Pages whose sync failed count as clean, so the kernel may drop them at any time."""
        if self.disk.errors and self.world.chance(0.3):
            self.archiver.kill()
            self.disk.evict()
            self.witness.may_lose = not self.plan.durable

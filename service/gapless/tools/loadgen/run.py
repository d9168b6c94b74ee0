"""A run: it logs in, sends a flow at a rate or in a window, and reconciles."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from gapless.config.fields import reach
from gapless.config.home import Home
from gapless.roles.admin.errors import UnavailableError
from gapless.runtime import host
from gapless.tools.loadgen import flows, recording
from gapless.tools.loadgen.figures import Figures, figures
from gapless.tools.loadgen.link import RETRY_S, Link, LinkSettings, Trader
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.provision import Venue
from gapless.tools.loadgen.records import Tally
from gapless.tools.loadgen.sender import Sender
from gapless.tools.loadgen.series import Series
from gapless.tools.loadgen.session import RunState, Session
from gapless.tools.loadgen.target import Target, in_directory
from gapless_protocol.soup_client import HEARTBEAT_S

SETUP_WINDOW = 4_096


class Run:
    """Creating one provisions the sandbox, which blocks. Then, inside `connected`: `prepare`, `measure`, `settle`."""

    def __init__(self, place: Home | Target, plan: Plan) -> None:
        host.allow_many_files()
        self.plan = plan
        self.recording = recording.read(Path(plan.lobster), plan.connections) if plan.lobster else None
        target = place if isinstance(place, Target) else in_directory(place, plan)
        addresses = [reach(text) for text in target.addresses.split(",")]
        self.venue = venue = Venue(target, plan)
        self.run_state = RunState(list(venue.markets.values()))
        self._sender = sender = Sender(self.run_state, plan.timeout, self._trouble)
        accounts = venue.fund_accounts(self.recording.top_price if self.recording else 0)
        settings = LinkSettings(plan, addresses, target.tls, venue.assets, sender.wake, sender.fail)
        self.traders = [Trader(settings, account.password) for account in accounts]
        for trader, account in zip(self.traders, accounts, strict=True):
            keys = venue.new_fix_keys(account.name) if plan.fix else []
            for partition in venue.markets:
                # Only the sum over an account's sessions is compared, so the first one is given all the funds.
                totals = [0] * len(venue.assets) if trader.links else account.totals
                session = Session(self.run_state, account.name, totals)
                if plan.fix:
                    trader.links.append(Link(trader, session, 0, keys.pop()))
                else:
                    trader.links.append(Link(trader, session, partition * target.partition_port_step))
        self.links = {link.session: link for trader in self.traders for link in trader.links}
        self.sessions = list(self.links)
        self.flow: flows.Flow = (
            flows.Recorded(self.run_state, self.sessions, venue.listings[0], self.recording.steps)
            if self.recording
            else flows.Synthetic(self.sessions, plan.resting, plan.seed)
        )

    @property
    def is_stopping(self) -> bool:
        return self._sender.is_stopping

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        work = [self._tick(), *(link.keep_connected() for link in self.links.values())]
        tasks = [asyncio.create_task(one) for one in work]
        try:
            await self._all(lambda link: link.session.next_ref > 0, "login")
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def prepare(self) -> None:
        """Fills the books for a synthetic flow."""
        if isinstance(self.flow, flows.Synthetic):
            self.flow.only_passive = True
            self.flow.turn = max(1, min(SETUP_WINDOW, self.plan.resting) // len(self.sessions))
            await self._send(self.flow, Plan(window=SETUP_WINDOW), self.plan.resting, math.inf)
            self.flow.only_passive = False

    async def measure(self, plan: Plan | None = None, series: Series | None = None) -> Figures:
        """Sends until the plan's end or `stop`, and waits for the answers. Another plan may give another pace."""
        plan = plan or self.plan
        if isinstance(self.flow, flows.Synthetic):
            self.flow.turn = 1 if plan.rate else max(1, plan.window // len(self.sessions))
        self.run_state.tally = tally = Tally()
        with contextlib.nullcontext() if series is None else series.sampling(tally, plan.rate, plan.duration_s()):
            started_s, started_cpu_s = time.monotonic(), time.thread_time()
            await self._send(self.flow, plan, plan.orders or math.inf, plan.duration_s())
        self.run_state.tally = Tally()
        return figures(tally, time.monotonic() - started_s, time.thread_time() - started_cpu_s)

    def stop(self) -> None:
        self._sender.is_stopping = True
        self._sender.wake()

    async def settle(self) -> None:
        """Reconciles with the gateway, cancels what is open, and reconciles with the gateway and the ledger."""
        await self.reconcile_with_gateway()
        await self._send(flows.Clearing(self.sessions), Plan(window=SETUP_WINDOW), math.inf, math.inf)
        await self.reconcile_with_gateway()
        for trader in self.traders:
            trader.reconcile(await self._ledger_balances(trader.links[0].session), "the admin API")

    async def reconcile_with_gateway(self) -> None:
        """An account's connections race each other, so balances count only once a round brings no new message."""
        await self._ask_balances(self.traders)
        unsure, started_ns = [trader for trader in self.traders if len(trader.links) > 1], time.monotonic_ns()
        while unsure:
            self._sender.check_timeout(time.monotonic_ns() - started_ns, "pause in the fills, to compare balances,")
            read = {trader: trader.messages_read() for trader in unsure}
            await self._ask_balances(unsure)
            told = {trader: trader.balances for trader in unsure}
            await self._ask_balances(unsure)
            unsure = [trader for trader in unsure if trader.messages_read() != read[trader]]
            for trader in () if self.plan.fix else told.keys() - unsure:  # FIX tells no balances
                trader.reconcile(told[trader], "the gateway")

    def reconnects(self) -> int:
        return sum(max(link.logins - 1, 0) for link in self.links.values())

    async def _ask_balances(self, traders: list[Trader]) -> None:
        for trader in traders:
            for link in trader.links:
                link.ask_balances()
        await self._all(lambda link: not link.awaits_balances, "balances")

    async def _send(self, flow: flows.Flow, pace: Plan, count: float, seconds: float) -> None:
        await self._sender.send(flow, pace, count, seconds, flow is self.flow)

    async def _all(self, is_done: Callable[[Link], bool], awaited: str) -> None:
        for link in self.links.values():
            started_ns = time.monotonic_ns()
            while not self._sender.failure and not is_done(link):
                self._sender.check_timeout(time.monotonic_ns() - started_ns, f"{awaited} for {link.session.name}")
                await self._sender.next_news(asyncio.get_running_loop())
        if self._sender.failure:
            raise self._sender.failure

    async def _ledger_balances(self, session: Session) -> list[tuple[int, int]]:
        deadline_s = time.monotonic() + (self.plan.timeout if self.plan.reconnect else 0)
        while True:
            try:
                return await asyncio.to_thread(self.venue.balances, session.name)
            except UnavailableError:
                if time.monotonic() > deadline_s:
                    raise
            await asyncio.sleep(RETRY_S)

    def _trouble(self) -> str:
        return next((f"; {link.trouble}" for link in self.links.values() if link.trouble), "")

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            for link in self.links.values():
                if link.client.logged_in:
                    link.client.tick(HEARTBEAT_S)
            self._sender.wake()

"""The sockets and time-outs around EngineClient and TransferRouting."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence

from gapless.domain import changes, commands
from gapless.domain.backlog import Backlog
from gapless.domain.ledger import Ledger, Source
from gapless.journal.history import History
from gapless.roles.admin.engine_calls import EngineCalls
from gapless.roles.admin.engine_client import EngineClient
from gapless.roles.admin.errors import UNKNOWN_OUTCOME, UnavailableError, UnknownOutcomeError
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.transfer_routing import TransferRouting
from gapless.rpc.call import UnreachableError
from gapless.rpc.client import Client
from gapless.rpc.gateway import GATEWAY, CheckBust, Withdraw
from gapless.runtime.role import Role
from gapless.stream.command_link import CommandLink

ANSWER_TIMEOUT_S = 30.0
CHANGE_TIMEOUT_S = 0.000_2
POLL_S = 0.001
OWNER_RETRY_S = 0.02
OWNER_WATCH_S = 0.1


class EngineLink(EngineCalls):
    def __init__(self, role: Role, history: History) -> None:
        self.listeners: list[Callable[[changes.Change], None]] = []  # hear each change made here, but no transfer
        self._role = role
        self._history = history
        self._gateways: dict[str, Client] = {}
        self._joined = asyncio.Event()
        self._wanted = asyncio.Event()
        self._join()

    async def open(self) -> None:
        self._role.spawn(self._stay_linked())
        self._role.spawn(self._collect_answers())
        await self._joined.wait()

    def ledger(self) -> Ledger:
        """The listeners have heard of all that is in it."""
        self._client.take_answers()
        return self._history.ledger

    async def settled_ledger(self) -> Ledger:
        outbox, last_number = self._client.outbox, self._client.outbox.last_number
        deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
        while outbox.answered_number < last_number and outbox is self._client.outbox:
            if time.monotonic() > deadline_s:
                raise UnavailableError("the engine has not answered an earlier change yet, so this one was not sent")
            await asyncio.sleep(POLL_S)
        return self.ledger()

    async def submit(self, made: Sequence[changes.Change]) -> list[changes.Refused]:
        if not made:
            return []
        encoded = [commands.change(change) async for change in paced(made)]
        timeout_s = ANSWER_TIMEOUT_S + len(made) * CHANGE_TIMEOUT_S
        answer: asyncio.Future[list[changes.Refused] | None] = self._role.loop.create_future()
        try:
            async with asyncio.timeout(timeout_s):
                await self._joined.wait()
                self._client.submit(encoded, answer.set_result)
                self._flush()
                refusals = await asyncio.shield(answer)
        except TimeoutError:
            raise UnknownOutcomeError(f"the engine did not answer in {timeout_s:.0f} s, so {UNKNOWN_OUTCOME}") from None
        if refusals is None:
            raise UnavailableError(f"the engine did not take the change: {self._fenced}")
        return refusals

    async def wait_while(self, is_unfinished: Callable[[Backlog], bool]) -> None:
        deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
        while is_unfinished(self.ledger().backlog):
            if time.monotonic() > deadline_s:
                raise UnknownOutcomeError("the engine has taken the change, and is still carrying it out")
            await asyncio.sleep(OWNER_RETRY_S)

    async def transfer(self, transfer: changes.Transfer, name: str, was_applied: Callable[[], Awaitable[bool]]) -> bool:
        routing = TransferRouting(transfer, secrets.randbelow)
        deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
        while time.monotonic() < deadline_s:
            if await was_applied():
                return False
            if (gateway := routing.gateway(self.ledger())) is None:
                refused = next(iter(await self.submit([transfer])), None)
            else:
                refused = await self._withdraw_at(gateway, routing, name)
            if routing.is_applied(self.ledger(), refused):
                return refused is None
            await asyncio.sleep(OWNER_RETRY_S)
        cause = refused and refused.reason
        raise UnknownOutcomeError(f"no gateway checked the withdrawal in time ({cause}), so {UNKNOWN_OUTCOME}")

    async def bust_at(
        self, gateway: Source, bust: changes.TradeBusted, payers: list[tuple[int, str]]
    ) -> changes.Refused | None:
        try:
            return (await self._gateway_client(gateway).call(CheckBust(bust, payers), ANSWER_TIMEOUT_S)).refused
        except UnreachableError as error:
            return changes.Refused(str(error), "owned")

    def _gateway_client(self, gateway: Source) -> Client:
        if gateway.address not in self._gateways:
            self._gateways[gateway.address] = Client(self._role.home.secret, GATEWAY, gateway.address)
        return self._gateways[gateway.address]

    async def _withdraw_at(self, gateway: Source, routing: TransferRouting, name: str) -> changes.Refused | None:
        client = self._gateway_client(gateway)
        call = asyncio.create_task(client.call(Withdraw(routing.transfer, name), ANSWER_TIMEOUT_S))
        try:
            while not (await asyncio.wait([call], timeout=OWNER_WATCH_S))[0]:
                if not routing.may_answer(self.ledger(), gateway):
                    return routing.on_silence(gateway, f"the gateway at {gateway.address} is silent")
            return routing.on_reply(gateway, call.result().blob)
        except UnreachableError as error:
            return routing.on_silence(gateway, str(error))
        finally:
            call.cancel()

    def _join(self) -> None:
        self._client = EngineClient(self._history, secrets.randbelow, self._announce)
        self._link = CommandLink(self._role.home, self._client.outbox, self._history.ledger.position)
        self._flush()

    def _flush(self) -> None:
        self._link.flush()
        self._wanted.set()

    async def _stay_linked(self) -> None:
        while True:
            self._fenced = await self._link.run()
            self._joined.clear()
            self._client.on_fenced()
            self._join()

    async def _collect_answers(self) -> None:
        while True:
            await self._wanted.wait()
            await asyncio.sleep(POLL_S)
            self._client.take_answers()
            if self._client.has_joined():
                self._joined.set()
            if not self._client.is_waiting():
                self._wanted.clear()

    def _announce(self, change: changes.Change) -> None:
        for listener in self.listeners:
            listener(change)

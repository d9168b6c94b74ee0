"""Sends the operator's changes to the engine, and waits until the archiver's ledger shows their outcome."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gapless.domain import changes, commands, kinds
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, Source, change_in
from gapless.errors import Refusal
from gapless.roles.admin.errors import UnavailableError, UnknownOutcomeError
from gapless.roles.admin.pacing import paced
from gapless.roles.archiver.history import History
from gapless.roles.gateway.control import GATEWAY
from gapless.rpc import calls as rpc
from gapless.runtime.role import Role
from gapless.stream import names
from gapless.stream.command_link import CommandLink
from gapless.stream.outbox import Outbox

ANSWER_TIMEOUT_S = 30.0
CHANGE_TIMEOUT_S = 0.000_2
POLL_S = 0.001
OWNER_RETRY_S = 0.02
OWNER_WATCH_S = 0.1
UNKNOWN = "it may or may not take effect. Check, or repeat it (a transfer with the same id applies once)"


class _Batch(NamedTuple):
    last_number: int
    refusals: list[changes.Refused]
    answered: asyncio.Future[list[changes.Refused]]


class Desk:
    def __init__(self, role: Role, history: History) -> None:
        self.listeners: list[Callable[[changes.Change], None]] = []  # hear each change made here, but no transfer
        self._role = role
        self._history = history
        self._gateways: dict[str, rpc.Client] = {}
        self._batches: deque[_Batch] = deque()
        self._joined = asyncio.Event()
        self._wanted = asyncio.Event()
        self._outbox: Outbox
        self._link: CommandLink

    async def open(self) -> None:
        self._role.spawn(self._stay_linked())
        self._role.spawn(self._collect_answers())
        await self._joined.wait()

    def ledger(self) -> Ledger:
        """No older than this call."""
        self._history.catch_up()
        return self._history.ledger

    def announced_ledger(self) -> Ledger:
        """Like `ledger`, and the listeners have heard of all that is in it."""
        self._take_answers()
        return self._history.ledger

    async def submit(self, made: Sequence[changes.Change]) -> list[changes.Refused]:
        """Sends them as one batch, which no other command interrupts and no crash divides. Returns the refusals."""
        if not made:
            return []
        encoded = [commands.change(change) async for change in paced(made)]
        timeout_s = ANSWER_TIMEOUT_S + len(made) * CHANGE_TIMEOUT_S
        try:
            async with asyncio.timeout(timeout_s):
                await self._joined.wait()
                return await self._send(encoded)
        except TimeoutError:
            raise UnknownOutcomeError(f"the engine did not answer in {timeout_s:.0f} s, so {UNKNOWN}") from None

    async def make(self, *made: changes.Change) -> None:
        """Raises the first refusal."""
        if refusals := await self.submit(made):
            raise Refusal(refusals[0].reason)

    async def transfer(self, transfer: changes.Transfer) -> bool:
        """Returns False if it was applied before. A withdrawal goes through the gateway that owns the account."""
        deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
        cause = ""
        silent: set[int] = set()  # the gateways that were asked, and gave no answer
        while time.monotonic() < deadline_s:
            refused = await self._try_transfer(transfer, silent)
            if refused is None or refused.code == "repeated":
                return refused is None
            if refused.code != "owned" and not silent.isdisjoint(self.ledger().sources):
                raise UnknownOutcomeError(f"{refused.reason}; but a silent gateway has an earlier try, so {UNKNOWN}")
            if refused.code != "owned":
                raise Refusal(refused.reason)
            cause = refused.reason
            await asyncio.sleep(OWNER_RETRY_S)
        raise UnknownOutcomeError(f"the account's gateway did not check the withdrawal in time ({cause}), so {UNKNOWN}")

    async def _try_transfer(self, transfer: changes.Transfer, silent: set[int]) -> changes.Refused | None:
        ledger = self.ledger()
        account = ledger.account(transfer.account)
        owner = ledger.sources.get(account.owner) if account is not None and transfer.amount < 0 else None
        if owner is None and transfer.amount < 0 and ledger.partitions > 1:
            # Only a gateway sees the whole balance. The one chosen takes the account for the withdrawal.
            gateways = [source for source in ledger.sources.values() if source.address]
            if not gateways:
                raise Refusal("with several partitions a withdrawal needs a running gateway")
            owner = secrets.choice(gateways)
        if owner is None or account is None:
            return next(iter(await self.submit([transfer])), None)
        return await self._withdraw_at(owner, account, transfer, silent)

    async def _withdraw_at(
        self, owner: Source, account: Account, transfer: changes.Transfer, silent: set[int]
    ) -> changes.Refused | None:
        if owner.address not in self._gateways:
            self._gateways[owner.address] = rpc.Client(self._role.home.secret, GATEWAY, owner.address)
        gateway = self._gateways[owner.address]
        call = asyncio.create_task(
            gateway.call("withdraw", ANSWER_TIMEOUT_S, transfer=transfer, name=account.spec.name)
        )
        try:
            # A gateway whose host is gone never answers. Once it cannot have the account, another may be asked.
            while not (await asyncio.wait([call], timeout=OWNER_WATCH_S))[0]:
                if owner.number not in self.ledger().sources or account.owner not in (0, owner.number):
                    raise rpc.UnreachableError(f"the gateway at {owner.address} is silent")
            if answer := call.result().blob:
                return _refusal_in(answer)
            return changes.Refused(f"the gateway at gateway.control {owner.address} does not have it", "owned")
        except rpc.UnreachableError as error:
            silent.add(owner.number)
            return changes.Refused(str(error), "owned")
        finally:
            call.cancel()

    def _send(self, encoded: list[bytes]) -> asyncio.Future[list[changes.Refused]]:
        for command in encoded:
            self._outbox.add(command)
        self._batches.append(_Batch(self._outbox.last_number, [], self._role.loop.create_future()))
        self._link.flush()
        self._wanted.set()
        return self._batches[-1].answered

    async def _stay_linked(self) -> None:
        while True:
            self._outbox = Outbox(names.new_source(secrets.randbelow))
            self._history.watched_source = self._outbox.source
            self._link = CommandLink(self._role.home, self._outbox, self._history.ledger.position)
            self._send([commands.change(changes.Joined("admin"))]).cancel()
            cause = await self._link.run()
            self._take_answers()
            self._joined.clear()
            for batch in self._batches:
                if not batch.answered.done():
                    batch.answered.set_exception(UnavailableError(f"the engine did not take the change: {cause}"))
            self._batches.clear()

    async def _collect_answers(self) -> None:
        while True:
            await self._wanted.wait()
            await asyncio.sleep(POLL_S)
            self._take_answers()
            if not self._batches:
                self._wanted.clear()

    def _take_answers(self) -> None:
        self._history.catch_up()
        for report in self._history.answers:
            number = reports.header_number(report, 0)
            if self._outbox.is_second_join(number):
                continue
            self._outbox.answered_number = number
            batch = self._batches[0]
            if refused := _refusal_in(report):
                batch.refusals.append(refused)
            elif self.listeners:
                self._announce(report)
            if number == batch.last_number and not self._batches.popleft().answered.done():
                batch.answered.set_result(batch.refusals)
            if number == 1:
                self._joined.set()
        self._history.answers.clear()

    def _announce(self, report: bytes) -> None:
        if reports.header_kind(report, 0) == kinds.CHANGED and not reports.header_legs(report, 0):
            change = change_in(report, 0)
            for listener in self.listeners:
                listener(change)


def _refusal_in(report: bytes) -> changes.Refused | None:
    # A refusal names no account, which spares decoding the answers to a bulk load.
    if reports.header_kind(report, 0) != kinds.CHANGED or reports.header_account(report, 0):
        return None
    change = change_in(report, 0)
    return change if isinstance(change, changes.Refused) else None

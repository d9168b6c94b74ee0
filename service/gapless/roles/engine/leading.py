"""An elected engine: keeps its lease, serves the standby, and hands over when asked."""

import asyncio
import contextlib
import time

from gapless.cluster.election import DeposedError, Election
from gapless.cluster.etcd import EtcdError
from gapless.cluster.link import MessageLink
from gapless.engine.replication import messages
from gapless.engine.replication.shipper import Shipper
from gapless.roles.engine.shell import Engine
from gapless.runtime.log import log
from gapless.runtime.role import RebuildError, Role

RENEWALS_PER_LEASE = 5
WATCH_S = 0.02
CATCH_UP_PATIENCE = 30  # times the standby's time-out, since a page or a checkpoint is slower than a batch
DRAIN_POLL_S = 0.001


class Leadership:
    def __init__(self, role: Role, election: Election, engine: Engine, shipper: Shipper) -> None:
        self.role = role
        self.election = election
        self.engine = engine
        self.settings = role.home.settings.cluster
        self.shipper = shipper
        self.recorded: str | None = None  # the standby that etcd names; None while that is in doubt
        self._link: MessageLink | None = None
        self._unanswered_watches = 0
        self._resigned = False

    async def open(self) -> None:
        role = self.role
        await role.listen(self.settings.listen, lambda: MessageLink(role.home.secret, self._on_message))
        role.spawn(self._until_deposed())
        role.every(WATCH_S, self._watch_standby)
        role.on_stop.push_async_callback(self._resign)

    async def _until_deposed(self) -> None:
        try:
            await asyncio.gather(self._keep_lease(), self._keep_custody())
        except DeposedError as error:
            raise RebuildError(f"deposed: {error}") from None

    async def _keep_lease(self) -> None:
        while not self._resigned:
            try:
                await self.election.renew()
            except EtcdError as error:
                log.error("cannot renew the lease", cause=str(error))
            await asyncio.sleep(self.settings.lease_s / RENEWALS_PER_LEASE)

    async def _keep_custody(self) -> None:
        shipper = self.shipper
        while not self._resigned:
            wanted = shipper.standby if shipper.is_in_sync() else ""
            if wanted != self.recorded:
                self.recorded = None
                try:
                    await self.election.record(wanted, shipper.released_position())
                    self.recorded = wanted
                    (log.info if wanted else log.warning)("standby in sync" if wanted else "no standby", standby=wanted)
                except EtcdError as error:
                    log.error("cannot record the standby", cause=str(error))
            if self.recorded is not None:
                shipper.on_recorded(self.recorded)
            await asyncio.sleep(WATCH_S)

    def _watch_standby(self) -> None:
        """Counts watches rather than seconds, so that a leader that was paused does not blame its standby."""
        if self._link is None:
            return
        self.shipper.pulse()
        self._unanswered_watches += 1
        patience_ms = self.settings.standby_timeout_ms * (1 if self.shipper.is_live else CATCH_UP_PATIENCE)
        if self._unanswered_watches * WATCH_S * 1000 > patience_ms:
            log.warning("standby too slow", standby=self.shipper.standby)
            self._link.transport.abort()

    def _on_message(self, link: MessageLink, message: messages.Message) -> None:
        try:
            if isinstance(message, messages.Stored) and link is self._link:
                self._unanswered_watches = 0
                self.shipper.on_stored(message)
            elif isinstance(message, messages.Follow):
                self._take_standby(link, message)
            elif isinstance(message, messages.HandOver):
                self.role.spawn(self._hand_over(link))
        except FileNotFoundError as error:
            log.warning("standby dropped", cause=f"{error.filename} was pruned while it was being copied")
            self.shipper.on_standby_lost()
            link.close("pruned")

    def _take_standby(self, link: MessageLink, follow: messages.Follow) -> None:
        if not self.shipper.on_follow(follow, link.tell):
            link.close("declined")
            return
        self._link = link
        self._unanswered_watches = 0
        link.closed.add_done_callback(self._on_standby_closed)

    def _on_standby_closed(self, _: object) -> None:
        self._link = None
        self.shipper.on_standby_lost()

    async def _hand_over(self, operator: MessageLink) -> None:
        if not self.recorded or self.recorded != self.shipper.standby:
            operator.tell(messages.Declined("no standby is in sync, so there is nobody to hand over to"))
            return
        await self._resign()
        operator.tell(messages.HandOver())
        raise RebuildError("handed over")

    async def _resign(self) -> None:
        """Also on a clean stop, so that the standby need not wait for the lease to run out."""
        if self._resigned:
            return
        self._resigned = True
        self.engine.stop_taking_commands()
        deadline_s = time.monotonic() + self.settings.standby_timeout_ms / 1000
        while self._link is not None and not self.shipper.is_drained() and time.monotonic() < deadline_s:
            await asyncio.sleep(DRAIN_POLL_S)
        await self.election.resign()
        if self._link is not None:
            with contextlib.suppress(RuntimeError):
                self._link.tell(messages.HandOver())

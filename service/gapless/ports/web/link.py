"""One web process's sessions. A session that has to wait keeps its own queue, so the link is always read."""

from collections.abc import Callable
from functools import partial
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, snapshot
from gapless.domain.ledger import Ledger
from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Port
from gapless.ports.web.replays import Replays
from gapless.ports.web.session import WebSession
from gapless.ports.web.user_stream import UserStream
from gapless.rpc import web_link
from gapless.rpc.web_link import Message

VENUE_CHANGES: Final = (
    changes.AssetSet,
    changes.InstrumentSet,
    changes.PhaseSet,
    changes.VenueSet,
    changes.DayStarted,
    changes.DayEnded,
)


@final
class WebLink(Port):
    """`send` takes a frame. `delay_ms` says by how much a sandbox delays the answers to an account."""

    def __init__(
        self, gateway: Gateway, replays: Replays, send: Callable[[bytes], None], delay_ms: Callable[[str], int]
    ) -> None:
        self.gateway = gateway
        self.partitions = list(gateway.partitions)
        self.replays = replays
        self.send = send
        self.delay_ms = delay_ms
        self.sessions: dict[int, list[WebSession]] = {}  # by id, then by partition
        self.of_accounts: dict[int, set[int]] = {}  # the ids of those that have opened
        self.busy: list[WebSession] = []
        self.out: list[Message] = [self._venues()]
        for partition in self.partitions:
            partition.ports.append(self)

    def receive(self, frame: bytes, now_ns: i64) -> None:
        """Flush it afterwards."""
        for partition in self.partitions:
            partition.now_ns = now_ns
        for message in web_link.decode_at_gateway(frame):
            sessions = self.sessions.get(message.session)
            if isinstance(message, web_link.Request):
                if sessions is None:
                    self.out.append(web_link.Failure(message.id, web_link.Cause.NOT_SENT))
                else:
                    sessions[message.partition].take(message)
            elif isinstance(message, web_link.Open):
                self._open(message)
            elif isinstance(message, web_link.Close):
                self.end(message.session, False, "closed")
            elif isinstance(message, web_link.SendVenues):
                self.out.append(self._venues())
            elif sessions is not None:
                for index, session in enumerate(sessions):
                    stream = UserStream(session.id, index, session.partition, self.out) if message.is_on else None
                    session.user_stream = stream

    def flush(self) -> None:
        if len(self.busy):
            busy, self.busy = self.busy, []
            for session in busy:
                session.is_busy = False
                if session.state == states.OPEN and session.advance():
                    session.note_busy()
                if session.user_stream is not None and session.user_stream.is_flooded():
                    self.end(session.id, False, "the account has more events than a user stream may carry")
        if len(self.out):
            frame = web_link.encode(self.out)
            self.out.clear()
            self.send(frame)

    def close(self) -> None:
        for session_id in list(self.sessions):
            self.end(session_id, False, "the link was lost")
        for partition in self.partitions:
            partition.ports = [port for port in partition.ports if port is not self]

    def on_change(self, ledger: Ledger, change: changes.Change) -> None:
        index = ledger.position().partition
        if isinstance(change, VENUE_CHANGES):
            self.out.append(web_link.VenueChanged(index, change))
        elif isinstance(change, (changes.KeySet, changes.AccountSet)) and index == 0:
            for session_id in self.of_accounts.get(change.account, set()):
                self.describe(session_id)
        elif isinstance(change, changes.Transfer):
            for session_id in self.of_accounts.get(change.account, set()):
                session = self.sessions[session_id][index]
                if session.user_stream is not None:
                    self.out.append(web_link.Deposited(session_id, ledger.time_ns, change.asset, change.amount))
                    session.user_stream.changed_assets.add(change.asset)
                    session.note_busy()
        elif isinstance(change, changes.ActionFinished):
            assets = {change.action.asset, change.action.cash_asset} - {0}
            for sessions in self.sessions.values():
                stream = sessions[index].user_stream
                if stream is not None:
                    stream.changed_assets |= assets
                    sessions[index].note_busy()

    def note_busy(self, session: WebSession) -> None:
        self.busy.append(session)

    def on_opened(self, session_id: int) -> None:
        sessions = self.sessions.get(session_id)
        if sessions is not None and all(session.state == states.OPEN for session in sessions):
            self.of_accounts.setdefault(sessions[0].account_number, set()).add(session_id)
            self.describe(session_id)

    def describe(self, session_id: int) -> None:
        session = self.sessions[session_id][0]
        key, account = session.firm_key or session.stream.key, session.attachment.account.spec
        assert key is not None
        self.out.append(web_link.Opened(session_id, key, account, self.delay_ms(account.name)))

    def open_sessions(self) -> list[WebSession]:
        """Those of the first partition."""
        return [self.sessions[session_id][0] for ids in self.of_accounts.values() for session_id in ids]

    def end(self, session_id: int, is_denied: bool, cause: str) -> None:
        sessions = self.sessions.pop(session_id, None)
        if sessions is None:
            return
        fellows = self.of_accounts.get(sessions[0].account_number, set())
        fellows.discard(session_id)
        if not fellows:
            self.of_accounts.pop(sessions[0].account_number, None)
        for session in sessions:
            session.give_up()
            # Later, since the lease may be going through its sessions now.
            session.partition.services.call_soon(partial(self.gateway.close, session))
        self.out.append(web_link.Ended(session_id, is_denied, cause))

    def _venues(self) -> Message:
        return web_link.Venues([snapshot.dump_venue(partition.ledger) for partition in self.partitions])

    def _open(self, opening: web_link.Open) -> None:
        sessions = [WebSession(self, opening, partition, self.replays, self.out) for partition in self.partitions]
        self.sessions[opening.session] = sessions
        for session in sessions:
            if opening.session in self.sessions:
                self.gateway.log_in(session.partition, session, "")

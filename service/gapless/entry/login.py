"""From a login request to an attached account: one snapshot, brought up to the gateway's own place in the stream.

| the snapshot's sequence S                 | what happens                                              |
|-------------------------------------------|-----------------------------------------------------------|
| is ours                                   | it is used as it is                                       |
| is older, and S + 1 is still buffered     | the update buffer is replayed onto it                     |
| is newer                                  | the login waits for the stream to reach S                 |
| is older than the update buffer           | the archiver sends the range; what comes meanwhile is kept |
"""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds, snapshot
from gapless.domain.account import Account
from gapless.domain.codecs import commands, reports
from gapless.domain.ledger import concerning, starts_day
from gapless.domain.states import Position
from gapless.entry import connection as states
from gapless.entry import flights
from gapless.entry.connection import Connection
from gapless.entry.sessions import Sessions
from gapless.runtime import histogram
from gapless_protocol import codes, mold, soup
from gapless_protocol.reorder import NEVER, Ring

LOAD_STEP_BYTES: Final = 131_072  # of a snapshot, before other clients get a turn


@final
class Logins:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.ledger = sessions.ledger
        self.port = sessions.port
        self.updates = Ring(sessions.settings.update_buffer)  # every report, whoever is logged in
        self.start_seq = self.ledger.seq
        self.ahead: list[tuple[Connection, Position]] = []
        self.wake_seq: i64 = NEVER  # the first at which one of `ahead` can go on
        self.resyncing: list[Connection] = []
        self.requests: i64 = 0
        self.replayed: i64 = 0
        self.resyncs: i64 = 0
        self.waits: i64 = 0
        self.snapshot_ages = histogram.sizes()

    def begin(self, connection: Connection, login: soup.Login) -> None:
        sessions = self.sessions
        sessions.anonymous.pop(connection, None)
        connection.state = states.ASKING
        connection.state_ns = sessions.now_ns
        connection.username = login.username
        connection.wanted_session = login.session
        connection.wanted_message = min(login.sequence, NEVER)
        outbox = sessions.flights.outbox
        if outbox.answered_number == 0 or outbox.in_flight() >= flights.MAX_BEFORE_LOGIN:
            sessions.refuse(connection, codes.SESSION_UNAVAILABLE, "the engine is not answering")
            return
        self.requests += 1
        self.port.ask_accounts(connection, login.username, login.password)

    def on_snapshot(self, connection: Connection, position: Position, state: bytes, at: i64) -> None:
        if connection.state != states.ASKING:
            return
        if at == 0:
            connection.account = Account(0)
        at = snapshot.load_account_part(self.ledger, connection.account, state, at, LOAD_STEP_BYTES)
        if at < len(state):
            self.port.load_later(connection, position, state, at)
            return
        connection.cursor_seq = position.seq
        self.snapshot_ages.observe(max(self.ledger.seq - connection.cursor_seq, 0))
        if connection.cursor_seq > self.ledger.seq:
            self.waits += 1
            connection.state = states.AHEAD
            self.ahead = [entry for entry in self.ahead if entry[0].state == states.AHEAD]
            self.ahead.append((connection, position))
            self.wake_seq = min(self.wake_seq, connection.cursor_seq)
        else:
            self._fast_forward(connection, position)

    def wake(self) -> None:
        waiting = self.ahead
        self.ahead = []
        self.wake_seq = NEVER
        for connection, position in waiting:
            if connection.state != states.AHEAD:
                continue
            if connection.cursor_seq <= self.ledger.seq:
                self._fast_forward(connection, position)
            else:
                self.ahead.append((connection, position))
                self.wake_seq = min(self.wake_seq, connection.cursor_seq)

    def keep_for_resyncs(self, data: bytes, at: i64) -> None:
        """With this a resync has a fixed end, however fast the market moves meanwhile."""
        for connection in self.resyncing:
            if connection.state == states.RESYNCING:
                connection.backlog.write(concerning(connection.account.number, data, at, mold.block_end(data, at)))

    def on_page(self, connection: Connection, blocks: bytes, through_seq: i64) -> None:
        self._apply_blocks(connection, blocks)
        connection.cursor_seq = through_seq
        if through_seq < connection.target_seq:
            self._fetch(connection)
            return
        self._apply_blocks(connection, connection.backlog.getvalue())
        connection.backlog.truncate(0)
        self._attach(connection)
        self.forget_finished()

    def forget_finished(self) -> None:
        self.resyncing = [connection for connection in self.resyncing if connection.state == states.RESYNCING]

    def _fast_forward(self, connection: Connection, position: Position) -> None:
        last_seq = self.ledger.seq
        if not self.ledger.includes(position):
            cause = "the account service's snapshot is not part of this exchange's history"
            self.sessions.refuse(connection, codes.SESSION_UNAVAILABLE, cause)
        elif connection.cursor_seq >= max(self.start_seq, last_seq - self.updates.size):
            self.replayed += last_seq - connection.cursor_seq
            for seq in range(connection.cursor_seq + 1, last_seq + 1):
                self._apply(connection, self.updates.chunk(seq), self.updates.offset(seq))
            self._attach(connection)
        else:
            self.resyncs += 1
            cause = f"the snapshot is {last_seq - connection.cursor_seq} reports old, and the update buffer lacks some"
            self.port.log("snapshot resync", connection, cause)
            connection.state = states.RESYNCING
            connection.target_seq = last_seq
            self.resyncing.append(connection)
            self._fetch(connection)

    def _fetch(self, connection: Connection) -> None:
        self.port.fetch_account_page(
            connection, connection.account.number, connection.cursor_seq, connection.target_seq
        )

    def _apply_blocks(self, connection: Connection, blocks: bytes) -> None:
        at: i64 = 0
        while at < len(blocks):
            self._apply(connection, blocks, at)
            at = mold.block_end(blocks, at)

    def _apply(self, connection: Connection, data: bytes, at: i64) -> None:
        if reports.header_account(data, at) == connection.account.number:
            self.ledger.apply_to_account(connection.account, data, at)
        elif starts_day(data, at):
            connection.account.start_day()

    def _attach(self, connection: Connection) -> None:
        sessions = self.sessions
        # Checked before the takeover, so that a login that must fail does not end a live connection.
        if connection.account.spec.suspended and not connection.if_unowned:
            sessions.refuse(connection, codes.NOT_AUTHORIZED, "the account is suspended")
        elif self.has_wanted_session(connection):
            connection.state = states.ATTACHING
            sessions.hold(connection)
            out = sessions.flights.begin(connection, kinds.ATTACH, commands.ATTACH_SIZE, flights.LOGIN)
            commands.write_attach(out, int(sessions.settings.start_of_day_event), int(connection.if_unowned))

    def confirm(self, connection: Connection) -> None:
        """Like an attach, but it takes nothing: its answer shows whether the account is still ours."""
        self.sessions.flights.begin(connection, kinds.MARK, commands.HEADER_SIZE, flights.LOGIN)

    def has_wanted_session(self, connection: Connection) -> bool:
        """Refuses the login if not."""
        if connection.wanted_session in ("", self.ledger.session):
            return True
        cause = f"the session is {self.ledger.session}, not {connection.wanted_session!r}"
        self.sessions.refuse(connection, codes.SESSION_UNAVAILABLE, cause)
        return False

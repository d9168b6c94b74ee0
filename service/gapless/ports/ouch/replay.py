"""Sends a client the messages that it missed, a page at a time and no faster than it reads."""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.entry import connection as states
from gapless.entry.connection import Connection
from gapless.entry.sessions import Sessions
from gapless.ports.ouch.replies import write_reply
from gapless_protocol import mold, soup

UNSENT_BYTES: Final = 65_536  # above this, the next page waits


@final
class Replays:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.ledger = sessions.ledger
        self.logins: i64 = 0
        self.messages: i64 = 0

    def welcome(self, connection: Connection) -> None:
        """Accepts the login. The ledger is at the account's attach."""
        self.logins += 1
        account = connection.account
        connection.heard_ns = self.sessions.now_ns
        connection.rate_credit_ns = connection.heard_ns - 1_000_000_000
        if account.number in self.sessions.rate_credits_ns:
            connection.rate_credit_ns = self.sessions.rate_credits_ns[account.number]
        if 0 < connection.wanted_message <= account.sent:
            connection.state = states.REPLAYING
            connection.target_seq = self.ledger.seq
            connection.fetching = True
            self.sessions.port.locate(connection, account.number, self.ledger.session, connection.wanted_message)
        else:
            connection.state = states.LIVE
            connection.wanted_message = account.sent + 1
        self.sessions.write(connection, soup.login_accepted(self.ledger.session, connection.wanted_message))

    def on_located(self, connection: Connection, after_seq: i64, sent: i64) -> None:
        connection.cursor_message = sent
        self.on_page(connection, b"", after_seq)

    def on_page(self, connection: Connection, blocks: bytes, through_seq: i64) -> None:
        out = BytesWriter()
        at: i64 = 0
        while at < len(blocks):
            if kinds.is_for_client(reports.header_kind(blocks, at)):
                connection.cursor_message += 1
                if connection.cursor_message >= connection.wanted_message:
                    write_reply(out, blocks, at)
                    self.messages += 1
            at = mold.block_end(blocks, at)
        if len(out):
            self.sessions.write(connection, out.getvalue())
        connection.cursor_seq = through_seq
        connection.fetching = False
        self.advance(connection)

    def advance(self, connection: Connection) -> None:
        if connection.state != states.REPLAYING or connection.fetching:
            return
        if connection.wire.get_write_buffer_size() > UNSENT_BYTES:
            return
        if connection.cursor_seq < connection.target_seq:
            connection.fetching = True
            self.sessions.port.fetch_account_page(
                connection, connection.account.number, connection.cursor_seq, connection.target_seq
            )
        else:
            connection.state = states.LIVE
            self.sessions.note_output(connection)

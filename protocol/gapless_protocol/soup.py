"""SoupBinTCP packets, for clients and servers alike."""

from typing import Final, NamedTuple

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless_protocol import codes
from gapless_protocol.codecs import soup

LENGTH_BYTES: Final = 2
TIMEOUT_FIELD_BYTES: Final = 5  # version 4.10 appends it to the login
USERNAME_BYTES: Final = 6
ACCOUNT_BYTES: Final = 64  # ours: a login may go on, after the timeout, with an account's whole name


class Login(NamedTuple):
    username: str
    password: str
    session: str
    sequence: int
    customer: str = ""  # the account for which a firm's key logs in


def packet_end(data: bytes, at: i64) -> i64:
    """Where the packet at `at` ends, or 0 if it has not arrived whole."""
    size: i64 = len(data)
    if at + LENGTH_BYTES > size:
        return 0
    end = at + LENGTH_BYTES + soup.header_length(data, at)
    return end if end <= size else i64(0)


def begin_packet(out: BytesWriter, packet_type: i64, payload_size: i64) -> None:
    soup.write_header(out, payload_size + 1, packet_type)


def packet(packet_type: i64, payload: bytes = b"") -> bytes:
    out = BytesWriter()
    begin_packet(out, packet_type, len(payload))
    out.write(payload)
    return out.getvalue()


def _text(field: bytes) -> str:
    # Clients disagree on which side the padding goes.
    return field.decode("latin-1").strip(" ")


def _number(field: bytes) -> int:
    digits = field.strip(b" ")
    if digits and not digits.isdigit():
        raise ValueError(f"the sequence number {digits!r} is not a number")
    return int(digits or b"0")


def login_request(username: str, password: str, session: str = "", sequence: int = 1, customer: str = "") -> bytes:
    """A user name that is too long for its field goes in the place of `customer`."""
    account = customer
    if len(username) > USERNAME_BYTES:
        username, account = "", username
    out = BytesWriter()
    soup.write_login(
        out,
        username.encode("ascii").ljust(USERNAME_BYTES),
        password.encode("ascii").ljust(10),
        session.encode("ascii").rjust(10),
        str(sequence).encode().rjust(20),
    )
    if account:
        out.write(b" " * TIMEOUT_FIELD_BYTES + account.encode("ascii").ljust(ACCOUNT_BYTES))
    return packet(codes.LOGIN_REQUEST, out.getvalue())


def parse_login_request(payload: bytes) -> Login:
    """Raises ValueError if it is malformed."""
    account_at = soup.LOGIN_SIZE + TIMEOUT_FIELD_BYTES
    if len(payload) not in (soup.LOGIN_SIZE, account_at, account_at + ACCOUNT_BYTES):
        raise ValueError(f"a login request has {soup.LOGIN_SIZE} bytes, not {len(payload)}")
    username, account = _text(soup.login_username(payload, 0)), _text(payload[account_at:])
    return Login(
        username or account,
        _text(soup.login_password(payload, 0)),
        _text(soup.login_session(payload, 0)),
        _number(soup.login_sequence(payload, 0)),
        account if username else "",
    )


def login_accepted(session: str, sequence: int) -> bytes:
    out = BytesWriter()
    soup.write_welcome(out, session.encode("ascii").rjust(10), str(sequence).encode().rjust(20))
    return packet(codes.LOGIN_ACCEPTED, out.getvalue())


def parse_login_accepted(payload: bytes) -> tuple[str, int]:
    """Returns the session and the number of the next sequenced packet."""
    if len(payload) != soup.WELCOME_SIZE:
        raise ValueError(f"a login acceptance has {soup.WELCOME_SIZE} bytes, not {len(payload)}")
    return _text(soup.welcome_session(payload, 0)), _number(soup.welcome_sequence(payload, 0))


def login_rejected(reason: i64, explanation: str) -> bytes:
    # The Debug packet comes last, because some clients fail on any packet before the Login Rejected.
    return packet(codes.LOGIN_REJECTED, bytes([reason])) + debug(explanation)


def debug(text: str) -> bytes:
    return packet(codes.DEBUG, text.encode("ascii", "replace"))

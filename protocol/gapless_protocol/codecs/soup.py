"""Generated from gapless_protocol.layouts.soup by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_u16_be,
    write_u16_be,
)
from mypy_extensions import i64, u8, u16

HEADER_SIZE: Final = 3


def header_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def header_type(data: bytes, at: i64) -> i64:
    return i64(data[at + 2])


def write_header(out: BytesWriter, length: i64, type: i64) -> None:
    write_u16_be(out, u16(length & 0xFFFF))
    out.append(u8(type & 0xFF))


LOGIN_SIZE: Final = 46


def login_username(data: bytes, at: i64) -> bytes:
    return data[at : at + 6]


def login_password(data: bytes, at: i64) -> bytes:
    return data[at + 6 : at + 6 + 10]


def login_session(data: bytes, at: i64) -> bytes:
    return data[at + 16 : at + 16 + 10]


def login_sequence(data: bytes, at: i64) -> bytes:
    return data[at + 26 : at + 26 + 20]


def write_login(out: BytesWriter, username: bytes, password: bytes, session: bytes, sequence: bytes) -> None:
    if len(username) != 6:
        raise ValueError("username takes 6 bytes")
    out.write(username)
    if len(password) != 10:
        raise ValueError("password takes 10 bytes")
    out.write(password)
    if len(session) != 10:
        raise ValueError("session takes 10 bytes")
    out.write(session)
    if len(sequence) != 20:
        raise ValueError("sequence takes 20 bytes")
    out.write(sequence)


WELCOME_SIZE: Final = 30


def welcome_session(data: bytes, at: i64) -> bytes:
    return data[at : at + 10]


def welcome_sequence(data: bytes, at: i64) -> bytes:
    return data[at + 10 : at + 10 + 20]


def write_welcome(out: BytesWriter, session: bytes, sequence: bytes) -> None:
    if len(session) != 10:
        raise ValueError("session takes 10 bytes")
    out.write(session)
    if len(sequence) != 20:
        raise ValueError("sequence takes 20 bytes")
    out.write(sequence)

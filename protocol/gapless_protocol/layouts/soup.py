"""SoupBinTCP 3.0. The login layouts describe the payload, which follows the header."""

from construct import Bytes, Int16ub, Struct

from gapless_protocol.layouts.fields import Char, Session

HEADER = Struct("length" / Int16ub, "type" / Char)
LOGIN = Struct("username" / Bytes(6), "password" / Bytes(10), "session" / Session, "sequence" / Bytes(20))
WELCOME = Struct("session" / Session, "sequence" / Bytes(20))

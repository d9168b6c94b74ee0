"""MoldUDP64. A re-request is a header alone."""

from construct import Int16ub, Int64sb, Struct

from gapless_protocol.layouts.fields import Session

HEADER = Struct("session" / Session, "sequence" / Int64sb, "count" / Int16ub)
BLOCK = Struct("length" / Int16ub)

"""The journal's files."""

from construct import Bytes, Int8sl, Int32ul, Int64sl, Struct

from gapless_protocol.layouts.fields import Bits

SEGMENT = Struct("magic" / Bytes(8), "version" / Int32ul, "first_seq" / Int64sl)
# The commands follow, then the reports, then a checksum of all three. See gapless.journal.packing.
RECORD = Struct(
    "first_seq" / Int64sl,
    "count" / Int32ul,
    "time" / Int64sl,
    "zone" / Int8sl,
    "commands" / Bits(commands_size=(0, 31), is_packed=(31, 1)),
    "reports_size" / Int32ul,
)
# The ledger's snapshot follows, then the account index, then a checksum of all three.
CHECKPOINT = Struct("magic" / Bytes(8), "version" / Int32ul, "ledger_size" / Int64sl)
# The account index is a run of these.
SPAN = Struct("account" / Int32ul, "first_seq" / Int64sl, "last_seq" / Int64sl, "sent_before" / Int64sl)

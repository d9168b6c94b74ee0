"""What follows the body of a command or a report whose header has `has_details` set."""

from construct import Int8ul, Int16ul, Int32ul, Int64sl, Struct

from gapless_protocol.layouts.fields import Char, Tail, Words

# Of an order, in a report about it and in a snapshot. Its value is the sum of price times lots over its fills.
PROGRESS = Struct("first_id" / Int64sl, "filled" / Int32ul, "value" / Int64sl, "has_terms" / Int8ul)
# The three texts follow. The other id is a cancel's own client id, or the one that the order had before a replace.
TERMS = Struct(
    "client_id" / Words(),
    "entered" / Int64sl,
    "price" / Int32ul,
    "pricing" / Int8ul,
    "time_in_force" / Char,
    "cancel_ref" / Int32ul,
    "long_id_length" / Int8ul,
    "other_id_length" / Int8ul,
    "appendage_length" / Int8ul,
)

# Of a request: its own number, and the order that it is about. The two texts follow.
NAMES = Struct(
    "ref" / Int32ul,
    "order_id" / Int64sl,
    "owner" / Int16ul,  # the key among whose UserRefNums the command names that order
    "client_id_length" / Int8ul,
    "old_client_id_length" / Int8ul,
)
# After the names of a request that failed. The symbol is empty unless it is no instrument's.
ASKED = Struct(
    "command" / Int8ul,
    "instrument" / Int16ul,
    "side" / Char,
    "quantity" / Int64sl,
    "price" / Int64sl,
    "pricing" / Int8ul,
    "symbol" / Tail,
)

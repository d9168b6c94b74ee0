"""The fields of an order. They follow the fixed part of each command and report that carries one."""

from construct import Int8ul, Int16ul, Int32sl, Int32ul, Struct

from gapless_protocol.layouts.fields import Amount, Char, Tail, Words

ORDER = Struct(
    "ref" / Int32ul,
    "instrument" / Int16ul,
    "side" / Char,
    "quantity" / Int32ul,  # in a command as asked; in a report as open
    "price" / Int32ul,  # the worst price, for a market order too
    "pricing" / Int8ul,
    "time_in_force" / Char,
    "display" / Char,
    "capacity" / Char,
    "sweep" / Char,
    "cross" / Char,
    "client_id" / Words(),
    "lot_hold" / Amount(),  # its slot, if it needs one, follows the appendage
    "maker_rate" / Int32sl,
    "taker_rate" / Int32sl,
    "appendage" / Tail,
)

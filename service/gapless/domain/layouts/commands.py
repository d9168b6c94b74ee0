"""Commands: a header, then the body that its kind calls for (see gapless.domain.kinds)."""

from typing import Any

from construct import Int8ul, Int16ub, Int16ul, Int32sl, Int32ul, Int64sl, Struct

from gapless_protocol.layouts.fields import Bits, Char, Framing, Symbol, Tail, Words

# A source numbers its commands from 1 and sends them in batches.
BATCH = Struct("source" / Int32ul, "first_number" / Int64sl)
# An account, one of its keys, and whether details follow the body. Version 1 of the journal had the account alone.
ROUTE = Bits(account=(0, 20), key=(20, 11), stream=(0, 31), has_details=(31, 1))
HEADER = Struct("length" / Int16ub, "kind" / Int8ul, "route" / ROUTE)


def _command(*fields: Any) -> Any:
    return Struct(Framing(HEADER.sizeof()), *fields)


_REF = "ref" / Int32ul

# The details of a Reject are its names and what it asked for. Those of the others are their names.
REPLACE = _command("old_ref" / Int32ul)  # the order's fields follow; in an Enter they follow the header
RESIZE = _command(_REF, "quantity" / Int32ul, "side" / Char)  # Cancel and Modify
REJECT = _command(_REF, "old_ref" / Int32ul, "reason" / Int16ul, "client_id" / Words())
CONTROL = _command(_REF, "firm" / Int32sl, "symbol" / Symbol, "appendage" / Tail)  # mass cancel, disable, enable
ATTACH = _command("greet" / Int8ul, "if_unowned" / Int8ul)  # and Open session
NUMBER = _command("count" / Int32ul, "resets" / Int8ul, "mark" / Tail)
CHANGE = _command("funds_checked" / Int8ul, "json" / Tail)

"""Commands: a header, then the body that its kind calls for (see gapless.domain.kinds)."""

from typing import Any

from construct import Int8ul, Int16ub, Int16ul, Int32sl, Int32ul, Int64sl, Struct

from gapless_protocol.layouts.fields import Char, Framing, Symbol, Tail, Words

# A source numbers its commands from 1 and sends them in batches.
BATCH = Struct("source" / Int32ul, "first_number" / Int64sl)
HEADER = Struct("length" / Int16ub, "kind" / Int8ul, "account" / Int32ul)


def _command(*fields: Any) -> Any:
    return Struct(Framing(HEADER.sizeof()), *fields)


_REF = "ref" / Int32ul

REPLACE = _command("old_ref" / Int32ul)  # the order's fields follow; in an Enter they follow the header
RESIZE = _command(_REF, "quantity" / Int32ul, "side" / Char)  # Cancel and Modify
REJECT = _command(_REF, "old_ref" / Int32ul, "reason" / Int16ul, "client_id" / Words())
CONTROL = _command(_REF, "firm" / Int32sl, "symbol" / Symbol, "appendage" / Tail)  # mass cancel, disable, enable
ATTACH = _command("greet" / Int8ul, "if_unowned" / Int8ul)
CHANGE = _command("funds_checked" / Int8ul, "json" / Tail)

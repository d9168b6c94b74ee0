"""Compiles the cores with mypyc."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

from mypyc.build import include_dir, mypycify
from setuptools import Extension, setup

# For each folder, the modules to compile. A star is every module of the folder itself, and not of those inside it.
COMPILED = {
    "protocol/gapless_protocol": "appendage intmap mold reorder soup soup_client soup_server text ticks",
    "protocol/gapless_protocol/client": "clock orders requests session tracker",
    "protocol/gapless_protocol/codecs": "*",
    "protocol/gapless_protocol/fix": "framing message times writer",
    "protocol/gapless_protocol/marketdata": "book books framing",
    "protocol/gapless_protocol/shm": "rings transport",
    "protocol/gapless_protocol/view": "ladders recorder",
    "service/gapless/domain": "*",
    "service/gapless/domain/codecs": "*",
    "service/gapless/engine": "*",
    "service/gapless/entry": "*",
    "service/gapless/history": "filters keys runs",
    "service/gapless/history/trades": "collector packing",
    "service/gapless/journal": "account_index history packing reader scan trades writer",
    "service/gapless/local": "depth engine link playback player recent venue",
    "service/gapless/ports/*": "*",
    "service/gapless/recordings": "itch lobster_rows replay steps",
    "service/gapless/roles/feed": "itch_writer providers translator",
    "service/gapless/roles/gateway": "clients colocation",
    "service/gapless/roles/view": "heard_trades",
    "service/gapless/runtime": "histogram",
    "service/gapless/stream": "cipher outbox publisher seals subscriber",
    "service/gapless/tools/audit": "checks",
    "service/gapless/tools/export": "cells formats order_log period tables trace words",
    "service/gapless/tools/loadgen": "bare_book fix_wire flows latencies link records sender session",
}
# The exceptions to a star. A module that declares msgspec structs must be here: mypyc drops their annotations.
INTERPRETED = {
    "service/gapless/domain": "changes limits states",
    "service/gapless/engine": "adjustment_rules calendar edits scheduler startup timetable validation",
    "service/gapless/entry": "bust_check gateway lease services",
    "service/gapless/ports/fix": "marks",
}
# Every error path of mypyc's code calls one of these. Told that they are rare, the compiler moves those paths aside.
RARE_CALLS = (
    "void CPy_AddTraceback(const char *, const char *, int, struct _object *)",
    "void CPy_TypeErrorTraceback(const char *, const char *, int, struct _object *, const char *, struct _object *)",
    "void CPy_AttributeError(const char *, const char *, const char *, const char *, int, struct _object *)",
    "__attribute__((noinline)) void CPyBytes_ReadError(__INT64_TYPE__, __PTRDIFF_TYPE__)",
    "void _Py_Dealloc(struct _object *)",
)
# Each read of a field may ask this. Told that it changes nothing, the compiler keeps what it has in registers.
PURE_CALLS = ("struct _object *PyErr_Occurred(void)",)
# The error paths make these steps of each order look too large to inline, and a call costs as much as many of them.
INLINED = {
    "account": "Account.add_order Account.balance Account.move Account.order Account.remove_order Balance.covers",
    "books": "Books._add Books._change Books._reduce Books._touch Books._trade Books.book "
    "Orders.add Orders.reduce _key_of_add _stays",
    "book": "Book.add Book.opposite Book.remove RecentTrades._at RecentTrades.add Trading.record Side.add Side.reaches",
    "executor": "Executor._run",
    "flows": "Synthetic._below Synthetic._cancel",
    "framing": "has_right_size",
    "in_flight": "InFlight._begin InFlight.on_answer InFlight.reserve",
    "id_flags": "IdFlags.has IdFlags.set",
    "intmap": "IntMap._key IntMap.find IntMap.get IntMap.value",
    "ledger": "Ledger._advance Ledger._leave Ledger.apply_to_account Ledger.close_order Ledger.new_order Ledger.place "
    "Ledger.account Ledger.instrument Ledger.recycle "
    "_book_legs _open_order",
    "lookahead": "_account _note",
    "lookups": "Lookups.add",
    "market": "Market._add Market.book Market._own_cancel_reason Market._close Market.accept _shrink",
    "matching": "_first_place place",
    "message": "Message._read_value _decimal_end _field_end _read_tag",
    "writer": "_write_small write_tag",
    "itch": "header_locate header_type write_add write_header",
    "mold": "block_end block_length",
    "keys": "Stream.count",
    "order": "Level.append Level.remove Order.fields_size Order.read_fields Order.release "
    "Order.set_size Order.touch Order.touch_queue Order.write_fields",
    "order_entry": "OrderEntry._enter OrderEntry._read_order OrderEntry._resize OrderEntry.execute",
    "order_fields": "order_client_id order_lot_hold write_order",
    "ouch": "write_enter write_order",
    "partition": "Partition._tell",
    "pretrade": "PreTrade._bind PreTrade._check",
    "records": "Orders._state Listings.price Listings.symbol Listings.touch "
    "Orders._slot_of Orders.add Orders.filled Orders.find Orders.has Orders.listing Orders.mark Orders.open "
    "Orders.price Orders.reduce Orders.ref Orders.remove Orders.side Orders.size Orders.time_in_force Orders.touch "
    "Orders.unmark Refs.add Refs.peek Refs.take Requests._at Requests.pop Requests.push Requests.ref Requests.size",
    "reporter": "Reporter._begin Reporter._begin_order Reporter._header Reporter._hold Reporter._leg",
    "reports": "leg_held leg_total write_executed write_header write_leg write_placed write_reduced",
    "loadgen.session": "Session._answer Session._drop_late_cancels Session._on_accepted Session._on_canceled "
    "Session._release Session._request Session._stop_resting Session._write_cancel Session._write_enter "
    "Session.cancel Session.enter Session.slot",
    "slots": "read_amount",
    "table": "Pool.put Pool.take Table._link Table._slot Table.add Table.bucket_of Table.get Table.remove",
    "translator": "Translator._order Translator._reduced Translator._shown",
    "young_orders": "YoungOrders._keep YoungOrders.has",
}
WRITER_HEADER = Path(include_dir(), "strings", "librt_strings_common.h")
FIELD_TYPES = {"2": "short", "4": "int", "8": "long long"}  # by size; none is the type of a writer's own length
BUILD = Path("build")
OPT_LEVEL = os.environ.get("MYPYC_OPT_LEVEL", "2")
# The two passes of tools/install_trained.sh. Code that the training never runs is still compiled for speed.
PROFILE_FLAGS = {
    "": [],
    "generate": ["-fprofile-generate"],
    "use": ["-fprofile-use", "-fprofile-partial-training", "-fprofile-correction"],
}[os.environ.get("MYPYC_PROFILE", "")]


def patterns(table: dict[str, str]) -> list[str]:
    return [f"{folder}/{name}.py" for folder, names in table.items() for name in names.split()]


def compiled_modules(root: Path) -> set[Path]:
    chosen, excepted = (
        {path for pattern in patterns(table) for path in root.glob(pattern)} for table in (COMPILED, INTERPRETED)
    )
    return {path for path in chosen - excepted if path.name != "__init__.py"}


def remove_staged_packages(build: Path) -> None:
    """setuptools packs whatever an earlier build left there, also a module that has moved or is compiled no more."""
    for staged in [*build.glob("lib*/*"), *build.glob("bdist*")]:
        if staged.is_dir():
            shutil.rmtree(staged)


def mark_functions(declarations: Path) -> None:
    names = [f"{module}.{name}".replace(".", "___") for module, names in INLINED.items() for name in names.split()]
    declared = rf"^extern (?=.*CPyDef_(\w+___)?({'|'.join(names)})\()"
    marked = re.sub(declared, "extern inline __attribute__((always_inline)) ", declarations.read_text(), flags=re.M)
    # What imports a module runs once, and is a quarter of the code.
    once = r"^extern (?=.*(__top_level__|CPyExec_\w+|CPyInit\w+)\()"
    marked = re.sub(once, 'extern __attribute__((optimize("O0"))) ', marked, flags=re.M)
    # Otherwise each function is compiled a second time, inside the wrapper that interpreted code calls.
    marked = re.sub(r"^extern (?=.*CPyPy_)", "extern __attribute__((cold)) ", marked, flags=re.M)
    declarations.write_text(marked)


def with_typed_stores(header: str) -> str:
    """To the compiler, a memcpy into a BytesWriter may change its length. So each field would wait for the last."""

    def store(copy: re.Match[str]) -> str:
        field = f"struct __attribute__((packed)) {{ {FIELD_TYPES[copy[2]]} value; }}"
        return f"(({field} *)(self->buf + self->len))->value = {copy[1]};"

    # A float's bits are left to memcpy, since an assignment would convert it.
    integers, mark, floats = header.partition("BytesWriter_WriteF")
    return re.sub(r"memcpy\(self->buf \+ self->len, &(\w+), (\d)\);", store, integers) + mark + floats


def extensions() -> list[Extension]:
    # One group is one C file, so that the C compiler can inline the codecs into their callers.
    made = mypycify(
        # The build environment lacks the libraries that only the shells import.
        ["--follow-imports=silent", "--ignore-missing-imports", *sorted(map(str, compiled_modules(Path())))],
        group_name="gapless_cores",
        opt_level=OPT_LEVEL,
        debug_level="0",
    )
    hints = BUILD / "rare_calls.h"
    calls = [f"((cold)) {call}" for call in RARE_CALLS] + [f"((pure)) {call}" for call in PURE_CALLS]
    hints.write_text("struct _object;\n" + "".join(f"__attribute__{call};\n" for call in calls))
    # Those paths also make even a one-line function look too large to inline. Clang ignores these.
    flags = ["--param=max-inline-insns-auto=60", "--param=inline-unit-growth=60", "--param=large-function-growth=400"]
    # Nobody can act on a warning about generated code. In so long a file, this check takes longer than all the rest.
    flags += ["-w", "-Wno-misleading-indentation"]
    if os.environ.get("CC", platform.python_compiler()).lower().startswith("gcc"):
        flags.append("-flto=auto")  # the one large file is then compiled on every core
        flags += PROFILE_FLAGS
        if OPT_LEVEL != "0":
            mark_functions(BUILD / "__native_internal_gapless_cores.h")
            typed_stores = BUILD / "typed_stores.h"  # its include guard keeps the original out
            typed_stores.write_text(with_typed_stores(WRITER_HEADER.read_text()))
            flags += ["-include", str(typed_stores)]
    cores = made[0]  # the others are stubs that import it, and share its lists of arguments
    cores.extra_compile_args = [*cores.extra_compile_args, "-include", str(hints), *flags]
    cores.extra_link_args = [*cores.extra_link_args, *flags]
    return made


if __name__ == "__main__":
    remove_staged_packages(BUILD)
    setup(
        package_dir={"gapless_protocol": "protocol/gapless_protocol", "gapless": "service/gapless"},
        ext_modules=[] if {"egg_info", "dist_info"} & set(sys.argv) else extensions(),  # pip asks for those first
        options={"build_ext": {"parallel": os.cpu_count()}},
    )

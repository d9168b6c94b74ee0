import re
from pathlib import Path

import pytest

from gapless.domain import changes, commands, kinds
from gapless_protocol import codes
from gapless_protocol import rejections as r
from gapless_protocol.layouts import ouch
from gapless_protocol.text import BLANK_FIRM
from tests.engine.venue import (
    AAPL,
    IOC,
    POST_ONLY,
    UNTIL_CANCELED,
    USD,
    at_least,
    for_amount,
    iceberg,
    lifetime,
    self_trade,
    stop,
)
from tests.wire import MARKET, enter, packet, tag, units

MANUAL = (Path(__file__).parents[2] / "docs/order-entry.md").read_text
ORDER = {"ref": 9, "side": "B", "quantity": 10, "price": "10"}
BAD_ORDERS = [
    (r.INVALID_DISPLAY, {"display": "A"}),
    (r.INVALID_MAX_FLOOR, {"quantity": 1_001, "appendage": iceberg(1)}),
    (r.INVALID_SWEEP, {"sweep": "?"}),
    (r.INVALID_SIDE, {"side": "b"}),
    (r.INVALID_SIDE, {"appendage": tag(codes.TAG_SIDE, "S")}),
    (r.INVALID_MIN_QUANTITY, {"appendage": at_least(11), **IOC}),
    (r.PEGGING, {"appendage": tag(6, "M")}),
    (r.INVALID_QUANTITY, {"quantity": 0}),
    (r.INVALID_QUANTITY, {"quantity": 1_000_000}),
    (r.INVALID_CROSS, {"cross": "R"}),
    (r.INVALID_CROSS, {"cross": "C"}),
    (r.ROUTING, {"appendage": tag(14, "SCAN")}),
    (r.INVALID_SYMBOL, {"symbol": "aapl"}),
    *((r.INVALID_PRICE, {"price": price}) for price in (0, -2, -(2**63), codes.MAX_PRICE + 1, 2**32 + 100)),
    (r.INVALID_PRICE, {"symbol": "MSFT", "price": "10.001"}),
    (r.INSUFFICIENT_FUNDS, {"quantity": 100_001}),
    (r.INSUFFICIENT_FUNDS, {"side": "T", "quantity": 10_001}),
    (r.INVALID_SELF_TRADE, {"appendage": self_trade("R")}),
    (r.INVALID_TIME_IN_FORCE, {"time_in_force": "E"}),
    (r.INVALID_CAPACITY, {"capacity": " "}),
    *((r.INVALID_APPENDAGE, {"appendage": bad}) for bad in (b"\x00", b"\x05\x03\x00", POST_ONLY * 2, tag(3, 1))),
    (r.UNSUPPORTED_OPTION, {"appendage": tag(99, 1)}),
    (r.UNSUPPORTED_OPTION, {"appendage": tag(28, 1)}),
    (r.INVALID_EXPIRE_TIME, {"time_in_force": "6"}),
    (r.INVALID_EXPIRE_TIME, {"appendage": lifetime(5)}),
    (r.INVALID_EXPIRE_TIME, {"time_in_force": "6", "appendage": lifetime(86_400)}),
    (r.INVALID_STOP_PRICE, {"appendage": stop(2**64 - 1)}),
    (r.INVALID_STOP_PRICE, {"symbol": "MSFT", "appendage": stop("10.001")}),
    (r.POST_ONLY_CONFLICT, {"appendage": POST_ONLY, **IOC}),
    (r.MIN_QUANTITY_RESTS, {"appendage": at_least(5)}),
    (r.ICEBERG_CONFLICT, {"display": "N", "appendage": iceberg(5)}),
    (r.UNTIL_CANCELED_CONFLICT, {"appendage": UNTIL_CANCELED, **IOC}),
    (r.RESERVED_REF, {"ref": codes.FIRST_CARRIED_REF}),
    (r.CROSS_CONFLICT, {"cross": "O", "appendage": stop("10")}),
    (r.INVALID_AMOUNT, {"price": MARKET, "appendage": for_amount(0)}),
    (r.AMOUNT_CONFLICT, {"appendage": for_amount(5)}),
]
RESTING = enter(1, "B", 1, "1")
BAD_STATES = [
    (r.CLOSED, lambda venue, a: venue.phase("closed"), {}),
    (r.HALTED, lambda venue, a: venue.phase("halted"), {}),
    (r.HALTED, lambda venue, a: venue.change(changes.VenueSet("halted")), {}),
    (r.VALUE_TOO_SMALL, lambda venue, a: venue.configure(min_value=units("100") + 1), {}),
    (r.CANCEL_ONLY, lambda venue, a: venue.change(changes.VenueSet("cancel-only")), {}),
    (r.PRICE_BAND, lambda venue, a: (venue.configure(band=100_000), venue.reference("9.09")), {}),
    (r.IMMEDIATE_IN_AUCTION, lambda venue, a: venue.phase("opening"), IOC),
    (r.NO_REFERENCE_PRICE, lambda venue, a: venue.phase("opening"), {"price": MARKET}),
    (r.INVALID_SYMBOL, lambda venue, a: venue.configure(listed=False), {}),
    (r.MESSAGE_RATE, lambda venue, a: (a.configure(max_rate=1), a.send(RESTING)), {}),
    (r.TOO_MANY_OPEN_ORDERS, lambda venue, a: (a.configure(max_open_orders=1), a.send(RESTING)), {}),
    (r.ACCOUNT_VALUE_LIMIT, lambda venue, a: a.configure(max_value=units("100") - 1), {}),
    (r.ACCOUNT_QUANTITY_LIMIT, lambda venue, a: a.configure(max_quantity=9), {}),
    (r.ACCOUNT_BLOCKED, lambda venue, a: a.configure(blocked=True), {}),
    (r.ENTRY_DISABLED, lambda venue, a: a.send(packet(ouch.DISABLE, ref=1, firm=BLANK_FIRM, appendage=b"")), {}),
    (
        r.VALUE_TOO_LARGE,
        lambda venue, a: venue.change(changes.InstrumentSet(3, "HUGE", AAPL, USD, 1, 10**26)),
        {"symbol": "HUGE", "quantity": 100_001},
    ),
]
CASES = [(reason, lambda venue, a: None, fields) for reason, fields in BAD_ORDERS] + BAD_STATES


@pytest.mark.parametrize(("reason", "prepare", "fields"), CASES, ids=[r.NAMES[case[0]] for case in CASES])
def test_a_rejection_names_its_reason_and_holds_nothing(venue, a, reason, prepare, fields):
    prepare(venue, a)
    before = a.funds(), a.funds(AAPL), a.orders()
    assert a.send(enter(**ORDER | fields)) == [("J", (ORDER | fields)["ref"], reason)]
    assert (a.funds(), a.funds(AAPL), a.orders()) == before


def test_an_order_that_crashed_the_engine_is_rejected(venue, a):
    venue.paused = True
    a.send(enter(**ORDER))
    batch, at = venue.batches[0], len(commands.batch(0, 0, b""))
    venue.batches[0] = batch[:at] + commands.poisoned_header(batch, at) + batch[at + len(commands.bare(kinds.ENTER)) :]
    venue.resume()
    assert a.events() == [("J", 9, r.PROCESSING_ERROR)]


def test_every_reason_has_a_test():
    elsewhere = {r.PROCESSING_ERROR, r.DISK_FULL, r.STALE, r.CORPORATE_ACTION}
    elsewhere |= {r.INVALID_CLIENT_ID, r.REPEATED_CLIENT_ID, r.READ_ONLY_KEY, r.UNKNOWN_ORDER, r.NO_CHANGE}
    assert {case[0] for case in CASES} | elsewhere == set(r.NAMES)


def test_the_manual_lists_every_rejection():
    rows = re.findall(r"^\| (0x[0-9A-F]+) \| `(\w+)` \|", MANUAL(), re.MULTILINE)
    assert [(int(code, 16), name) for code, name in rows] == sorted(r.NAMES.items())


def test_the_manual_lists_every_cancel_reason():
    table = MANUAL().split("## Cancel reasons")[1].split("\n## ")[0]
    reasons = [chr(code) for name, code in vars(codes).items() if name.startswith("CANCELED_")]
    assert sorted(re.findall(r"^\| `(\w)` \|", table, re.MULTILINE)) == sorted(reasons)

"""Random OUCH messages of every kind, in a market so narrow that most orders meet."""

from librt.strings import BytesWriter

from gapless_protocol import codes, soup
from gapless_protocol.appendage import amount_element
from gapless_protocol.codecs import ouch
from gapless_protocol.text import BLANK_FIRM, BLANK_SYMBOL, pack_client_id, pack_symbol
from tests.wire import tag

SYMBOLS = ("AAPL", "BTC-USD")
PACKED_SYMBOLS = tuple(map(pack_symbol, SYMBOLS))
TICK = 100
MIDDLE = 100 * TICK
CLIENT_ID = pack_client_id("simulated")
STYLES = ("plain",) * 8 + (
    "immediate",
    "fill or kill",
    "minimum",
    "market",
    "for an amount",
    "hidden",
    "iceberg",
    "post only",
    "until canceled",
    "until canceled",
    "until time",
    "stop",
    "stop limit",
    "cross",
    "self trade",
    "off tick",
    "far away",
)


def message(write, *fields):
    out = BytesWriter()
    write(out, *fields)
    return soup.packet(codes.UNSEQUENCED, out.getvalue())


def _terms(random, style, side):
    """Quantity, price, time in force, display and appendage."""
    quantity = random.randint(1, 40)
    price = MIDDLE + random.randint(-3, 5) * (-TICK if side == codes.BUY else TICK)
    stop = tag(codes.TAG_STOP_PRICE, MIDDLE + random.randint(-3, 3) * TICK, 8)
    appendage = {
        "fill or kill": tag(codes.TAG_MIN_QUANTITY, quantity, 4),
        "minimum": tag(codes.TAG_MIN_QUANTITY, (quantity + 1) // 2, 4),
        "iceberg": tag(codes.TAG_MAX_FLOOR, 1 + quantity // 4, 4),
        "post only": tag(codes.TAG_POST_ONLY, "P"),
        "until canceled": tag(codes.TAG_UNTIL_CANCELED, "Y"),
        "until time": tag(codes.TAG_EXPIRE_TIME, 1, 4),
        "stop": stop,
        "stop limit": stop,
        "self trade": tag(codes.TAG_SELF_TRADE, random.choice("NDOWB")),
        "for an amount": amount_element(codes.TAG_AMOUNT, quantity * MIDDLE * 10 ** random.choice((12, 14))),
    }.get(style, b"")
    if style == "for an amount":
        quantity, price = 999_999, codes.MARKET_PRICE
    price = {"market": codes.MARKET_PRICE, "stop": codes.MARKET_PRICE, "off tick": price + 1}.get(style, price)
    if style == "far away":  # more lots for the same money, which is what makes a replace race with fills
        quantity, price = 3 * quantity, MIDDLE // 4 if side == codes.BUY else 2 * MIDDLE
    time_in_force = codes.UNTIL_TIME if style == "until time" else codes.DAY
    if style in ("immediate", "fill or kill", "minimum"):
        time_in_force = codes.IMMEDIATE
    return quantity, price, time_in_force, codes.HIDDEN if style == "hidden" else codes.VISIBLE, appendage


def enter(random, ref, side, style):
    quantity, *terms, appendage = _terms(random, style, side)
    cross = random.choice(b"OCH") if style == "cross" else codes.CONTINUOUS
    order = ref, side, quantity, random.choice(PACKED_SYMBOLS), *terms
    return message(ouch.write_enter, *order, codes.AGENCY, codes.NO, cross, CLIENT_ID, appendage)


def replace(random, old_ref, ref, side):
    *terms, appendage = _terms(random, random.choice((random.choice(STYLES), "plain", "far away")), side)
    return message(ouch.write_replace, old_ref, ref, *terms, codes.NO, CLIENT_ID, appendage)


def resize(random, ref):
    if random.random() < 0.7:
        return message(ouch.write_cancel, ref, random.choice((0, 0, 5, 20)))
    return message(ouch.write_modify, ref, random.choice(b"BST"), random.randint(0, 30))


def control(random, ref):
    roll = random.random()
    if roll < 0.4:
        symbol = random.choice((BLANK_SYMBOL, *PACKED_SYMBOLS))
        return message(ouch.write_mass_cancel, ref, BLANK_FIRM, symbol, b"")
    return message(ouch.write_disable if roll < 0.43 else ouch.write_enable, ref, BLANK_FIRM, b"")


def query(random):
    return soup.packet(codes.UNSEQUENCED, random.choice((b"Q", b"b", b"d")))


def void_requests(next_ref):
    """More than the burst that a full disk leaves."""
    yield message(ouch.write_cancel, 0, 0) * 250


def mass_cancels(next_ref):
    for _ in range(30):
        yield message(ouch.write_mass_cancel, next_ref(), BLANK_FIRM, BLANK_SYMBOL, tag(codes.TAG_SIDE, "S"))


def iceberg_sweep(next_ref):
    trade = tag(codes.TAG_SELF_TRADE, "N")
    iceberg = codes.SELL, 10, trade + tag(codes.TAG_MAX_FLOOR, 1, 4)
    for side, quantity, appendage in (iceberg, iceberg, iceberg, (codes.BUY, 30, trade)):
        order = next_ref(), side, quantity, PACKED_SYMBOLS[0], MIDDLE, codes.DAY, codes.VISIBLE, codes.AGENCY
        yield message(ouch.write_enter, *order, codes.NO, codes.CONTINUOUS, CLIENT_ID, appendage)


FLOODS = (void_requests, mass_cancels, iceberg_sweep)

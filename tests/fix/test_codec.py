"""The table of the standard, and the readers and writers of values."""

import calendar
import random
import time
from decimal import Context, Decimal
from xml.etree import ElementTree

import pytest

from gapless_protocol.fix import framing, standard, tags, writer
from gapless_protocol.fix.message import NO_AMOUNT, SOUND, Message
from gapless_protocol.fix.times import TimeReader, TimeWriter
from tests.fix.wire import DATA, complete, split

NUMERIC = {"AMT", "FLOAT", "PERCENTAGE", "PRICE", "PRICEOFFSET", "QTY"}
FORMATS = dict.fromkeys(NUMERIC, standard.DECIMAL) | dict.fromkeys(["LENGTH", "NUMINGROUP", "SEQNUM"], standard.NATURAL)
FORMATS |= {"BOOLEAN": standard.BOOLEAN, "CHAR": standard.CHAR, "DATA": standard.DATA, "INT": standard.INTEGER}
FORMATS |= {"UTCTIMESTAMP": standard.TIMESTAMP}
EXACT = Context(prec=100)


@pytest.mark.skipif(not DATA.exists(), reason="needs QuickFIX's dictionary in ../shared/data/fix")
def test_our_table_agrees_with_quickfix():
    root = ElementTree.parse(DATA / "FIX44.xml").getroot()
    fields = {field.get("name"): field for field in root.find("fields")}
    components = {component.get("name"): component for component in root.find("components")}

    def walk(node, is_required=True, is_member=False):
        for child in node:
            required = is_required and child.get("required") == "Y"
            if child.tag == "component":
                yield from walk(components[child.get("name")], required, is_member)
            else:
                yield fields[child.get("name")], required, is_member
                yield from walk(child, False, True)

    assert {message.get("msgtype").encode() for message in root.find("messages")} == standard.MESSAGE_TYPES
    known = {tag for tag, form in enumerate(standard.FORMATS) if form != standard.UNKNOWN}
    assert known == {int(field.get("number")) for field in fields.values()}
    for kind, places in standard.PLACES.items():
        body = root.find(f"messages/message[@msgtype='{kind.decode()}']")
        theirs = {}
        for field, required, is_member in (row for node in (root[0], body, root.find("trailer")) for row in walk(node)):
            tag = int(field.get("number"))
            theirs[tag] = (required and tag not in (8, 9, 10), is_member)
            assert standard.FORMATS[tag] in (FORMATS.get(field.get("type"), standard.STRING), standard.WORDS), tag
            values = {value.get("enum").encode() for value in field}
            assert standard.ALLOWED_WORDS.get(tag, values) == values, tag
            assert set(standard.LETTERS.get(tag, b"".join(values))) == set(b"".join(values)), tag
            if tag in standard.RANGES:
                assert standard.RANGES[tag] == (min(map(int, values)), max(map(int, values))), tag
        ours = {tag: (bool(at & standard.REQUIRED), bool(at & standard.MEMBER)) for tag, at in enumerate(places) if at}
        assert ours == theirs, kind


def order_at(price):
    header = "8=FIX.4.4|35=D|34=1|49=A|52=20270101-00:00:00|56=B"
    data = complete(f"{header}|11=a|40=2|44={price}|54=1|60=20270101-00:00:00")
    message = Message()
    assert message.read(data, 0, framing.message_end(data, 0))
    assert message.fault == SOUND
    return message


@pytest.mark.parametrize(
    ("text", "units"),
    [("1", 100), ("001.5000", 150), (".05", 5), ("7.", 700), ("0.001", NO_AMOUNT), ("-1", NO_AMOUNT), ("0", 0)],
)
def test_an_amount_is_exact_or_refused(text, units):
    assert order_at(text).amount(tags.PRICE, 2) == units


def test_decimals_go_out_and_come_back_exactly():
    rng = random.Random(1)
    for _ in range(300):
        units, decimals = rng.randrange(10 ** rng.randrange(1, 37)) * 10 ** rng.randrange(3), rng.randrange(25)
        text = writer.decimal(units, decimals).decode()
        assert text == format(Decimal(units).scaleb(-decimals, EXACT).normalize(EXACT), "f")
        assert writer.decimal(-units, decimals).decode() == ("-" + text if units else "0")
        assert order_at(text).amount(tags.PRICE, decimals) == units


def test_times_go_out_and_come_back():
    rng, reader, times = random.Random(1), TimeReader(), TimeWriter()
    ms = 0
    for _ in range(500):
        ms += rng.randrange(10 ** rng.randrange(1, 12))
        text = times.text(ms * 1_000_000)
        assert calendar.timegm(time.strptime(text[:17].decode(), "%Y%m%d-%H:%M:%S")) == ms // 1000
        assert (reader.read(text + b"\x01", 0), reader.ms) == (21, ms)


def test_messages_of_any_length_are_framed_and_no_value_holds_a_separator():
    out = writer.Writer(b"A", b"B")
    out.set_time(10**18)
    texts = [b"\xff" * size + b"\x0158=x" for size in (*range(60), *range(920, 960), 20_000)]
    for number, text in enumerate(texts, 1):
        out.begin(writer.opening(b"5"), number, 0)
        out.out.write(b"\x0158=")
        writer.write_text(out.out, text, 0, len(text))
        out.end()
        out.write(writer.Draft(b"5", writer.field(tags.TEXT, text)), number)
    messages, rest = split(out.take())
    assert not rest
    expected = [(58, text.replace(b"\x01", b"?").decode("latin-1")) for text in texts for _ in range(2)]
    assert [message[-1] for message in messages] == expected

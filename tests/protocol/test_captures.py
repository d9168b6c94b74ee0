"""Bytes captured from Nasdaq, read and written again."""

from pathlib import Path

import dpkt
import pytest
from librt.strings import BytesWriter

from gapless_protocol import mold, soup
from gapless_protocol.appendage import element, elements
from gapless_protocol.codecs import mold as mold_codec
from gapless_protocol.codecs import ouch
from gapless_protocol.layouts import ouch as layouts
from gapless_protocol.text import unpack_client_id, unpack_symbol

CAPTURES = Path(__file__).parents[3] / "shared/data/pcap"
pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason="needs the captures in ../shared/data/pcap")


def payloads(path):
    with path.open("rb") as file:
        return [bytes(dpkt.ethernet.Ethernet(frame).data.data.data) for _, frame in dpkt.pcap.Reader(file)]


@pytest.mark.parametrize(
    ("file", "parts"),
    [
        ("EnterOrderMessage", ["enter"]),
        ("CancelOrderMessage", ["cancel"]),
        ("OrderAcceptedMessage", ["accepted", "order"]),
        ("CanceledMessage", ["canceled"]),
        ("ClientHeartbeatPacket", []),
        ("ServerHeartbeatPacket", []),
    ],
)
def test_ouch_round_trips(file, parts):
    [packet] = payloads(CAPTURES / f"ouch50/{file}.pcap")
    assert soup.packet_end(packet, 0) == len(packet)
    out = BytesWriter()
    for part in parts:
        names = [member.name for member in getattr(layouts, part.upper()).subcons if member.name != "type"]
        values = [getattr(ouch, f"{part}_{name}")(packet[3:], len(out)) for name in names]
        getattr(ouch, f"write_{part}")(out, *values)
    assert soup.packet(packet[2], out.getvalue()) == packet


def test_the_captured_order_means_what_it_says():
    order = payloads(CAPTURES / "ouch50/EnterOrderMessage.pcap")[0][3:]
    assert (ouch.enter_ref(order, 0), ouch.enter_quantity(order, 0), ouch.enter_price(order, 0)) == (113, 225, 630_200)
    assert unpack_symbol(ouch.enter_symbol(order, 0)) == "CVLT"
    assert unpack_client_id(ouch.enter_client_id(order, 0)) == "H8FUB8IV"
    assert ouch.enter_appendage(order, 0) == element(2, b"LIME")
    assert elements(ouch.enter_appendage(order, 0)) == {2: b"LIME"}


def test_mold_round_trips():
    messages = 0
    for path in CAPTURES.glob("itch50-*/*.pcap"):
        for datagram in payloads(path):
            session, sequence = mold_codec.header_session(datagram, 0), mold_codec.header_sequence(datagram, 0)
            blocks = datagram[mold_codec.HEADER_SIZE :]
            assert mold.datagrams(session, sequence, blocks, mold.ETHERNET_DATAGRAM_BYTES) == [datagram]
            assert mold.is_well_formed(datagram, len(datagram)) == (sequence > 0)  # some captures have it zeroed
            assert not any(mold.is_well_formed(datagram, end) for end in range(len(datagram)))
            messages += mold_codec.header_count(datagram, 0)
    assert messages == 227

"""Captures as their tools write them: two lines, several interfaces, lost packets."""

import shutil
import subprocess

import dpkt
import pytest

from gapless.errors import Refusal
from gapless.recordings import reading
from gapless.recordings.steps import Listing
from gapless_protocol import mold
from gapless_protocol.marketdata import captures, files
from tests.feed.test_books import add, block, execute

ASK, FILL, BID = add(1, b"S", 100, 500), execute(1, 30), add(2, b"B", 5, 400)
LINKS = {
    1: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2\x08\0",
    113: bytes(14) + b"\x81\0\0\2\x08\0",
    276: b"\x08\0" + bytes(18),
    101: b"",
    0: b"\2\0\0\0",
}


def packet(seq, *blocks, session=b"SESSION001"):
    return mold.header(session, seq, len(blocks)) + b"".join(blocks)


def capture(path, datagrams, link=1):
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file, linktype=link)
        for time, datagram in enumerate(datagrams):
            ip = dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=dpkt.udp.UDP(data=datagram, ulen=8 + len(datagram)))
            writer.writepkt(LINKS[link] + bytes(ip), time)
    return path


def read(path):
    warnings = []
    book = files.read_books(path, warn=warnings.append).get("S1")
    return [level[1] for level in book.asks.top() + book.bids.top()], list(map(str, warnings))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("first", [1, 500])
def test_each_message_counts_once_and_in_sequence(tmp_path, link, first):
    lines = [packet(first + 1, FILL), packet(first, ASK), packet(first, ASK, FILL), packet(first + 1, FILL, BID)]
    assert read(capture(tmp_path / "ab", lines, link)) == ([70, 5], [])


def test_a_gap_is_reported_and_refused_for_a_replay(tmp_path):
    path = capture(tmp_path / "gap", [packet(1, ASK), packet(3, BID), packet(6)])
    assert read(path) == (
        [100, 5],
        [f"the capture has a gap: messages {gap} are missing" for gap in ("2 to 2", "4 to 5")],
    )
    with pytest.warns(captures.GapWarning):
        files.read_books(path)
    with pytest.raises(Refusal, match="messages 2 to 2 are missing"):
        list(reading.read(path, "S1", {"S1": Listing(0, "S1", 4)}))


def test_another_session_is_named_while_the_first_lasts_and_followed_after_it(tmp_path):
    other = packet(1, BID, session=b"SESSION002")
    assert read(capture(tmp_path / "mixed", [packet(1, ASK), other, b"noise"])) == (
        [100],
        ["packets skipped: 1 (of another session, 'SESSION002'), 1 (not MoldUDP64)"],
    )
    assert read(capture(tmp_path / "days", [packet(1, ASK, block(b"S", b"C", 0)), other])) == ([5], [])


@pytest.mark.skipif(not shutil.which("mergecap"), reason="needs Wireshark's mergecap")
def test_every_interface_of_a_merged_capture_is_read(tmp_path):
    parts = zip((ASK, FILL, BID), LINKS, strict=False)
    paths = [capture(tmp_path / f"{link}", [packet(seq, one)], link) for seq, (one, link) in enumerate(parts, 1)]
    subprocess.run(["mergecap", "-w", tmp_path / "merged", *paths], check=True)
    assert read(tmp_path / "merged") == ([70, 5], [])

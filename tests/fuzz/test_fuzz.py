import tracemalloc
from collections import Counter

import dpkt
import pytest

from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.stream import names
from gapless.stream.seals import Seal
from gapless.stream.subscriber import Subscriber
from gapless_protocol import mold
from gapless_protocol.marketdata import files
from tests.fuzz.targets import QUICK_SEEDS, TARGETS, run
from tests.fuzz.transport import Listener
from tests.simulation.engine import SECRET


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_keeps_its_contract_on_damaged_input(name):
    outcomes = sum((run(name, seed) for seed in range(QUICK_SEEDS[TARGETS[name]])), Counter())
    assert len(outcomes) >= 2, "some input must get through, and some must not"


@pytest.mark.parametrize("body", [b"", bytes(2), bytes(40)])
def test_an_account_service_that_sends_no_snapshot_gets_a_snapshot_error(body):
    with pytest.raises(snapshot.SnapshotError):
        snapshot.load_account(Ledger(), body)


def test_an_end_of_session_on_the_report_stream_is_dropped():
    listener, head = Listener(), Position("TEST", 0, 1, 0)
    subscriber = Subscriber(SECRET, listener, listener, head, 16, False, 0)
    subscriber.on_page(head, 1, b"", 0)
    header = mold.header(names.stream_session(head), 2, mold.END_OF_SESSION)
    subscriber.on_datagram(Seal(SECRET, "report").close(header), 0)
    assert (subscriber.malformed, subscriber.reorderer.behind()) == (1, 0)


def test_a_capture_whose_record_claims_gigabytes_is_refused_unread(tmp_path):
    path = tmp_path / "capture.pcap"
    path.write_bytes(bytes(dpkt.pcap.FileHdr()) + bytes(dpkt.pcap.PktHdr(caplen=2**32 - 1)) + bytes(100))
    tracemalloc.start()
    with pytest.raises(files.FileError, match="damaged"):
        list(files.read_blocks(path))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10**8


def test_a_rerequest_at_the_edge_of_64_bits_does_not_crash_the_archiver():
    assert run("rerequests", 276)

"""Each check can fail: a session is fed the replies of an exchange that errs."""

import hashlib
import random

import pytest
from librt.strings import BytesWriter

from gapless.domain import limits
from gapless.errors import Refusal
from gapless.tools.loadgen import flows, recording
from gapless.tools.loadgen.balances import reconcile
from gapless.tools.loadgen.latencies import Latencies
from gapless.tools.loadgen.provision import Asset
from gapless.tools.loadgen.records import Listing, Orders
from gapless.tools.loadgen.session import CheckError, RunState, Session
from gapless_protocol import codes, soup
from gapless_protocol.appendage import element
from gapless_protocol.codecs import ouch

PRICE = 1_000_000
LISTING = Listing("AAPL", 1, 0, 100, 1, 100, PRICE)
CLIENT_ID = RunState([[LISTING]]).client_id
ASSETS = [Asset("USD", 4), Asset("AAPL", 0)]


def reply(write, *fields):
    out = BytesWriter()
    write(out, 0, *fields)
    return soup.packet(codes.SEQUENCED, out.getvalue())


def accepted(ref, price=PRICE):
    def write(out, time):
        ouch.write_accepted(out, time)
        ouch.write_order(out, ref, codes.BUY, 10, LISTING.symbol, price, *b"0Y", ref, *b"ANNL", CLIENT_ID, b"")

    return reply(write)


def filled(ref, quantity, price=PRICE, tags=b""):
    return reply(ouch.write_executed, ref, quantity, price, codes.ADDED, 1, tags)


def canceled(ref, quantity):
    return reply(ouch.write_canceled, ref, quantity, codes.CANCELED_BY_USER)


def new_session():
    session = Session(RunState([[LISTING]]), "LG0001", [10**8, 0])
    session.next_ref = 1
    return session


@pytest.fixture
def session():
    """It has bid twice, and cancelled the first bid."""
    session = new_session()
    for _ in range(2):
        session.enter(LISTING.number, codes.BUY, 10, PRICE, codes.DAY, 0)
    session.cancel(1, 0, 0)
    return session


BOTH = accepted(1) + accepted(2)
ERRORS = {
    "out of turn": accepted(2),
    "order 1 .* out of turn": accepted(1) * 2,
    "other terms": accepted(1, PRICE + 100),
    "filled 11": BOTH + filled(1, 11),
    "filled 1 at 1000100": BOTH + filled(1, 1, PRICE + 100),
    "fee of 7": BOTH + filled(1, 1, tags=element(codes.TAG_FEE, (7).to_bytes(8, "big"))),
    "had 10 cancelled, not 6": BOTH + filled(1, 4) + canceled(1, 10),
    "is not open": BOTH + canceled(1, 10) * 2,
    "no request was waiting": BOTH + canceled(1, 10) + canceled(2, 10),
}


@pytest.mark.parametrize("problem", ERRORS)
def test_a_wrong_reply_is_caught(session, problem):
    with pytest.raises(CheckError, match=problem):
        session.receive(ERRORS[problem], 0, 1)


def test_a_cancel_that_a_fill_overtook_awaits_no_answer(session):
    session.receive(BOTH + filled(1, 10), 0, 1)
    assert (session.run_state.in_flight, session.run_state.tally.late_cancels) == (0, 1)


def test_only_what_is_unanswered_is_sent_again(session):
    sent = session.take_output()
    session.receive(accepted(1), 0, 1)
    assert session.unanswered() == sent[soup.packet_end(sent, 0) :]


@pytest.mark.parametrize("usd", [(96_000_001, 10_000_000), (96_000_000, 9_999_999)])
def test_one_unit_too_many_or_too_few_does_not_reconcile(session, usd):
    session.receive(BOTH + filled(1, 4) + canceled(1, 6), 0, 1)
    reconcile([session], ASSETS, [(96_000_000, 10_000_000), (4, 0)], "the test")
    with pytest.raises(CheckError, match="LG0001 has USD"):
        reconcile([session], ASSETS, [usd, (4, 0)], "the test")


def test_an_order_keeps_the_largest_terms():
    orders, ref, most = Orders(), 2**32 - 1, codes.MAX_QUANTITY
    slot = orders.add(ref, limits.MAX_INSTRUMENTS, codes.SELL, most, codes.MAX_PRICE, codes.IMMEDIATE)
    assert (orders.open(slot), orders.filled(slot)) == (most, 0)
    orders.fill(slot, most)
    assert (orders.open(slot), orders.filled(slot), orders.price(slot)) == (0, most, codes.MAX_PRICE)
    assert (orders.side(slot), orders.time_in_force(slot)) == (codes.SELL, codes.IMMEDIATE)
    assert (orders.find(ref), orders.listing(slot)) == (slot, limits.MAX_INSTRUMENTS)


def test_a_seed_gives_one_flow_with_the_stated_mix():
    def made(seed):
        session = new_session()
        flows.Synthetic([session], 0, seed).send(10_000, 0, 0.0)
        lives = [session.orders.time_in_force(slot) for slot in session.orders.slots()]
        return session.take_output(), lives.count(codes.DAY), lives.count(codes.IMMEDIATE)

    assert made(1) == made(1) != made(2)
    assert (
        hashlib.sha256(made(1)[0]).hexdigest()[:16] == "bfd3223739b5bc66"
    )  # or figures of two releases would not compare
    assert made(1)[1:] == pytest.approx((4_800, 1_000), abs=150)


def test_percentiles_match_a_sorted_list():
    rng, latencies = random.Random(1), Latencies()
    values = sorted(int(2 ** rng.uniform(0, 40)) for _ in range(10_000))
    for value in values:
        latencies.record(value)
    for percent, rank in ((50, 5_000), (99, 9_900), (99.99, 9_999), (100, 10_000)):
        assert values[rank - 1] <= latencies.percentile_ns(percent) <= values[rank - 1] * 1.004


@pytest.mark.parametrize("separator", ",;\t")
def test_a_recording_keeps_intended_sizes_and_skips_what_it_cannot_play(tmp_path, separator):
    path = tmp_path / "flow.csv"
    path.write_text(
        "1,1,7,100,500,1\n2,4,7,30,500,1\n3,2,7,20,500,1\n4,5,0,1,550,1\n5,3,8,1,500,1\n".replace(",", separator)
    )
    steps, skipped_rows, _ = recording.read(path, 2)
    assert (steps[-flows.STEP_CELLS :], skipped_rows) == ([1, flows.RESIZE, 0, 0, 80, 0], 2)
    path.write_text("1,1,7,1000000,500,1\n")
    with pytest.raises(Refusal, match="order 7 has 1000000 shares"):
        recording.read(path, 2)

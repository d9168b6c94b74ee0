"""Looking ahead changes no result. It needs long batches, and for books a wide venue."""

import random

import pytest

from gapless.domain import changes, commands, kinds, snapshot
from gapless.domain.ledger import Ledger
from gapless.domain.lookahead import CACHED_ACCOUNTS, CACHED_INSTRUMENTS, MESSAGES
from gapless.domain.young_orders import YoungOrders
from gapless.engine.executor import Executor
from gapless_protocol import mold
from tests.engine.venue import AAPL, GATEWAY, USD
from tests.wire import cancel, enter


def singly(executor, batch, time_ns):
    """One command is too short for a look ahead."""
    reports, at = b"", len(commands.batch(GATEWAY, 0, b""))
    while at < len(batch):
        end = mold.block_end(batch, at)
        number = executor.ledger.sources[GATEWAY].last_number + 1
        reports += executor.execute(commands.batch(GATEWAY, number, batch[at:end]), time_ns, 0)
        at = end
    return reports


def request(chance, ref, symbols):
    price, earlier = 100_000 + 100 * chance.randint(-5, 5), chance.randint(1, ref)
    order = enter(ref, chance.choice("BS"), chance.randint(1, 5), price, chance.choice(symbols))
    return chance.choice((order, order, order, cancel(earlier), cancel(earlier)))


def widen(venue):
    symbols = [f"S{number}" for number in range(3, CACHED_INSTRUMENTS + 10)]
    listings = [changes.InstrumentSet(number, symbol, AAPL, USD, 100, 1) for number, symbol in enumerate(symbols, 3)]
    first = len(venue.ledger.accounts) + 1
    accounts = [changes.AccountSet(number, str(number)) for number in range(first, CACHED_ACCOUNTS + 10)]
    venue.run_own(b"".join(map(commands.change, listings + accounts)))
    assert len(venue.ledger.accounts) > CACHED_ACCOUNTS
    return symbols


def test_long_batches_on_a_wide_venue_give_the_reports_of_single_commands(venue, a, b):
    symbols = widen(venue)
    chance, twin = random.Random(1), Executor(snapshot.load(snapshot.dump(venue.ledger)))
    traded = ["AAPL", "NOPE", *symbols[::50], symbols[-1]]
    for first in range(1, 1200, 300):
        venue.paused = True
        for ref in range(first, first + 300, 50):
            for trader in (a, b):
                packets = b"".join(request(chance, number, traded) for number in range(ref, ref + 50))
                trader.connection.on_data(packets, venue.now_ns)
        venue.settle()
        (batch,), before = venue.batches, len(venue.history)
        expected = singly(twin, batch, venue.now_ns)
        venue.resume()
        assert venue.history[before:] == expected
    assert venue.executor.market.trades > 100
    assert snapshot.dump(twin.ledger) == snapshot.dump(venue.ledger)
    follower = YoungOrders(Ledger())
    follower.deliver(venue.history, 0, len(venue.history), 1)
    assert snapshot.dump(follower.build_all()) == snapshot.dump(venue.ledger)


@pytest.mark.parametrize("account", [0, 999])
def test_a_long_batch_for_an_account_that_does_not_exist_is_ignored(venue, a, account):
    widen(venue)
    venue.paused = True
    a.post(enter(1, "B", 1, "10"))
    order = venue.batches[0][len(commands.batch(GATEWAY, 0, b"")) :]
    header = commands.bare(kinds.ENTER, account)
    stray, count = order[:2] + header[2:] + order[len(header) :], 3 * MESSAGES
    number, seq = venue.ledger.sources[GATEWAY].last_number + 1, venue.ledger.seq
    venue.executor.execute(commands.batch(GATEWAY, number, stray * count), venue.now_ns, 0)
    assert (venue.ledger.seq - seq, venue.executor.market.open_orders) == (count, 0)


@pytest.mark.parametrize("last", [b"\0", b"\0\2UO", b"\0\0", b"\xff\xffUO"], ids=str)
def test_the_orders_of_a_long_read_count_though_it_ends_in_a_broken_packet(venue, a, last):
    symbol = widen(venue)[-1]
    a.connection.on_data(b"".join(enter(ref, "B", 1, 100, symbol) for ref in range(1, 21)) + last, venue.now_ns)
    venue.settle()
    assert venue.executor.market.open_orders == 20

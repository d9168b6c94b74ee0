"""An account on several partitions, in the orders of events that random seeds meet seldom or cannot judge."""

import pytest
from msgspec.structs import replace

from gapless.domain import changes
from gapless.entry import lease
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from tests.simulation import orders
from tests.simulation.operations import CANCELS_ON_DISCONNECT, NAMES
from tests.simulation.partitions import Exchange, simulate_partitions
from tests.simulation.venue import Venue
from tests.simulation.world import MS, Pipe, Process, ViolationError, World

NAME = NAMES[CANCELS_ON_DISCONNECT]


@pytest.fixture
def exchange():
    """Quiet, with every client at gateway 0."""
    exchange = Exchange(World(0), partitions=2, gateways=2, max_unsent_kb=64)
    for venue in exchange.venues:
        venue.operator.meddling = False
        for client in venue.clients:
            client.trading = False
    exchange.world.run_for(400 * MS)
    assert all(client.logged_in for venue in exchange.venues for client in venue.clients)
    return exchange


def client_on(venue):
    return next(client for client in venue.clients if client.name == NAME)


def account_on(venue):
    return venue.engine.ledger.account(CANCELS_ON_DISCONNECT)


def rest_order(venue, ref, appendage=b""):
    terms = codes.BUY, 1, orders.PACKED_SYMBOLS[0], orders.MIDDLE, codes.DAY, codes.VISIBLE, codes.AGENCY, codes.NO
    order = orders.message(ouch.write_enter, ref, *terms, codes.CONTINUOUS, orders.CLIENT_ID, appendage)
    client_on(venue).end.write(order)
    venue.world.run_for(30 * MS)
    assert account_on(venue).order(ref)


def log_in(gateway, session=""):
    """Returns what that connection hears, as it comes."""
    heard = bytearray()
    end, far = Pipe(Process(gateway.world), gateway).ends
    end.on_data = heard.extend
    gateway.accept(far)
    end.write(soup.login_request(NAME, "password", session, 0))
    return heard


def end_day_with_partition_1_late(exchange):
    first, second = exchange.venues
    for venue in exchange.venues:
        venue.operator.kill()
        client_on(venue).connect = lambda: None
    first.archiver.admin.submit([changes.DayEnded()])
    exchange.world.run_for(50 * MS)
    assert not client_on(first).logged_in
    return second


def test_a_client_hears_the_end_of_the_day_on_a_partition_where_it_comes_later(exchange):
    rest_order(exchange.venues[1], 1)
    rest_order(exchange.venues[1], 2, orders.tag(codes.TAG_UNTIL_CANCELED, "Y"))
    second = end_day_with_partition_1_late(exchange)
    second.archiver.admin.submit([changes.DayEnded()])
    exchange.world.run_for(50 * MS)
    client = client_on(second)
    assert [message[0] for message in client.heard[client.session][-2:]] == [ouch.CANCELED, ouch.SYSTEM_EVENT]
    assert [order.key for order in account_on(second).open_orders()] == [2]
    assert NAME not in second.gateways[0].kept_names()


def test_the_end_of_the_day_is_no_disconnect_on_a_partition_without_a_client(exchange):
    rest_order(exchange.venues[1], 1)
    for venue in exchange.venues:
        client_on(venue).connect = lambda: None
    log_in(exchange.venues[0].gateways[1])
    exchange.world.run_for(150 * MS)
    second = end_day_with_partition_1_late(exchange)
    assert (account_on(second).owner, account_on(second).orders.count) == (0, 1)


def test_a_disconnect_still_cancels_while_a_partition_has_yet_to_end_its_day(exchange):
    rest_order(exchange.venues[1], 1)
    second = end_day_with_partition_1_late(exchange)
    assert account_on(second).orders.count == 1
    client_on(second).end.close()
    exchange.world.run_for(50 * MS)
    assert account_on(second).orders.count == 0


def take_over_with_partition_1_late(exchange, late_ms):
    for venue in exchange.venues:
        rest_order(venue, 1)
        client_on(venue).connect = lambda: None
    rival = exchange.venues[0].gateways[1]
    rival.parts()[1].link.end.arrival_ns = exchange.world.now_ns + late_ms * MS
    return rival, log_in(rival)


def open_orders(exchange):
    return [account_on(venue).orders.count for venue in exchange.venues]


def test_a_move_to_another_gateway_cancels_nothing_where_it_arrives_late(exchange):
    _, heard = take_over_with_partition_1_late(exchange, 100)
    exchange.world.run_for(600 * MS)
    assert framing.header_type(bytes(heard), 0) == codes.LOGIN_ACCEPTED
    assert open_orders(exchange) == [1, 1]
    assert NAME not in exchange.venues[1].gateways[0].kept_names()


@pytest.mark.parametrize("withdraws", [False, True])
def test_a_move_that_reaches_one_partition_alone_ends_in_a_cancel_on_all(exchange, withdraws):
    first = exchange.venues[0]
    rival, _ = take_over_with_partition_1_late(exchange, 10_000)
    exchange.world.run_for(20 * MS)
    assert account_on(first).owner == rival.core.source
    rival.kill()
    exchange.world.run_for(190 * MS)
    assert open_orders(exchange) == [0, 1]
    if withdraws:
        first.gateways[0].withdraw(changes.Transfer("out", CANCELS_ON_DISCONNECT, 1, -1), lambda report: None)
    exchange.world.run_for(200 * MS)
    assert open_orders(exchange) == [0, 0]


@pytest.mark.parametrize(("after_ms", "left"), [(20, [1, 1]), (400, [0, 0])])
def test_a_displaced_program_may_close_its_other_connections_for_a_while(exchange, after_ms, left):
    first, second = exchange.venues
    for venue in exchange.venues:
        rest_order(venue, 1)
        client_on(venue).connect = lambda: None
    log_in(first.gateways[0])
    exchange.world.run_for(after_ms * MS)
    client_on(second).end.close()
    exchange.world.run_for(50 * MS)
    assert open_orders(exchange) == left


def test_a_login_is_not_refused_along_with_a_withdrawal_that_finds_the_account_owned(exchange):
    world, rival = exchange.world, exchange.venues[0].gateways[1]
    for venue, part in zip(exchange.venues, rival.parts(), strict=True):
        client_on(venue).connect = lambda: None
        part.link.end.arrival_ns = world.now_ns + 50 * MS
    rival.withdraw(changes.Transfer("out", CANCELS_ON_DISCONNECT, 1, -1), lambda report: None)
    world.run_for(20 * MS)
    assert CANCELS_ON_DISCONNECT in rival.gateway.leases
    heard = log_in(rival)
    world.run_for(100 * MS)
    assert framing.header_type(bytes(heard), 0) == codes.LOGIN_ACCEPTED


def test_a_login_with_the_wrong_session_takes_nothing_from_another_gateway(exchange):
    first = exchange.venues[0]
    rest_order(first, 1)
    end = client_on(first).end
    heard = log_in(first.gateways[1], "YESTERDAY")
    exchange.world.run_for(100 * MS)
    assert b"the session is" in heard
    assert client_on(first).end is end
    assert account_on(first).order(1)


def test_logins_pile_no_more_commands_on_a_stalled_partition_than_there_is_room_for(exchange, monkeypatch):
    monkeypatch.setattr(lease, "MAX_BEFORE_LOGIN", 4)
    first, second = exchange.venues
    for venue in exchange.venues:
        client_on(venue).kill()
    second.engine.pause(10_000 * MS)
    for _ in range(5):
        heard = log_in(first.gateways[1])
        exchange.world.run_for(400 * MS)
    assert second.gateways[1].core.outbox.in_flight() == 4
    assert b"the engine of a partition is not answering" in heard


def test_a_login_on_an_account_just_lost_leaves_nothing_behind(exchange):
    first = exchange.venues[0]
    gateway, world = first.gateways[0], exchange.world
    for venue in exchange.venues:
        client_on(venue).connect = lambda: None
    gateway.link.end.arrival_ns = world.now_ns + 150 * MS  # so that this login stays unconfirmed
    heard = log_in(gateway)
    world.run_for(20 * MS)
    first.gateways[1].parts()[1].link.end.arrival_ns = world.now_ns + 150 * MS  # it takes partition 0 alone
    log_in(first.gateways[1])
    world.run_for(340 * MS)
    assert b"at another gateway" in heard
    assert NAME not in gateway.kept_names()


def test_overlapping_logins_do_not_all_wait_for_one_snapshot_from_the_future(exchange):
    first, second = exchange.venues
    position, state = second.accounts.account(NAME)
    second.accounts.account = lambda name: (replace(position, seq=position.seq + 10**6), state)
    for venue in exchange.venues:
        client_on(venue).kill()
    heard = []
    for _ in range(5):
        heard.append(log_in(first.gateways[1]))
        exchange.world.run_for(100 * MS)
        vars(second.accounts).pop("account", None)
    assert b"did not answer" in heard[0]
    assert framing.header_type(bytes(heard[-1]), 0) == codes.LOGIN_ACCEPTED


def test_a_lagging_gateway_opens_no_login_at_a_point_before_that_login_began():
    world = World(0)
    venue = Venue(world, gateways=2, colocated=False)
    venue.operator.meddling = False
    venue.gateway_for = lambda client: venue.gateways[0]
    for client in venue.clients:
        client.trading = False
    world.run_for(400 * MS)
    stale, lagging = venue.accounts.account(NAME), venue.gateways[1]
    venue.accounts.account = lambda name: stale
    lagging.deafen(150 * MS)
    log_in(lagging)
    world.run_for(70 * MS)
    rest_order(venue, 1)  # the displaced client is back at gateway 0
    second = log_in(lagging)
    world.run_for(600 * MS)
    assert framing.header_type(bytes(second), 0) == codes.LOGIN_REJECTED


def test_the_seeds_catch_a_gateway_that_does_not_ask_again(monkeypatch):
    monkeypatch.setattr(lease.Lease, "_ask_again", lease.Lease._become_ready)
    with pytest.raises(ViolationError, match=r"whole account|overdrawn"):
        list(map(simulate_partitions, range(40)))

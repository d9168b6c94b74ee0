"""One seed: trading under faults, then calm, in which everything must converge, then the clients' leaving."""

from functools import partial

from gapless.domain import keys, snapshot
from gapless.tools.audit.run import audit
from gapless_protocol import codes
from tests.simulation.faults import Saboteur
from tests.simulation.key_clients import add_key_clients, check_copies
from tests.simulation.operations import CANCELS_ON_DISCONNECT, LOTS
from tests.simulation.side_client import SideClient
from tests.simulation.venue import Venue
from tests.simulation.witness import own_state
from tests.simulation.world import MS, Process, World, require

STORM_NS = 900 * MS
STEP_NS = 25 * MS
PATIENCE_NS = 5_000 * MS


def simulate(seed, verbose=False):
    """Returns the venue as it ended. Raises whatever the seed finds."""
    world = World(seed, verbose)
    venue = Venue(world, scheduled=seed % 4 == 3)
    if verbose:
        print(venue.plan)
    world.note("ack = disk" if venue.plan.durable else "ack = memory")
    world.note("colocated" if venue.plan.colocated else "split")
    if seed % 3 == 2:
        beside = world.random.choice(venue.clients)
        venue.clients.append(SideClient(venue, beside.account, beside.name))
    play(world, [venue], [Saboteur(venue)])
    return venue


def play(world, venues, saboteurs, storm_ns=STORM_NS):
    """There is a venue for each partition."""
    has_keys = world.chance(0.5)
    for venue in venues:
        if has_keys:
            add_key_clients(venue)
        Process(world).every(25, partial(_check_feed, venue))
    world.run_for(storm_ns)

    for saboteur in saboteurs:
        saboteur.relent()
    for venue in venues:
        venue.operator.calm_down()
        for client in venue.clients:
            client.trading = False
    run_until(world, lambda: next(filter(None, map(_unsettled, venues)), ""), "all converges once the faults stop")
    for venue in venues:
        _check_states(venue)
        _check_feed(venue)
        _check_clients(venue)

    run_until(world, lambda: any(map(_is_off_the_clock, venues)), "reports follow the clock after a jump")
    _leave(world, venues)
    for venue in venues:
        _check_journal(venue)
        check_copies(venue)
        venue.witness.count_paths()
        for gateway in venue.gateways:
            gateway.kill()


def run_until(world, obstacle, check):
    deadline_ns = world.now_ns + PATIENCE_NS
    while cause := obstacle():
        require(world.now_ns < deadline_ns, check, cause)
        world.run_for(STEP_NS)


def _unsettled(venue):
    """What has not come to rest yet, if anything."""
    roles = [venue.engine, venue.archiver, venue.accounts, venue.feed, *venue.gateways]
    if not all(role and role.alive and role.backlog is None for role in roles):
        return "a role is down or paused"
    if not venue.engine.sequencer.is_committed() or not venue.engine.ledger.backlog.is_empty():
        return "the engine is busy"
    ledger = venue.engine.ledger
    if venue.witness.ledger.position() != ledger.position():
        return "another engine has just been elected"
    for role in venue.consumers():
        if role.ledger is None or role.ledger.position() != ledger.position():
            return f"{type(role).__name__} is not level with the engine"
    if not all(gateway.listening for gateway in venue.gateways):
        return "a gateway has yet to join"
    if any(gateway.core.outbox.in_flight() or gateway.port.connections.stalled for gateway in venue.gateways):
        return "a command has no answer"
    if not venue.operator.is_done(ledger):
        return "the operator has not finished"
    for client in venue.clients:
        account = ledger.account(client.account)
        if not client.logged_in or client.end.pipe.is_cut or client.end.peer.closing or client.awaits_answer():
            return f"{client.name} is not logged in, or has an order with no answer"
        if venue.witness.days[client.session] != venue.witness.days[ledger.session] or not account.owner:
            return f"{client.name} is not attached"
        sent = account.stream(client.key_number).sent
        if client.next_message != sent + 1:
            return f"{client.name} expects message {client.next_message}, and was sent {sent}"
    return ""


def _check_states(venue):
    ledger = venue.engine.ledger
    venue.archiver.history.catch_up()
    others = {
        "the fold": venue.witness.ledger,
        "the archiver": venue.archiver.history.ledger,
        "the account service": venue.accounts.ledger,
        "the feed": venue.feed.market.translator.young.build_all(),
    }
    for name, other in others.items():
        require(snapshot.dump(other) == snapshot.dump(ledger), "every ledger equals the engine's", name)
    for gateway in venue.gateways:
        same = snapshot.dump_venue(gateway.ledger) == snapshot.dump_venue(ledger)
        require(same, "every ledger equals the engine's", "a gateway")
        for account in gateway.core.young_orders.build_all().all_accounts():
            same = own_state(gateway.ledger, account) == snapshot.dump_account(ledger.account(account.number))
            require(same, "every ledger equals the engine's", account.spec.name)
            require(not any(balance.pending for balance in account.balances.entries()), "nothing stays pending")


def _check_feed(venue):
    """Whenever the feed happens to be level with the engine."""
    engine, feed = venue.engine, venue.feed
    if not (engine.is_serving() and feed.ledger and feed.ledger.position() == engine.ledger.position()):
        return
    books = feed.market.update_books()
    require(books.anomalies == 0, "no ITCH message contradicts the book")
    for number in list(LOTS)[: len(engine.ledger.instruments)]:
        bids, asks = {}, {}
        for order in engine.sequencer.executor.market.book(number).orders():
            if order.shown:
                (bids if order.side == codes.BUY else asks).setdefault(order.price, []).append(order.shown)
        for public, levels in ((books.book(number).bids, bids), (books.book(number).asks, asks)):
            visible = sorted((price, sum(sizes), len(sizes)) for price, sizes in levels.items())
            require(sorted(public.top(1_000)) == visible, "the ITCH book equals the engine's visible book", number)
    venue.world.reached["books compared"] += 1


def _check_clients(venue):
    witness = venue.witness
    owed = witness.messages()
    for client in venue.clients:
        for session, heard in client.heard.items():
            if session and session not in witness.lost_sessions:
                start = owed[witness.days[session], keys.route(client.account, client.key_number)][: len(heard)]
                require(heard == start, "a client's stream is the journal's, with no gap", client.name, session)


def _leave(world, venues):
    """The clients vanish, in half of the seeds with their gateways."""
    if world.chance(0.5):
        for gateway in venues[0].gateways:
            gateway.kill()
    for venue in venues:
        world.reached["canceled on disconnect"] += venue.witness.ledger.account(CANCELS_ON_DISCONNECT).orders.count
        for client in venue.clients:
            client.kill()
    check = "an account is released when its client or gateway is gone"
    run_until(world, lambda: next(filter(None, map(_lingering, venues)), ""), check)
    for venue in venues:
        # The day's end is no disconnect, so an order good till cancelled outlives it if the client stays away.
        ledger = venue.witness.ledger
        has_ended_a_day = ledger.day > 1 or not ledger.day_open
        left = [order for order in ledger.account(CANCELS_ON_DISCONNECT).open_orders() if not order.owner()]
        require(all(has_ended_a_day and order.options.until_canceled for order in left), "cancel-on-disconnect fires")


def _is_off_the_clock(venue):
    return abs(venue.witness.ledger.time_ns - venue.world.wall_ns()) > 60_000 * MS


def _lingering(venue):
    owned = [account.spec.name for account in venue.witness.ledger.all_accounts() if account.owner]
    kept = [name for gateway in venue.gateways if gateway.alive and gateway.core for name in gateway.kept_names()]
    return owned or kept or not venue.engine.is_serving() or not venue.witness.ledger.backlog.is_empty()


def _check_journal(venue):
    # Matching every stored command again, from the first, is an engine that never crashed.
    findings = audit(venue.disk, rematch=True)
    require(findings.ledger.seq == len(venue.witness.stream), "the journal ends with the last report released")
    venue.witness.check_pretrade()
    venue.witness.check_turns()
    venue.witness.check_transfers(venue.operator.confirmed)

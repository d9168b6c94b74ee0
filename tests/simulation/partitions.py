"""One seed of an exchange with partitions: a venue for each, and gateways that race for the accounts on all."""

from gapless.domain import changes, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import change_in
from gapless.entry.gateway import Gateway
from gapless.stream import names
from tests.simulation import faults
from tests.simulation.consumers import GatewayRole
from tests.simulation.operations import ASSETS, LOTS, NAMES, Operator
from tests.simulation.scenario import play
from tests.simulation.venue import Plan, Venue
from tests.simulation.witness import Witness
from tests.simulation.world import MS, Process, World, require


class SharingWitness(Witness):
    """Sees the partitions together, as of each report that leaves any of them."""

    def on_report(self, kind, report):
        super().on_report(kind, report)
        number = reports.header_account(report, 0)
        if number not in NAMES:
            return
        exchange, source = self.venue.exchange, reports.header_source(report, 0)
        shares = [share for venue in exchange.venues if (share := venue.witness.ledger.account(number))]
        # The bust of a self-trade takes with its first report what its second gives back.
        if reports.header_legs(report, 0) and kind != kinds.BROKEN:
            self._check_sums(shares)
        if kind == kinds.ATTACHED:
            owners = [share.owner for share in shares]
            lives = {exchange.lives.get(owner) for owner in owners}
            if len(lives) == 1 and len(owners) == len(exchange.venues):
                exchange.last_whole_owners[number] = owners
            elif len(lives - {None}) > 1:
                self.world.reached["account split between gateways"] += 1
        elif source and (kind in (kinds.ACCEPTED, kinds.REPLACED) or _is_withdrawal(kind, report)):
            # Two that spend at once overdraw only if funds happen to be short, so this is seen much sooner.
            is_last = source in exchange.last_whole_owners.get(number, ())
            require(is_last, "only the gateway that last had the whole account spends", NAMES[number])

    def _check_sums(self, shares):
        for asset in ASSETS:
            parts = [balance.available() for share in shares if (balance := share.balances.get(asset))]
            credit = shares[0].highest_credit(asset)
            require(
                sum(parts) >= -credit, "no account is overdrawn over all partitions", shares[0].spec.name, asset, parts
            )
            if parts and min(parts) < 0:
                self.world.reached["funds of another partition spent"] += 1


def _is_withdrawal(kind, report):
    return kind == kinds.CHANGED and isinstance(change := change_in(report, 0), changes.Transfer) and change.amount < 0


class SharingGateway(GatewayRole):
    """One partition's part of a gateway. The parts are one process, so they stop and die together."""

    has_joined = False

    def parts(self):
        return [venue.gateways[self.index] for venue in self.venue.exchange.venues]

    def on_joined(self, answer):
        self.has_joined = True
        parts = self.parts()
        if all(part and part.alive and part.has_joined for part in parts):
            gateway = Gateway([part.core for part in parts])
            for part in parts:
                part.serve(gateway)
                self.venue.exchange.lives[part.core.source] = gateway

    def kill(self):
        if self.alive:
            super().kill()
            for part in filter(None, self.parts()):
                part.kill()

    def pause(self, duration_ns):
        for part in filter(None, self.parts()):
            GatewayRole.pause(part, duration_ns)

    def kept_names(self):
        return super().kept_names() + [NAMES[number] for number in (self.gateway.leases if self.gateway else ())]

    def look_up(self, service, name):
        found = [venue.accounts.account(name) for venue in self.venue.exchange.venues]
        return all(found) and found

    def withdraw(self, transfer, then):
        def start(snapshots):
            if snapshots:
                how = "an owned" if transfer.account in self.gateway.leases else "an unowned"
                self.gateway.withdraw(transfer, snapshots, lambda report: answered(report, how))

        def answered(report, how):
            if not report:
                self.world.note("withdrawal put off", transfer)
                return
            if _is_withdrawal(kinds.CHANGED, report):
                self.world.note(f"withdrawal from {how} account", transfer)
            then(report)

        self.ask_snapshot(NAMES[transfer.account], start)


class Deputy(Operator):
    """Runs a later partition's instruments, and takes on partition 0's accounts, mode and days."""

    def is_done(self, ledger):
        return ledger.day_open and not self._due(ledger)

    def _opening(self):
        return [change for change in super()._opening() if not isinstance(change, changes.Transfer)]

    def _repairs(self, ledger):
        return [change for change in super()._repairs(ledger) if isinstance(change, changes.PhaseSet)]

    def _run_day(self, admin, ledger):
        if not admin.client.is_waiting() and (due := self._due(ledger)):
            admin.submit(due)
        elif self.meddling and self.world.chance(0.2):
            admin.submit(self._repairs(ledger) or [self._phase(self.random.choice(list(LOTS)))])

    def _due(self, ledger):
        first = self.venue.exchange.venues[0].witness.ledger
        due = [] if ledger.venue == first.venue else [first.venue]
        specs = [account.spec for account in first.all_accounts() if account.number in NAMES]
        due += [spec for spec in specs if spec != ledger.account(spec.account).spec]
        if ledger.day < first.day or ledger.day_open != first.day_open:
            session = f"{self.venue.partition}{names.new_session(self.random.randrange)[1:]}"
            due.append(changes.DayEnded() if ledger.day_open else changes.DayStarted(session))
        return due


class Partition(Venue):
    gateway_type = SharingGateway
    witness_type = SharingWitness

    def __init__(self, exchange, partition):
        self.exchange = exchange
        self.partition = partition
        self.operator_type = Deputy if partition else Operator
        super().__init__(exchange.world, **exchange.plan._asdict())

    def gateway_for(self, client):
        exchange = self.exchange
        if client.account == exchange.absent:
            return None
        if self.world.chance(exchange.straying_share):
            return super().gateway_for(client)
        return self.gateways[exchange.homes[client.account]]


class Exchange(Process):
    """An account's clients, one on each partition, mostly agree on a gateway."""

    def __init__(self, world, **fixed):
        super().__init__(world)
        pick = world.random.choice
        usual = {"durable": True, "colocated": False, "gateways": pick((2, 2, 3)), "partitions": pick((2, 2, 3))}
        self.plan = Plan.draw(world.random)._replace(**usual | fixed)
        self.homes = dict.fromkeys(NAMES, 0)
        self.straying_share = 0
        self.absent = 0  # an account whose clients stay away, so that it has no owner
        self.lives = {}  # by source: the life of a gateway that it is part of
        self.last_whole_owners = {}  # by account: the sources that last had it on every partition at once
        self.venues = []
        for partition in range(self.plan.partitions):
            self.venues.append(self.make_venue(partition))

    def make_venue(self, partition):
        return Partition(self, partition)

    def start_races(self):
        self.straying_share = self.world.random.choice((0, 0.1, 0.3))
        self.every(self.world.random.choice((60, 150)), self._race)
        self.every(250, self._send_away)
        self.every(200, self._overtake)

    def relent(self):
        self.kill()
        self.straying_share = self.absent = 0

    def _send_away(self):
        self.absent = self.world.random.choice((0, *NAMES))
        for venue in self.venues:
            for client in venue.clients:
                if client.account == self.absent and client.end:
                    client.end.close()

    def _race(self):
        """An account's clients log in at rival gateways, whose links to some engines are slow."""
        world = self.world
        account = world.random.choice(list(NAMES))
        for venue in self.venues:
            self.homes[account] = world.random.randrange(self.plan.gateways)
            gateway = world.random.choice(venue.gateways)
            if world.chance(0.5) and gateway.link and gateway.link.end:
                gateway.link.end.pipe.clog(world.span_ns(5, 40))
            if world.chance(0.5):
                world.random.choice(venue.gateways).deafen(world.span_ns(10, 80))
            self._connect(venue, account, self.homes[account])

    def _overtake(self):
        """A gateway's attach to one partition is slow. A rival passes it, while it hears nothing of the others."""
        world = self.world
        account = world.random.choice(list(NAMES))
        late, *others = world.random.sample(self.venues, len(self.venues))
        rival = self.homes[account]
        slow = (rival + 1) % self.plan.gateways

        def pass_it():
            for venue in others:
                venue.gateways[slow].deafen(100 * MS)
            self._connect(others[0], account, rival)

        if (link := late.gateways[slow].link) and link.end:
            link.end.arrival_ns = max(link.end.arrival_ns, world.now_ns + 45 * MS)
            self._connect(late, account, slow)
            self.after(world.span_ns(10, 25), pass_it)

    def _connect(self, venue, account, index):
        self.homes[account] = index
        next(client for client in venue.clients if client.account == account).connect()


def simulate_partitions(seed, verbose=False):
    """Returns the exchange as it ended. Raises whatever the seed finds."""
    world = World(seed, verbose)
    exchange = Exchange(world)
    if verbose:
        print(exchange.plan)
    world.note(f"{exchange.plan.partitions} partitions")
    exchange.start_races()
    saboteurs = [faults.Saboteur(venue, spacing=exchange.plan.partitions) for venue in exchange.venues]
    play(world, exchange.venues, [exchange, *saboteurs])
    return exchange

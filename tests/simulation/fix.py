"""One seed with FIX clients beside the OUCH ones. They keep their sequence numbers through every fault."""

from gapless.domain import changes, keys, kinds
from gapless.domain.codecs import reports
from gapless.ports.fix.port import FixPort
from tests.fix.store import Store
from tests.fix.wire import Initiator
from tests.simulation import orders, partitions
from tests.simulation.faults import Saboteur
from tests.simulation.operations import TYPICAL_AMOUNTS
from tests.simulation.scenario import STORM_NS, run_until
from tests.simulation.venue import Venue
from tests.simulation.world import EPOCH_NS, Pipe, Process, World, require

ACCOUNTS = (5, 6)
PRICES = [f"{(orders.MIDDLE + ticks * orders.TICK) / 10_000:.2f}" for ticks in range(-2, 3)]


class FixClient(Process, Initiator):
    def __init__(self, venues, account):
        Process.__init__(self, venues[0].world)
        Initiator.__init__(self, f"FIX{account}", "password")
        self.venues, self.account, self.route = venues, account, keys.route(account, keys.FIRST_KEY)
        self.store, self.end, self.unread, self.trading = Store(self), None, b"", True
        self.every(12, self._work)

    def now_s(self):
        return (EPOCH_NS + self.world.now_ns) // 10**9

    def write(self, data):
        if self.end and not self.end.closing:
            self.end.write(data)

    def read(self):
        data, self.unread = self.unread, b""
        return data

    def unsettled(self):
        stream = self.venues[0].witness.ledger.account(self.account)
        stream = stream and stream.stream(keys.FIRST_KEY)
        if not (self.end and self.store.is_logged_on and not self.end.pipe.is_cut):
            return f"{self.key} is not logged on"
        if self.store.expected != stream.earlier_sent + stream.sent + 1 or len(self.store.heard) != len(self.owed()):
            return f"{self.key} has not heard everything"
        return f"{self.key} lacks an answer" if self.store.unanswered() else ""

    def owed(self):
        stream = [report for venue in self.venues for report in venue.witness.stream]
        own = [report for report in stream if reports.header_stream(report, 0) == self.route]
        return [
            each
            for each in own
            if (kinds.is_for_client(each[2]) or kinds.is_aside(each[2])) and each[2] != kinds.DAY_EVENT
        ]

    def _work(self):
        if self.end is None:
            self._connect()
        elif self.trading and self.world.chance(0.01):
            self.end.pipe.cut()
        elif self.trading and self.store.is_logged_on:
            for _ in range(self.world.random.randrange(3)):
                self.store.trade(self.world.random, orders.SYMBOLS, PRICES)

    def _connect(self):
        gateway = self.world.random.choice(self.venues[0].gateways)
        if (
            all(map(self._has_key, self.venues))
            and gateway
            and gateway.alive
            and gateway.listening
            and _lists_all(gateway)
        ):
            self.end, far = Pipe(self, gateway).ends
            self.end.on_data, self.end.on_lost = self._on_data, self._on_lost
            gateway.run(_accept, (gateway, far))
            self.store.log_on()

    def _has_key(self, venue):
        """Asks for it if not."""
        ledger, admin = venue.witness.ledger, venue.archiver and venue.archiver.admin
        if self.key not in ledger.key_names and ledger.account(self.account - 1) and admin and admin.is_joined():
            funds = [] if venue.partition else TYPICAL_AMOUNTS.items()
            deposits = [changes.Transfer(f"{self.key} {asset}", self.account, asset, 50 * n) for asset, n in funds]
            account = changes.AccountSet(self.account, f"OWNER{self.account}")
            admin.submit([account, *deposits, changes.KeySet(self.account, keys.FIRST_KEY, self.key, "fix")])
        return self.key in ledger.key_names

    def _on_data(self, data):
        self.unread += data
        messages = self.received()
        self.world.reached["FIX message sent again"] += sum(each[35] == "8" and 43 in each for each in messages)
        self.world.reached["FIX requests asked for again"] += sum(each[35] == "2" for each in messages)
        self.store.take(messages)

    def _on_lost(self):
        self.end, self.store.is_logged_on = None, False


def _lists_all(gateway):
    partitions = gateway.port.connections.gateway.partitions
    return all(len(partition.ledger.instruments) == len(orders.SYMBOLS) for partition in partitions)


def _accept(gateway, end):
    world = gateway.world
    if not hasattr(gateway, "fix"):
        gateway.fix = FixPort(gateway.port.connections, lambda: EPOCH_NS + world.now_ns, None)
    listings = gateway.fix.requests.listings
    for index, symbol in enumerate(orders.SYMBOLS):  # here each partition lists them all, unlike a real one
        listings._by_symbol[symbol.encode()] = listings.by_number[index % len(listings.by_number)][index]
    connection = gateway.fix.connect(end, "client:1", world.now_ns)

    def on_data(data):
        connection.on_data(data, world.now_ns)
        gateway.send_soon()

    end.on_data, end.on_lost = on_data, connection.on_closed


def simulate_fix(seed, verbose=False):
    """With `ack = "memory"` a power cut may take numbers back, so the journal is durable here."""
    world = World(seed, verbose)
    venues = partitions.Exchange(world).venues if seed % 2 else [Venue(world, durable=True)]
    saboteurs = [Saboteur(venue, spacing=len(venues)) for venue in venues]
    clients = [FixClient(venues, account) for account in ACCOUNTS]
    world.run_for(STORM_NS)
    for venue, saboteur in zip(venues, saboteurs, strict=True):
        saboteur.relent()
        venue.operator.calm_down()
        for client in (*venue.clients, *clients):
            client.trading = False
    run_until(world, lambda: next(filter(None, (client.unsettled() for client in clients)), ""), "FIX converges")
    for client in clients:
        owed = client.owed()
        fills = [reports.executed_match(report, 0) for report in owed if report[2] == kinds.EXECUTED]
        require(client.store.fills() == sorted(fills), "a FIX client's fills are the journal's", client.key)
        require(not client.store.repeated(), "a FIX request is answered once", client.key, client.store.repeated())
        world.reached["FIX fill"] += len(fills)
    return venues[0]

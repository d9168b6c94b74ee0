"""The roles that follow the report stream: gateways, the account service and the feed."""

from functools import partial

from gapless.domain import logins, snapshot
from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition
from gapless.errors import Refusal
from gapless.ports.ouch.port import OuchPort
from gapless.roles.feed.market import Market, Progress
from gapless.roles.gateway.colocation import Colocation
from gapless.rpc.archiver import GetAccountPage, GetPage, GetSnapshot, Locate
from gapless.runtime.histogram import durations
from gapless.stream import names
from gapless.stream.subscriber import Subscriber
from gapless_protocol import mold
from gapless_protocol.reorder import Sink
from tests.simulation.disk import Disk
from tests.simulation.engine import SECRET, CommandLink, Role
from tests.simulation.world import MS, require


def _on_archive(ask):
    def handle(server):
        try:
            return ask(server.archive)
        except Refusal as refusal:
            return refusal

    return handle


class Follower(Sink):
    """Stands between the subscriber and the role's own sink, so that the witness sees each delivery."""

    def __init__(self, role, sink, start, after_burst):
        self.role = role
        self.world = role.world
        self.sink = sink
        self.after_burst = after_burst
        self.timer_armed = False
        self.subscriber = Subscriber(SECRET, self, self, start, role.plan.reorder_ring, False, self.world.now_ns)
        role.every(40, self._settle)
        role.after(0, self._settle)

    def deliver(self, data, start, end, first_seq):
        self.role.venue.witness.on_delivery(self.subscriber.term.term, first_seq, data[start:end])
        self.sink.deliver(data, start, end, first_seq)

    def on_datagram(self, datagram):
        if self.world.now_ns < self.role.deaf_until_ns:
            return
        self.subscriber.on_datagram(datagram, self.world.now_ns)
        self._settle()

    def request(self, datagram):
        archiver = self.role.venue.archiver

        def answer(request):
            if reply := archiver.archive.on_request(request, ("follower", 0), self.world.wall_ns()):
                self.world.reached["re-request answered"] += 1
                self.world.send_datagram(self.role, self.on_datagram, reply)

        self.world.send_datagram(archiver, answer, datagram)

    def fetch(self, position):
        def take(answer):
            if isinstance(answer, Refusal):
                failed()
                return
            blocks = answer.blob
            require(not answer.is_unexplained, "the journal records every loss of reports", answer.lost)
            if answer.lost:
                self.world.note("consumer ahead of the journal", answer.lost)
                self.role.rebuild()
                return
            if self.world.chance(0.3):  # as if a page were small
                blocks = blocks[: mold.fit_blocks(blocks, 0, len(blocks), self.world.random.randint(1, 30))[0]]
            self.subscriber.on_page(answer.head, position.seq + 1, blocks, self.world.now_ns)
            self._settle()

        def failed():
            self.subscriber.on_fetch_failed(self.world.now_ns)

        handle = _on_archive(lambda archive: archive.page(GetPage(position)))
        self.world.call(self.role, self.role.venue.archiver, handle, take, failed)

    def _settle(self):
        self.after_burst()
        self.subscriber.poll(self.world.now_ns)
        if not self.timer_armed and self.subscriber.needs_poll_soon():
            self.timer_armed = True
            self.role.after(6 * MS, self._on_timer)

    def _on_timer(self):
        self.timer_armed = False
        self._settle()


class Consumer(Role):
    def __init__(self, venue):
        super().__init__(venue)
        self.ledger = None
        self.follower = None
        self.deaf_until_ns = 0

    def deafen(self, duration_ns):
        self.deaf_until_ns = self.world.now_ns + duration_ns

    def ask_archiver(self, ask, then, still_wanted=lambda: True):
        def again():
            if still_wanted():
                self.after(15 * MS, self.ask_archiver, ask, then, still_wanted)

        self.world.call(self, self.venue.archiver, _on_archive(ask), then, again)

    def fetch_ledger(self, partial):
        self.ask_archiver(
            lambda archive: archive.snapshot(GetSnapshot(partial)),
            lambda answer: self.begin(snapshot.load(answer.blob, partial)),
        )

    def rebuild(self):
        self.kill()


class AccountService(Consumer):
    def __init__(self, venue):
        super().__init__(venue)
        if venue.accounts_checkpoint:
            self.begin(snapshot.load(venue.accounts_checkpoint))
        else:
            self.fetch_ledger(partial=False)

    def begin(self, ledger):
        self.ledger = ledger
        self.follower = Follower(self, ledger, ledger.position(), lambda: None)
        self.every(300, self._store_checkpoint)

    def account(self, name):
        account = self.ledger and logins.account_of(self.ledger, name)
        return account and (self.ledger.position(), snapshot.dump_account(account))

    def rebuild(self):
        self.venue.accounts_checkpoint = b""
        super().rebuild()

    def _store_checkpoint(self):
        self.venue.accounts_checkpoint = snapshot.dump(self.ledger)
        self.venue.accounts_copy = self.venue.accounts_copy or self.venue.accounts_checkpoint


class Feed(Consumer):
    def __init__(self, venue):
        super().__init__(venue)
        self.market = None
        self.fetch_ledger(partial=False)

    def begin(self, ledger):
        self.ledger = ledger
        self.market = Market(Disk(self.world.random), ledger, Progress())
        translator = self.market.translator
        translator.open_session(ledger.session, False)
        translator.flush()
        self.follower = Follower(self, translator, ledger.position(), translator.flush)


class Doorway:
    """The gateway's end of a client's connection. It shows the witness each account at the moment of its login."""

    def __init__(self, gateway, end):
        self.gateway = gateway
        self.end = end
        self.connection = None
        self.welcomed = False

    def write(self, data):
        if (
            not self.welcomed
            and self.connection
            and self.connection.state == states.OPEN
            and not self.connection.reads_past
        ):
            self.welcomed = True
            self.gateway.show_released()
            ledger = self.gateway.core.young_orders.build_all()
            self.gateway.venue.witness.on_login(ledger, self.connection.attachment.account)
        self.end.write(data)

    def __getattr__(self, name):
        return getattr(self.end, name)


class GatewayRole(Consumer):
    def __init__(self, venue, index):
        super().__init__(venue)
        self.index = index
        self.core = self.gateway = self.port = None
        self.link = None
        self.engine = venue.engine if self.plan.colocated else None
        self.listening = False
        if self.engine:
            self.engine.run(self.engine.commit)
            # A real one starts right after the term's first sync. Here a full disk may hold later reports back.
            self.alive = self.engine.alive and self.engine.sequencer.is_committed()
            self.run(self.begin, (snapshot.load(snapshot.dump_venue(self.engine.ledger), partial=True),))
        else:
            self.fetch_ledger(partial=True)

    def begin(self, ledger):
        self.ledger = ledger
        source = names.new_source(self.world.random.randrange)
        self.core = Partition(ledger, source, self, self.plan.gateway(self.index), self.on_joined)
        if self.engine:
            self.engine.local_gateway = self
            self.engine.overlap_syncs()
            self.pair = Colocation(
                self.core, self.engine.sequencer, lambda: self.world.now_ns, durations(), self._publish, self.send_soon
            )
        else:
            self.link = CommandLink(self, self.core.outbox, ledger.position, self.rebuild)
            self.follower = Follower(self, self.core, ledger.position(), self.flush)
        self.every(50, self._on_timer)
        self.after(0, self.flush)

    def on_joined(self, answer):
        self.serve(Gateway([self.core]))

    def serve(self, gateway):
        self.gateway, self.port, self.listening = gateway, OuchPort(gateway, self.core, 0), True

    def kill(self):
        if self.alive:
            super().kill()
            if self.engine:
                self.engine.kill()
            self.count_paths()

    def pause(self, duration_ns):
        if self.backlog is None:
            super().pause(duration_ns)
            if self.engine:
                self.engine.pause(duration_ns)

    def kept_names(self):
        return [account.spec.name for account in self.ledger.all_accounts()]

    def count_paths(self):
        if self.port:
            updates, reached = self.core.updates, self.world.reached
            reached["snapshot fast-forwarded, reports"] += updates.replayed
            reached["snapshot ahead"] += updates.waits
            reached["message replayed"] += self.core.replayed_messages
            reached.update({f"disconnect: {cause}": n for cause, n in self.port.connections.disconnects.items()})

    def accept(self, end):
        doorway = Doorway(self, end)
        doorway.connection = connection = self.port.connect(doorway, "client:1", self.world.now_ns)

        def on_data(data):
            if self.engine and self.engine.backlog is None:
                self.engine.run(self.run_pair, (partial(self.pair.on_data, connection, data),))
            else:
                connection.on_data(data, self.world.now_ns)
                self.send_commands()

        end.on_data, end.on_lost = on_data, connection.on_closed

    def withdraw(self, transfer, then):
        self.gateway.withdraw(transfer, [], lambda report: report and then(report))

    def run_pair(self, action=None):
        try:
            (action or self.pair.run)()
        finally:
            self.show_released()

    def show_released(self, published=b""):
        """A colocated gateway answers before it publishes, and the witness must not be behind either."""
        if self.engine:
            self.engine.show_released(published + b"".join(self.pair.unpublished))

    def _publish(self, reports, last_seq, now_ns):
        self.show_released(reports)
        self.engine.publish(reports, last_seq)

    def flush(self):
        self.core.flush(self.world.now_ns)
        self.send_commands()

    def authenticate(self, session, password, admit, refuse):
        def take(snapshots):
            if snapshots:
                admit(snapshots)
            else:
                refuse(states.Ending.UNAVAILABLE, "the account service is not available")
            self.flush()

        self.ask_snapshot(session.username, take)

    def ask_snapshot(self, name, then):
        delay_ns = self.world.span_ns(0, self.world.random.choice((0, self.venue.snapshot_delay_ms)))
        service = self.venue.accounts
        self.world.call(self, service, lambda server: self.look_up(server, name), then, lambda: then(None), delay_ns)

    def look_up(self, service, name):
        return (found := service.account(name)) and [found]

    def locate(self, reader, account, session, message, then):
        call = Locate(account, session, message)
        self._ask_for(reader, lambda archive: archive.locate(call), lambda found: then(found.after_seq, found.sent))

    def fetch_account_page(self, reader, account, after_seq, last_seq):
        last_seq = min(last_seq, after_seq + self.world.random.choice((40, 400, 4_000)))  # as if a page were small
        self._ask_for(
            reader,
            lambda archive: archive.account_page(GetAccountPage(account, after_seq, last_seq)),
            lambda page: reader.on_page(page.blob, page.through_seq),
        )

    def call_soon(self, work):
        self.after(0, lambda: (work(), self.flush()))

    def send_soon(self):
        self.after(0, self.send_commands)

    def log(self, event, peer, account, cause):
        self.world.note(cause if event == "client displaced" else event, self.index, account, cause)

    def _ask_for(self, reader, ask, then):
        def take(answer):
            if isinstance(answer, Refusal):
                reader.on_unreadable()
            else:
                then(answer)
            self.flush()

        self.ask_archiver(ask, take, reader.is_waiting)

    def send_commands(self):
        if self.link:
            self.link.flush()
        else:
            self.engine.run(self.run_pair)

    def _on_timer(self):
        self.core.on_timer(self.world.now_ns)
        if self.gateway:
            self.gateway.on_timer(self.world.now_ns)
        self.flush()

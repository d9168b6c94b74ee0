"""The operator: lists the market, then changes it at random, and repeats each transfer until it knows the outcome."""

from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import change_in
from gapless.stream import names
from gapless.stream.outbox import Outbox
from tests.simulation.engine import CommandLink
from tests.simulation.orders import MIDDLE, SYMBOLS, TICK
from tests.simulation.world import MS, Process

NAMES = {2: "ALICE", 3: "BOB", 4: "CAROL"}
CANCELS_ON_DISCONNECT = 4
ASSETS = {1: ("USD", 4), 2: ("AAPL", 0), 3: ("BTC", 8)}
LOTS = {1: 1, 2: 10**6}  # by instrument
TYPICAL_AMOUNTS = {1: 60 * MIDDLE, 2: 60, 3: 60 * 10**6}  # a few orders' worth, so that funds run out


class Desk:
    """A source in the archiver's process. Answers come from the archiver's ledger."""

    def __init__(self, archiver):
        self.archiver = archiver
        self.history = archiver.history
        self._join()
        archiver.every(8, self._take_answers)

    def is_joined(self):
        return self.archiver.alive and self.archiver.backlog is None and self.outbox.answered_number > 0

    def submit(self, made, then=lambda report: None):
        for change in made:
            self.answers[self.outbox.add(commands.change(change))] = then
        self.link.flush()

    def _join(self):
        self.outbox = Outbox(names.new_source(self.archiver.world.random.randrange))
        self.answers = {}
        self.history.watched_source = self.outbox.source
        self.history.answers.clear()
        self.link = CommandLink(self.archiver, self.outbox, self.history.ledger.position, self._join)
        self.submit([changes.Joined("admin")])

    def _take_answers(self):
        if self.answers:
            self.history.catch_up()
            for report in self.history.answers:
                self.outbox.answered_number = number = reports.header_number(report, 0)
                self.answers.pop(number)(report)
            self.history.answers.clear()


class Operator(Process):
    def __init__(self, venue):
        super().__init__(venue.world)
        self.venue = venue
        self.random = self.world.random
        self.meddling = True
        self.unsettled = {}  # transfers, by id
        self.confirmed = set()  # each id, with how often history had been lost before
        self.transfers = 0
        self.every(20, self._work)

    def _work(self):
        desk = self.venue.archiver and self.venue.archiver.desk
        if not (desk and desk.is_joined()):
            return
        desk.history.catch_up()
        ledger = desk.history.ledger
        if len(ledger.instruments) < len(SYMBOLS):
            desk.submit(self._opening())
            return
        for transfer in list(self.unsettled.values()):
            if self.world.chance(0.4):
                self._try_transfer(desk, ledger, transfer)
        self._run_day(desk, ledger)

    def _run_day(self, desk, ledger):
        if not ledger.day_open:
            if self.world.chance(0.5):
                desk.submit([changes.DayStarted(names.new_session(self.random.randrange))])
        elif self.meddling:
            self._meddle(desk, ledger)

    def _opening(self):
        made = [changes.AssetSet(number, *asset) for number, asset in ASSETS.items()]
        for account in NAMES:
            made.append(self._account(account))
            for asset, amount in TYPICAL_AMOUNTS.items():
                amount *= self.random.choice((1, 2, 5, 50))
                made.append(changes.Transfer(f"opening {account} {asset}", account, asset, amount))
        return made + [self._instrument(number) for number in LOTS]

    def _account(self, account, **limits):
        self_trade = self.random.choice(list(changes.SELF_TRADE))
        cancels = account == CANCELS_ON_DISCONNECT
        return changes.AccountSet(
            account, NAMES[account], self_trade=self_trade, cancel_on_disconnect=cancels, **limits
        )

    def _instrument(self, number):
        pick = self.random.choice
        maker_rate, taker_rate = pick(((0, 0), (1_000, 2_500), (-700, 3_333), (9_000, 100)))
        rules = {"band": pick((0, 0, 50_000)), "volatility": pick((0, 0, 25_000)), "pause_s": 1}
        fees = {"maker_rate": maker_rate, "taker_rate": taker_rate}
        return changes.InstrumentSet(number, SYMBOLS[number - 1], number + 1, 1, TICK, LOTS[number], **rules, **fees)

    def _phase(self, instrument):
        until_ns = self.random.choice((0, self.world.wall_ns() + 50 * MS))
        phase = self.random.choice(("halted", "closed", "opening", "opening", "closing", "reopening"))
        return changes.PhaseSet(instrument, phase, until_ns=0 if phase in ("halted", "closed") else until_ns)

    def _meddle(self, desk, ledger):
        pick, roll = self.random.choice, self.random.random()
        account, instrument = pick(list(NAMES)), pick(list(LOTS))
        repairs = self._repairs(ledger)
        if repairs and roll < 0.35:
            desk.submit(repairs)
        elif roll < 0.6:
            self.transfers += 1
            asset = pick(list(ASSETS))
            amount = int(TYPICAL_AMOUNTS[asset] * self.random.uniform(0.1, 2)) * pick((1, -1))
            transfer = changes.Transfer(f"transfer {self.transfers}", account, asset, amount)
            self.unsettled[transfer.id] = transfer
            self._try_transfer(desk, ledger, transfer)
        elif roll < 0.72:
            desk.submit([self._phase(instrument)])
        elif roll < 0.75:
            limit = pick(({"blocked": True}, {"suspended": True}, {"max_open_orders": 3}, {"max_rate": 10}))
            desk.submit([self._account(account, **limit)])
        elif roll < 0.77:
            desk.submit([changes.VenueSet(pick(("halted", "cancel-only", "open")), withdrawals=pick((True, False)))])
        elif roll < 0.8:
            desk.submit([changes.DayEnded()])
        elif roll < 0.9:
            reference = changes.ReferenceSet(instrument, MIDDLE + self.random.randint(-2, 2) * TICK)
            canceled = changes.OrdersCanceled(account, pick((0, instrument)))
            desk.submit([pick((reference, canceled, self._instrument(instrument)))])

    def _repairs(self, ledger):
        """The changes that would let everyone trade again."""
        made = [] if ledger.venue.mode == "open" and ledger.venue.withdrawals else [changes.VenueSet()]
        made += [self._account(number) for number in NAMES if ledger.account(number).blocked]
        return made + [changes.PhaseSet(n, "trading") for n in LOTS if ledger.instrument(n).phase != kinds.TRADING]

    def is_done(self, ledger):
        return ledger.day_open and not self.unsettled

    def calm_down(self):
        self.meddling = False
        self.every(25, self._repair)

    def _repair(self):
        desk = self.venue.archiver and self.venue.archiver.desk
        if desk and desk.is_joined() and len(desk.history.ledger.instruments) == len(SYMBOLS):
            desk.submit(self._repairs(desk.history.ledger))

    def _try_transfer(self, desk, ledger, transfer):
        """It does not wait for the last try to end, as an operator does not whose request has timed out."""
        owner = ledger.sources.get(ledger.account(transfer.account).owner) if transfer.amount < 0 else None
        if owner is None and transfer.amount < 0 and ledger.partitions > 1:
            owner = self.random.choice([source for source in ledger.sources.values() if source.address] or [None])
        losses = self.venue.witness.losses
        route = "the engine" if owner is None else "a gateway"

        def settle(report):
            answer = change_in(report, 0)
            outcome = answer.code if isinstance(answer, changes.Refused) else "applied"
            self.world.note(f"transfer through {route}: {outcome}", transfer)
            if outcome != "owned":
                self.unsettled.pop(transfer.id, None)
            if outcome in ("applied", "repeated"):
                self.confirmed.add((transfer.id, losses))

        if owner is None:
            desk.submit([transfer], settle)
        elif (gateway := self.venue.gateways[int(owner.address)]) and gateway.listening:
            gateway.after(self.world.latency_ns(), gateway.withdraw, transfer, settle)

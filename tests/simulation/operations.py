"""The operator: lists the market, then changes it at random, and repeats each transfer until it knows the outcome."""

from msgspec.structs import replace

from gapless.domain import changes, kinds
from gapless.engine.edits import edit
from gapless.errors import Refusal
from gapless.journal import trades
from gapless.roles.admin.errors import UnknownOutcomeError
from gapless.roles.admin.transfer_routing import TransferRouting
from tests.simulation.orders import MIDDLE, SYMBOLS, TICK
from tests.simulation.world import EPOCH_NS, MS, Process

CLOCK_ERRORS_H = (0, 0, 0, -20, -3, -0.4, 1.1, 3, 24, 365 * 24 + 3)
NAMES = {2: "ALICE", 3: "BOB", 4: "CAROL"}
CANCELS_ON_DISCONNECT = 4
FIRM = 2
ASSETS = {1: ("USD", 18), 2: ("AAPL", 0), 3: ("BTC", 24)}  # so that most amounts are past 64 bits
LOTS = {1: 1, 2: 10**22}  # by instrument
TYPICAL_AMOUNTS = {1: 60 * MIDDLE * 10**14, 2: 60, 3: 60 * 10**22}  # a few orders' worth, so that funds run out


class Operator(Process):
    keys = ()
    members = (4,)  # of the firm, which is none unless it has keys

    def __init__(self, venue):
        super().__init__(venue.world)
        self.venue = venue
        self.random = self.world.random
        self.meddling = True
        self.unsettled = {}  # transfers, by id
        self.confirmed = set()  # each id, with how often history had been lost before
        self.transfers = 0
        self.every(20, self._work)
        if self.world.seed % 4 == 1:
            self.every(45, self._adjust)

    def _adjust(self):
        """Splits, dividends and busts, some of which it has asked for before."""
        admin, pick = self.venue.archiver and self.venue.archiver.admin, self.random.choice
        if not (self.meddling and admin and admin.is_joined() and len(admin.history.ledger.instruments) == len(LOTS)):
            return
        ledger = admin.history.ledger
        if self.world.chance(0.3):
            asset, (new, old) = pick((2, 3)), pick(((1, 1), (51, 50), (50, 51)))
            cash = TICK * 10**14 // (7 if new == old else 1)
            name = f"action {self.random.randrange(12)}"
            admin.submit([changes.CorporateAction(name, asset, new, old, 1, cash, LOTS[asset - 1])])
            return
        match = ledger.last_match - self.random.randrange(3)
        if bust := trades.read(b"".join(self.venue.witness.stream[: ledger.seq]), 0, 1, match, ledger.id_base):
            admin.submit([replace(bust, accept_debt=ledger.partitions == 1 and self.world.chance(0.5))])

    def _work(self):
        admin = self.venue.archiver and self.venue.archiver.admin
        if not (admin and admin.is_joined()):
            return
        admin.client.take_answers()
        ledger = admin.history.ledger
        if len(ledger.instruments) < len(SYMBOLS):
            admin.submit(self._opening())
            return
        for transfer in list(self.unsettled.values()):
            if self.world.chance(0.4):
                self._request(transfer)
        self._run_day(admin, ledger)

    def _run_day(self, admin, ledger):
        if not ledger.day_open and not self.venue.plan.scheduled:
            if self.world.chance(0.5):
                admin.submit([admin.scheduler.new_day("")])
        elif self.meddling:
            self._meddle(admin, ledger)

    def _opening(self):
        made = [changes.AssetSet(number, *asset) for number, asset in ASSETS.items()]
        for account in NAMES:
            made.append(self._account(account))
            for asset, amount in TYPICAL_AMOUNTS.items():
                amount *= self.random.choice((1, 2, 5, 50))
                made.append(changes.Transfer(f"opening {account} {asset}", account, asset, amount))
        return [*made, *self.keys, *(self._instrument(number) for number in LOTS)]

    def _account(self, account):
        self_trade = self.random.choice(list(changes.SELF_TRADE))
        cancels = account == CANCELS_ON_DISCONNECT
        rates = self.random.choice(({}, {}, {"maker_rate": -50_000}, {"maker_rate": 0, "taker_rate": 4_321}))
        firm = FIRM if self.keys and account in self.members else 0
        return changes.AccountSet(
            account, NAMES[account], firm=firm, self_trade=self_trade, cancel_on_disconnect=cancels, **rates
        )

    def _instrument(self, number):
        pick = self.random.choice
        maker_rate, taker_rate = pick(((0, 0), (1_000, 2_500), (-700, 3_333), (9_000, 100)))
        rules = {"band": pick((0, 0, 50_000)), "volatility": pick((0, 0, 25_000)), "pause_s": 1}
        rules |= {"tick_table": pick(((), (), ((MIDDLE + 4 * TICK, 2 * TICK),))), "daily_limit": pick((0, 40_000))}
        rules |= {"min_value": pick((0, 0, 2 * MIDDLE * 10**12)), "tax_rate": pick((0, 2_300))}
        fees = {"maker_rate": maker_rate, "taker_rate": taker_rate, "tax_account": pick((kinds.FEE_ACCOUNT, 2))}
        return changes.InstrumentSet(number, SYMBOLS[number - 1], number + 1, 1, TICK, LOTS[number], **rules, **fees)

    def _phase(self, instrument):
        until_ns = self.random.choice((0, self.world.wall_ns() + 50 * MS))
        phase = self.random.choice(("halted", "closed", "opening", "opening", "closing", "reopening"))
        return changes.PhaseSet(instrument, phase, until_ns=0 if phase in ("halted", "closed") else until_ns)

    def _meddle(self, admin, ledger):
        pick, roll = self.random.choice, self.random.random()
        account, instrument = pick(list(NAMES)), pick(list(LOTS))
        repairs = self._repairs(ledger)
        if repairs and roll < 0.35:
            admin.submit(repairs)
        elif roll < 0.6:
            self.transfers += 1
            asset = pick(list(ASSETS))
            amount = int(TYPICAL_AMOUNTS[asset] * self.random.uniform(0.1, 2)) * pick((1, -1))
            transfer = changes.Transfer(f"transfer {self.transfers}", account, asset, amount)
            self.unsettled[transfer.id] = transfer
            self._request(transfer)
        elif self.venue.plan.scheduled and not 0.72 <= roll < 0.77 and roll < 0.8:
            # The days and phases are the schedule's alone, so only it can put right what a wrong clock did to them.
            self.world.wall_offset_ns = EPOCH_NS + int(pick(CLOCK_ERRORS_H) * 3_600_000) * MS
        elif roll < 0.72:
            admin.submit([self._phase(instrument)])
        elif roll < 0.75:
            limit = pick(({"blocked": True}, {"suspended": True}, {"max_open_orders": 3}, {"max_rate": 10}))
            admin.submit([edit(ledger.account(account).spec, "", **limit)])
        elif roll < 0.77:
            admin.submit([changes.VenueSet(pick(("halted", "cancel-only", "open")), withdrawals=pick((True, False)))])
        elif roll < 0.8:
            admin.submit([changes.DayEnded()])
        elif roll < 0.9:
            reference = changes.ReferenceSet(instrument, MIDDLE + self.random.randint(-2, 2) * TICK)
            canceled = changes.OrdersCanceled(account, pick((0, instrument)))
            admin.submit([pick((reference, canceled, self._instrument(instrument)))])
        elif roll < 0.95:
            asset = pick(list(ASSETS))
            admin.submit([changes.CreditSet(account, asset, pick((0, 1, 2)) * TYPICAL_AMOUNTS[asset])])

    def _repairs(self, ledger):
        """The changes that would let everyone trade again."""
        made = [] if ledger.venue.mode == "open" and ledger.venue.withdrawals else [changes.VenueSet()]
        made += [self._account(number) for number in NAMES if ledger.account(number).blocked]
        if self.venue.plan.scheduled:
            return made
        return made + [changes.PhaseSet(n, "trading") for n in LOTS if ledger.instrument(n).phase != kinds.TRADING]

    def is_done(self, ledger):
        if self.venue.plan.scheduled:
            phases = {instrument.phase for instrument in ledger.symbols.values()}
            if not (self.venue.archiver.admin.is_on_schedule and phases <= {kinds.TRADING, kinds.REOPENING}):
                return False
        return ledger.day_open and not self.unsettled

    def calm_down(self):
        self.meddling = False
        if self.venue.plan.scheduled:
            self.world.wall_offset_ns = EPOCH_NS
        self.every(25, self._repair)

    def _repair(self):
        admin = self.venue.archiver and self.venue.archiver.admin
        if admin and admin.is_joined() and len(admin.history.ledger.instruments) == len(SYMBOLS):
            admin.submit(self._repairs(admin.history.ledger))

    def _request(self, transfer):
        """It does not wait for the last one to end, as an operator does not whose request has timed out."""
        self._try_transfer(TransferRouting(transfer, self.random.randrange), self.venue.archiver.admin)

    def _try_transfer(self, routing, admin):
        transfer, ledger, losses = routing.transfer, admin.history.ledger, self.venue.witness.losses
        if not admin.is_joined():
            return
        admin.client.take_answers()
        try:
            gateway = routing.gateway(ledger)
        except Refusal:
            return  # no gateway runs

        def settle(refused):
            route, outcome = "a gateway" if gateway else "the engine", refused.code if refused else "applied"
            self.world.note(f"transfer through {route}: {outcome}", transfer)
            try:
                if not routing.is_applied(ledger, refused):
                    admin.process.after(20 * MS, self._try_transfer, routing, admin)
                    return
                self.confirmed.add((transfer.id, losses))
            except UnknownOutcomeError:
                return
            except Refusal:
                pass
            self.unsettled.pop(transfer.id, None)

        def on_answer(refusals):
            if refusals is not None:
                settle(refusals[0] if refusals else None)

        if gateway is None:
            admin.submit([transfer], on_answer)
        elif (role := self.venue.gateways[int(gateway.address)]) and role.listening:
            role.after(self.world.latency_ns(), role.withdraw, transfer, lambda r: settle(routing.on_reply(gateway, r)))
        elif not routing.may_answer(ledger, gateway):
            settle(routing.on_silence(gateway, "it is down"))

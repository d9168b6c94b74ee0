"""Seeded random flow through the real cores and the naive matcher. The venue checks its invariants at each step."""

import random
from collections import Counter

import pytest

from gapless.domain import changes, kinds, limits
from gapless.domain.codecs import commands, reports
from gapless_protocol import mold, rejections
from tests import wire
from tests.engine import naive
from tests.engine import venue as v

TICK, MIDDLE, COLLAR, PAUSE_S = 7, 7_000, 6_000, 5
TICK_TABLE = ((6_986, 14), (7_021, 7), (7_035, 21))
PHASES = ["trading"] * 9 + ["opening", "closing", "closing", "reopening", "halted", "closed"]


class Flow:
    def __init__(self, seed, turn_reports=limits.TURN_REPORTS, lot=1, has_rules=False):
        self.has_rules = has_rules
        self.random = random.Random(seed)
        self.venue, self.model = v.Venue(turn_reports, lot), naive.Matcher(TICK, COLLAR, PAUSE_S, lot)
        self.is_sliced = self.venue.restarts_often = turn_reports < limits.TURN_REPORTS
        self.refs, self.seen = Counter(), Counter()
        self.reconfigure()
        for cash, shares in ((10**9, 10**5), (10**9, 10**5), (600_000, 90)):
            cash, shares = cash * lot, shares * lot
            number = self.venue.trader(cash, shares).number
            self.model.cash[number], self.model.shares[number] = cash, shares

    def reconfigure(self):
        pick = self.random.choice
        maker_rate, taker_rate = pick(((0, 0), (1_001, 3_003), (-2_500, 2_500), (-77, 100), (9_000, 13)))
        fields = {"band": pick((0, 0, 9_000, 4_000)), "volatility": pick((0, 4_000, 6_000))}
        fields |= {"maker_rate": maker_rate, "taker_rate": taker_rate}
        if self.has_rules:
            fields |= {"tick_table": TICK_TABLE, "daily_limit": pick((0, 5_000, 8_000)), "tax_rate": pick((0, 1_999))}
            fields |= {"min_value": pick((0, 3 * MIDDLE * self.venue.lot)), "tax_account": len(self.venue.traders) + 1}
        self.venue.configure(TICK, collar=COLLAR, pause_s=PAUSE_S, **fields)
        vars(self.model).update(fields)
        self.model.cancel_stale()

    def change_account(self, trader):
        pick = self.random.choice
        rates = pick(({}, {"maker_rate": -90_000}, {"taker_rate": 0}, {"maker_rate": 20_000, "taker_rate": 777}))
        trader.configure(**rates)
        self.model.own_rates[trader.number] = rates
        for buys, asset, amount in ((True, v.USD, 400_000), (False, v.AAPL, 60)):
            credit = self.model.credit[trader.number, buys] = pick((0, 1, 3)) * amount * self.venue.lot
            self.venue.change(changes.CreditSet(trader.number, asset, credit))

    def order(self, trader, old=None):
        """A valid order, as the naive matcher takes it and as OUCH's bytes."""
        pick, between = self.random.choice, self.random.randint
        self.refs[trader.number] += 1
        buys = old.buys if old else pick((True, False))
        price = MIDDLE + between(-5, 7) * (-TICK if buys else TICK)
        if self.has_rules:
            price = self.model.on_tick(price, 1)
        order = naive.Order(trader.number, self.refs[trader.number], buys, between(1, 40), price)
        order.strategy = pick("NNNNDOWB")
        order.cross = old.cross if old else pick("N" * 30 + "C" + naive.CROSSES.get(self.model.phase, "") * 12)
        kind = pick(("limit",) * 5 + ("ioc", "minimum", "market", "hidden", "floor", "floor", "post", "stop", "stop"))
        if order.cross != "N" and kind != "market":
            kind = "limit"
        if kind == "stop":
            order.stop = MIDDLE + between(-2, 6) * (TICK if buys else -TICK)
            order.stop = self.model.on_tick(order.stop, 1)
            kind = pick(("limit", "market", "market", "ioc", "floor", "minimum"))
        order.ioc, order.hidden, order.post_only = kind in ("ioc", "minimum"), kind == "hidden", kind == "post"
        order.minimum = pick((order.open, between(1, order.open))) if kind == "minimum" else 0
        order.floor = between(1, 12) if kind == "floor" else 0
        order.price = None if kind == "market" and (self.model.mark or order.stop) else price
        order.lifetime = pick((0, 0, 0, between(1, 20))) if not order.ioc else 0
        is_plain_market = order.price is None and not (old or order.stop or order.lifetime) and order.cross == "N"
        if self.has_rules and is_plain_market and pick((True, True, False)):
            order.open, order.amount = pick((order.open, 999_999)), between(1, 40 * MIDDLE * self.venue.lot)
        return order, self._packet(order, old)

    def _packet(self, order, old):
        tags = {v.stop: order.stop, v.iceberg: order.floor, v.at_least: order.minimum, v.lifetime: order.lifetime}
        tags[v.for_amount] = order.amount
        appendage = b"".join(make(value) for make, value in tags.items() if value) + v.POST_ONLY * order.post_only
        fields = {
            "time_in_force": "3" if order.ioc else "6" if order.lifetime else "0",
            "display": "N" if order.hidden else "Y",
            "appendage": appendage + (b"" if order.strategy == "N" else v.self_trade(order.strategy)),
        }
        price = order.price or wire.MARKET
        if old:
            return wire.replace(old.ref, order.ref, order.open, price, **fields)
        side = "B" if order.buys else self.random.choice("STE")
        return wire.enter(order.ref, side, order.open, price, cross=order.cross, **fields)

    def step(self):
        model, venue, pick = self.model, self.venue, self.random.choice
        trader, roll = pick(venue.traders), self.random.random()
        own = [order for order in model.orders if order.account == trader.number]
        if roll < 0.04 or (roll < 0.15 and model.phase in ("halted", "closed")):
            phase = pick(PHASES + ["closed"] * 20 * (model.phase == "closing"))
            venue.phase(phase)
            model.set_phase(phase)
        elif roll < 0.05:
            self.reconfigure()
        elif roll < 0.06:
            price = MIDDLE + self.random.randint(-4, 4) * TICK
            venue.reference(price)
            model.set_reference(price)
        elif roll < 0.12:
            venue.wait(2)
            paused_again = 0 < model.until <= model.now + 2  # then the indicative price comes at the next tick
            model.wait(2)
            if model.phase in naive.CROSSES and not paused_again:
                assert venue.instrument().indicative == model.clearing(public=True)
        elif roll < 0.14:
            venue.restore_twin()
        elif roll < 0.17 and self.has_rules:
            self.change_account(trader)
        elif own and roll < 0.2 + len(own) / 100:
            order = pick(own)
            size = pick((0, 0, self.random.randint(1, 40)))
            trader.post(wire.cancel(order.ref, size))
            model.resize(order, size)
        else:
            old = pick(own) if own and roll > 0.85 else None
            order, packet = self.order(trader, old)
            trader.post(packet)
            model.enter(order, old)

    def compare(self):
        model = self.model
        for trader in self.venue.traders:
            heard = [detail(message) for message in trader.messages()]
            expected = [event for account, event in model.events if account == trader.number]
            if self.is_sliced:  # a deferred cancel comes later, but nothing else may differ
                heard, expected = (sorted(events, key=late_cancels) for events in (heard, expected))
            assert heard == expected
            assert trader.funds() == (model.cash[trader.number], model.held(trader.number, True))
            assert trader.funds(v.AAPL) == (model.shares[trader.number], model.held(trader.number, False))
            assert self.lives(trader) == self.expected_lives(trader)
            self.seen.update(
                event[0] + {"C": str(event[-1]), "E": str(event[-4:][0])}.get(event[0], "") for event in heard
            )
        assert self.venue.ledger.account(kinds.FEE_ACCOUNT).balance(v.USD).total == model.cash[naive.FEES]
        assert self.venue.instrument().phase_spec.phase == model.phase
        model.events.clear()

    def lives(self, trader):
        orders = sorted(self.venue.ledger.account(trader.number).open_orders(), key=lambda order: order.first_id)
        return [(order.ref(), order.filled, order.value) for order in orders]

    def expected_lives(self, trader):
        return [
            (order.ref, sum(lots for lots, _ in order.fills), sum(lots * price for lots, price in order.fills))
            for order in sorted(self.model.orders, key=lambda order: order.birth)
            if order.account == trader.number
        ]


def late_cancels(event):
    return event if event[0] == "C" else ()


def detail(message):
    more = (chr(message.liquidity), v.fee_of(message), v.tax_of(message), message.match) if message.kind == "E" else ()
    return v.summary(message) + more


@pytest.mark.parametrize(("first_seed", "turn_reports"), [(0, limits.TURN_REPORTS), (100, 4)])
def test_random_flow_gives_the_naive_matchers_events(first_seed, turn_reports):
    """Also when nearly everything is cut into slices, with a restart before each."""
    seen = Counter()
    for seed in range(first_seed, first_seed + 8):
        flow = Flow(seed, turn_reports)
        for _ in range(400):
            flow.step()
            flow.compare()
        seen += flow.seen
    assert set(seen) == {"A", "U", "J", "D", "R", "CU", "CI", "CK", "CG", "CT", "EA", "EJ", "ER", "EO", "EC", "EK"}


@pytest.mark.parametrize("lot", [10**14 + 3, 2**62 // 7_000, 10**26 + 7])
def test_random_flow_is_exact_with_amounts_around_and_past_64_bits(lot):
    for seed in range(2):
        flow = Flow(seed, lot=lot)
        for _ in range(300):
            flow.step()
            flow.compare()
        assert flow.seen["ER"]


@pytest.mark.long
@pytest.mark.parametrize(("lot", "turn_reports"), [(1, limits.TURN_REPORTS), (1, 4), (10**22 + 7, limits.TURN_REPORTS)])
def test_random_flow_under_tick_tables_daily_limits_taxes_own_fees_and_credit(lot, turn_reports):
    seen, has_borrowed = Counter(), False
    for seed in range(5):
        flow = Flow(seed + turn_reports, turn_reports, lot, has_rules=True)
        for _ in range(400):
            flow.step()
            flow.compare()
            has_borrowed |= min(*flow.model.cash.values(), *flow.model.shares.values()) < 0
        seen += flow.seen
    assert has_borrowed
    assert {"Ca", "CK", "ER"} <= set(seen)
    assert {"EO", "EC", "EK"} & set(seen)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_gateway_passes_is_funded_however_commands_and_reports_race(seed):
    flow = Flow(seed)
    venue, pick = flow.venue, flow.random.choice
    venue.reference(MIDDLE)
    flow.model.mark = MIDDLE
    poor = [venue.trader(250_000, 40) for _ in range(2)]
    guarded = set()  # orders that the gateway rejected for funds, as opposed to the engine's last guard
    venue.paused = venue.lagging = True
    for _ in range(700):
        trader, roll = pick(venue.traders + poor * 2), flow.random.random()
        known = venue.partition.ledger.account(trader.number).open_orders()
        if roll < 0.2 and venue.batches:
            guarded |= rejected_at_gateway(venue.batches[0])
            venue.run_batch()
        elif roll < 0.4:
            venue.deliver(flow.random.randint(1, 30))
        elif roll < 0.42:
            venue.gateway.withdraw(changes.Transfer(f"w{roll}", trader.number, v.USD, -1_000), [], lambda answer: None)
        elif roll < 0.55 and known:
            trader.post(wire.cancel(pick(known).key, pick((0, 3, 10))))
        elif not trader.connection.stalled:
            old = pick(known) if known and roll > 0.7 else None
            like = old and naive.Order(trader.number, old.key, old.side == ord("B"), 0, 0, cross=chr(old.cross))
            trader.post(flow.order(trader, like)[1])
        venue.settle()
        while len(venue.batches) > 3:
            guarded |= rejected_at_gateway(venue.batches[0])
            venue.run_batch()
    unfunded = {
        (reports.header_account(venue.history, at), reports.rejected_ref(venue.history, at))
        for at in starts(venue.history, 0)
        if reports.header_kind(venue.history, at) == kinds.REJECTED
        and reports.rejected_reason(venue.history, at) == rejections.INSUFFICIENT_FUNDS
    }
    assert unfunded
    assert unfunded <= guarded
    venue.resume()


def starts(data, at):
    while at < len(data):
        yield at
        at = mold.block_end(data, at)


def rejected_at_gateway(batch):
    return {
        (commands.header_account(batch, at), commands.reject_ref(batch, at))
        for at in starts(batch, commands.BATCH_SIZE)
        if commands.header_kind(batch, at) == kinds.REJECT
    }

"""Random calls of two clients and the operator, for any exchange whose calls block."""

import random
from decimal import Decimal

from gapless.sandbox import SandboxError
from gapless_protocol.client import RejectedError

ACCOUNTS = {"ALICE": {"USD": 60_000, "AAPL": 600}, "BOB": {"USD": 60_000, "AAPL": 600}}
OPTIONS = [
    *[{}] * 6,
    {"time_in_force": "ioc"},
    {"time_in_force": "fok"},
    {"time_in_force": "gtc"},
    {"expire_after_s": 80_000},
    {"show": 3},
    {"hidden": True},
    {"post_only": True},
    {"min_quantity": 4, "time_in_force": "ioc"},
    {"stop": "100.01"},
    {"auction": "closing"},
    {"self_trade": "cancel-oldest"},
    {"self_trade": "decrement"},
    {"group": 7},
]


def described(event):
    """All but its time."""
    order = event.order
    terms = event.quantity, event.price, event.reason, event.match, event.liquidity, event.fee, event.tax
    return event.kind, order.client_id, order.side, *terms


class Flow:
    """`connect` takes a name and `on_event`, and gives a client."""

    def __init__(self, seed, exchange, connect):
        self.random, self.exchange = random.Random(seed), exchange
        self.events = {name: [] for name in ACCOUNTS}
        self.clients = [connect(name, on_event=events.append) for name, events in self.events.items()]
        self.results, self.count = [], 0

    def run(self, steps):
        """Returns all that a user could have seen."""
        self.exchange.set_instrument("AAPL", maker_fee="-0.01%", taker_fee="0.1%", reference="100")
        for step in range(steps):
            try:
                self.operate(step) if step % 50 == 49 else self.trade(self.random.choice(self.clients))
            except (RejectedError, SandboxError) as error:
                self.results.append((step, type(error), str(error)))
            for client in self.clients:
                client.sync()
        ends = [(client.balances(), [client.state(each) for each in client.open_orders]) for client in self.clients]
        return self.results, [list(map(described, events)) for events in self.events.values()], ends

    def trade(self, client):
        choice, chance = self.random.choice, self.random.random()
        side, quantity = choice(["buy", "sell"]), self.random.randint(1, 40)
        price = Decimal(10_000 + self.random.randint(-4, 4)) / 100
        self.count += 1
        if chance < 0.65 or not client.open_orders:
            options = choice(OPTIONS)
            price = None if self.random.random() < 0.1 and not options else price
            order = client.submit("AAPL", side, quantity, price, f"order-{self.count}", **options)
            client.sync()
            self.results.append((order.lifelong_id, client.state(order)))
        elif chance < 0.7:
            client.place("AAPL", side, quantity * choice([1, 100]), price, f"a-client-id-that-is-long-{self.count}")
        elif chance < 0.82:
            client.replace(choice(client.open_orders), quantity, price)
        elif chance < 0.98:
            client.cancel(choice(client.open_orders), choice([None, None, 2]))
        else:
            client.cancel_all("AAPL", side)

    def operate(self, step):
        exchange = self.exchange
        self.results.append(exchange.quotes("AAPL"))
        fills = [event.match for event in self.events["ALICE"] if event.kind == "filled"]
        calls = [
            lambda: exchange.bust(fills[-1]),
            lambda: exchange.set_phase("AAPL", "closing"),
            lambda: exchange.set_phase("AAPL", "closed") and exchange.resume("AAPL"),
            lambda: exchange.withdraw("BOB", "USD", 59_000, id=str(step)),
            lambda: exchange.set_phase("AAPL", "reopening"),
            lambda: exchange.resume("AAPL"),
            lambda: exchange.set_account("BOB", blocked=True) and exchange.set_account("BOB", blocked=False),
            lambda: exchange.withdraw("ALICE", "AAPL", 1, id=str(step)),
            lambda: exchange.cancel_orders(account="ALICE"),
        ]
        answer = calls[step // 50 % len(calls)]()
        answer.pop("indicative", None)  # a real engine works it out on a timer
        self.results.append(answer)

"""Trades on temporary exchanges, so that an instrumented build learns which branches real orders take."""

import uvloop

from gapless.tools.demo.stage import running_exchange
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.run import Run

# Unicast, so that nothing leaves loopback.
SETTINGS = {"sandbox": True, "stream": {"mode": "unicast"}, "accounts": {"hash_cost": 4}}
PORTS = {name: {"enabled": True} for name in ("feed", "view", "fix", "web")}
PLANS = (
    Plan(orders=1_000_000),
    Plan(orders=300_000, fix=True),
    Plan(orders=300_000, connections=16, instruments=50, resting=50_000),
    Plan(orders=100_000, instruments=1, wide=True, prefix="LW"),
    Plan(orders=10_000, rate=10_000, sleep=True),
)


async def train() -> None:
    for topology in ("split", "colocated"):
        async with running_exchange(SETTINGS | PORTS | {"topology": topology}) as home:
            for plan in PLANS:
                load = Run(home, plan)
                async with load.connected():
                    await load.prepare()
                    await load.measure()
                    await load.settle()


if __name__ == "__main__":
    uvloop.run(train())

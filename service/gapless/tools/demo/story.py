"""The demo's scenes. Each figure is read from the exchange or counted from its replies."""

import asyncio
import contextlib
from collections import Counter
from decimal import Decimal

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.roles.admin.client import AdminClient
from gapless.rpc.client import Client
from gapless.rpc.gateway import GATEWAY, LoseDatagrams
from gapless.tools.demo.stage import scrape, start_command
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.run import Run

SNAPSHOT_DELAY_MS = 200
SETTINGS = {
    "sandbox": True,
    "engine": {"segment_kb": 16_384},
    "accounts": {"hash_cost": 6, "reply_delay_ms": SNAPSHOT_DELAY_MS},
    "feed": {"enabled": False},
    "view": {"enabled": False},
    "web": {"enabled": False},
}
CROWD = Plan(connections=4, symbols="AAPL,MSFT", resting=2_000, reconnect=True, seconds=1.5)
STEADY = Plan(rate=2_000, sleep=True, seconds=1.5)
LOST_SHARE = 0.2


def say(title: str, text: str) -> None:
    print(f"{title:9} {text}", flush=True)


async def tell(home: Home) -> None:
    settings = home.settings
    say("Started", f"gateway, engine, archiver and account service; reports travel by UDP {settings.stream.mode}.")
    load = Run(home, CROWD)
    async with load.connected():
        await load.prepare()
        await trade(load)
        await lose_datagrams(home, LOST_SHARE)
        await heal(home, load)
        await log_in_mid_stream(home, load)
        await lose_datagrams(home, 0)
        await load.settle()
    count_money(home, load)
    await audit(home)


async def trade(load: Run) -> None:
    figures = await load.measure()
    say(
        "Traded",
        f"{figures.accepted + figures.canceled:,} orders and cancels from {len(load.sessions)} accounts, "
        f"{figures.orders_per_s:,.0f} a second, each on disk before its answer.",
    )


async def lose_datagrams(home: Home, share: float) -> None:
    with contextlib.closing(Client(home.secret, GATEWAY, home.settings.gateway.control)) as gateway:
        await gateway.call(LoseDatagrams(share))


async def heal(home: Home, load: Run) -> None:
    before = _counts(home)
    figures = await load.measure(STEADY)
    risen = _counts(home) - before
    say(
        "Dropped",
        f"{LOST_SHARE:.0%} of the datagrams to the gateway: {risen['gapless_stream_gaps_total']:,} gaps, "
        f"{risen['gapless_stream_rerequests_total']:,} re-requests.",
    )
    say("Healed", f"all {figures.sent:,} requests sent meanwhile are accounted for, once each and in order.")


async def log_in_mid_stream(home: Home, load: Run) -> None:
    link, before = load.links[load.sessions[-1]], _counts(home)
    trading = asyncio.create_task(load.measure(STEADY))
    await asyncio.sleep(STEADY.seconds / 5)
    link.client.abort()
    await trading
    await load.reconcile_with_gateway()
    risen = _counts(home) - before
    say(
        "Login",
        f"{link.session.name} was cut off and came back in mid-stream, with "
        f"{risen['gapless_snapshot_requests_total']} request to the account service.",
    )
    say(
        "Caught up",
        f"its snapshot came {SNAPSHOT_DELAY_MS} ms late, and was fast-forwarded through "
        f"{risen['gapless_snapshot_replayed_reports_total']:,} buffered reports.",
    )


def count_money(home: Home, load: Run) -> None:
    call = AdminClient(home).call
    names = [account["name"] for account in call("GET", "/v1/accounts")["accounts"]]
    balances = [call("GET", f"/v1/accounts/{name}/balances") for name in names]
    sums = []
    for asset in call("GET", "/v1/assets"):
        total = sum(Decimal(held[asset["name"]]["total"]) for held in balances if asset["name"] in held)
        if total != Decimal(asset["supply"]):
            raise Refusal(f"the accounts have {total} {asset['name']}, but {asset['supply']} were deposited")
        sums.append(f"{total:,} {asset['name']}")
    trades = int(scrape(home.settings.engine.metrics)["gapless_trades_total"])
    say("Balances", f"after {trades:,} trades, all {len(load.sessions)} clients agree with the gateway and the ledger.")
    say("Money", f"adds up to what was deposited: {', '.join(sums)}.")


async def audit(home: Home) -> None:
    process = await start_command("audit", home.path, stderr=asyncio.subprocess.STDOUT)
    output, _ = await process.communicate()
    if process.returncode:
        raise Refusal(f"the audit failed:\n{output.decode()}")
    say("Audited", "the journal is whole, and its books balance.")


def _counts(home: Home) -> Counter[str]:
    return Counter({name: int(value) for name, value in scrape(home.settings.gateway.metrics).items()})

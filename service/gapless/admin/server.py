"""The admin API."""

import hmac
import secrets
from typing import Any

import msgspec
from aiohttp import web

from gapless.accounts.protocol import ACCOUNTS
from gapless.admin.desk import Desk
from gapless.archiver.history import History
from gapless.config.home import ADMIN_TOKEN_FILE
from gapless.errors import Refusal
from gapless.ledger import changes
from gapless.runtime import rpc
from gapless.runtime.role import Role
from gapless_protocol.amounts import to_text, to_units
from gapless_protocol.text import pack_symbol


async def _list_market(role: Role, desk: Desk) -> None:
    settings, ledger = role.home.settings, desk.ledger()
    if len(ledger.assets):
        return
    assets = {a.name: changes.AssetSet(n, a.name, a.decimals) for n, a in enumerate(settings.assets, 1)}
    instruments = [
        changes.InstrumentSet(
            n,
            i.symbol,
            assets[i.base].asset,
            assets[i.quote].asset,
            to_units(i.tick, 4),
            to_units(i.lot, assets[i.base].decimals),
        )
        for n, i in enumerate(settings.instruments, 1)
    ]
    await desk.make(*assets.values(), *instruments)


async def start(role: Role, history: History) -> None:
    desk = Desk(role, history)
    await desk.open()
    await _list_market(role, desk)
    token = role.home.credential(ADMIN_TOKEN_FILE)
    accounts = rpc.Client(role.home.secret, ACCOUNTS, role.home.settings.accounts.listen)
    routes = web.RouteTableDef()

    @web.middleware
    async def guard(request: web.Request, handler: Any) -> web.StreamResponse:
        if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()):
            return web.json_response({"error": "a valid token is needed"}, status=401)
        try:
            return web.json_response(await handler(request))
        except (Refusal, ValueError, KeyError) as error:
            return web.json_response({"error": str(error)}, status=409)

    @routes.post("/v1/accounts")
    async def add_account(request: web.Request) -> Any:
        body = await request.json()
        await desk.make(changes.AccountSet(len(desk.ledger().accounts) + 1, body["name"]))
        await accounts.call("set_passwords", plain={body["name"]: body["password"]}, hashed={})
        return {}

    @routes.post("/v1/accounts/{name}/{direction:deposits|withdrawals}")
    async def transfer(request: web.Request) -> Any:
        body, ledger = await request.json(), desk.ledger()
        asset = ledger.asset_names[body["asset"]].spec
        amount = to_units(body["amount"], asset.decimals) * (1 if request.match_info["direction"] == "deposits" else -1)
        account = ledger.account_names[request.match_info["name"].upper()]
        await desk.transfer(
            changes.Transfer(body.get("id") or secrets.token_hex(16), account.number, asset.asset, amount)
        )
        return {}

    @routes.get("/v1/accounts/{name}/balances")
    async def balances(request: web.Request) -> Any:
        ledger = desk.ledger()
        return {
            (asset := ledger.asset(balance.key).spec).name: {
                "total": to_text(balance.total, asset.decimals),
                "held": to_text(balance.held, asset.decimals),
                "available": to_text(balance.available(), asset.decimals),
            }
            for balance in ledger.account_names[request.match_info["name"].upper()].holdings()
        }

    @routes.post("/v1/instruments/{symbol}/phase")
    async def set_phase(request: web.Request) -> Any:
        instrument = desk.ledger().symbols[pack_symbol(request.match_info["symbol"])]
        await desk.make(msgspec.convert({"instrument": instrument.number, **await request.json()}, changes.PhaseSet))
        return {}

    @routes.post("/v1/day/{step:end|start}")
    async def step_day(request: web.Request) -> Any:
        ends = request.match_info["step"] == "end"
        await desk.make(changes.DayEnded() if ends else changes.DayStarted(secrets.token_hex(5).upper()))
        return {}

    app = web.Application(middlewares=[guard])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    assert runner.server is not None
    await role.listen(role.home.settings.admin.listen, runner.server)

"""The sandbox's exchange: a temporary directory, the roles' processes and the funded accounts."""

import asyncio
import contextlib
import csv
import io
import json
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gapless.config import home
from gapless.config.ports import has_lost_a_port, on_own_ports
from gapless.config.settings import roles_to_run
from gapless.errors import Refusal
from gapless.sandbox.handle import LOG_FILE
from gapless.sandbox.plan import Plan, default_units
from gapless.sandbox.roles import Roles
from gapless.sandbox.web_clients import ccxt_urls
from gapless_protocol.amounts import to_text

ATTEMPTS = 5
START_TIMEOUT_S = 60
PASSWORD_CHARACTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
SETTINGS: dict[str, Any] = {
    "sandbox": True,
    "topology": "colocated",
    "ack": "memory",
    "engine": {"segment_kb": 4096},
    "accounts": {"hash_cost": 4},
    "stream": {"mode": "unicast", "drain_ms": 1},
    "view": {"enabled": False},
    "web": {"enabled": False},
}


class PortTakenError(Refusal):
    pass


class Venue:
    def __init__(self, path: Path, listener: socket.socket) -> None:
        self.home = home.Home(path, {})
        self.listener = listener  # for the control API
        self.token = secrets.token_hex(16)
        self.password = "".join(secrets.choice(PASSWORD_CHARACTERS) for _ in range(10))
        self.funds: dict[str, Mapping[str, str]] = {}
        self.web_keys: dict[str, dict[str, str]] = {}
        self.roles = Roles(self.home)
        self.is_kept = False  # its directory outlives it

    def admin(self, method: str, path: str, body: Any = None) -> Any:
        from gapless.roles.admin.client import AdminClient

        return AdminClient(self.home).call(method, path, body)

    async def restart(self, kill: bool) -> None:
        await self.roles.stop(kill)
        self.roles.start()
        if not await self.roles.outlast(self.roles.until_ready(), START_TIMEOUT_S):
            raise Refusal(self.why_not_started())

    def why_not_started(self) -> str:
        log = (self.home.path / LOG_FILE).read_text(errors="replace")
        return f"the exchange did not start. Its log ends:\n{log[-2000:]}"

    def add_account(self, name: str, funds: Mapping[str, str]) -> None:
        try:
            self.admin("POST", "/v1/accounts", {"name": name, "password": self.password})
            for asset, amount in funds.items():
                self.admin("POST", f"/v1/accounts/{quote(name, safe='')}/deposits", {"asset": asset, "amount": amount})
        except Refusal as refusal:
            raise Refusal(f"account {name!r}: {refusal}") from None

    def fund_alike(self, names: list[str], funds: Mapping[str, str]) -> None:
        """In one call, where a deposit for each account and asset would take seconds."""
        sheet = io.StringIO()
        csv.writer(sheet).writerows([["name", *funds], *([name, *funds.values()] for name in names)])
        try:
            self.admin("POST", "/v1/load?batch=sandbox", sheet.getvalue().encode())
        except Refusal as refusal:
            raise Refusal(f"the default funds cannot be given to {len(names)} accounts: {refusal}") from None

    def default_funds(self, times: int = 1) -> dict[str, str]:
        return {
            asset.name: to_text(times * default_units(asset.decimals), asset.decimals)
            for asset in self.home.settings.assets
        }

    def add_web_key(self, name: str) -> None:
        made = self.admin("POST", f"/v1/accounts/{quote(name, safe='')}/keys", {"kind": "web"})
        self.web_keys[name] = {"key": made["key"], "secret": made["secret"]}

    def web(self) -> dict[str, Any]:
        settings = self.home.settings.web
        url = f"{'https' if settings.tls_certificate else 'http'}://{settings.listen}"
        return {"url": url, "keys": self.web_keys, "ccxt_urls": ccxt_urls(url)}

    def describe(self) -> str:
        settings = self.home.settings
        feed = {name: getattr(settings.feed, name) for name in ("group", "requests", "soup", "glimpse", "lookups")}
        return json.dumps(
            {
                "version": 1,
                "orders": settings.gateway.listen,
                "fix": settings.fix.listen if settings.fix.enabled else None,
                "password": self.password,
                "accounts": self.funds,
                "symbols": [instrument.symbol for instrument in settings.instruments],
                "feed": feed if settings.feed.enabled else None,
                "view": f"http://{settings.view.listen}" if "view" in roles_to_run(settings) else None,
                "web": self.web() if settings.web.enabled else None,
                "admin": {
                    "url": f"http://{settings.admin.listen}",
                    "token": self.home.credential(home.ADMIN_TOKEN_FILE),
                },
                "control": f"http://127.0.0.1:{self.listener.getsockname()[1]}/{self.token}",
                "metrics": f"http://{settings.gateway.metrics}/metrics",
                "directory": str(self.home.path),
                "pid": os.getpid(),
            }
        )


@contextlib.asynccontextmanager
async def running(plan: Plan) -> AsyncIterator[Venue]:
    """Starts afresh on other ports if another program takes one first."""
    for attempts_left in reversed(range(ATTEMPTS)):
        async with contextlib.AsyncExitStack() as cleanup:
            try:
                venue = await _start(plan, cleanup)
            except PortTakenError:
                if attempts_left:
                    continue
                raise
            yield venue
            return


async def _start(plan: Plan, cleanup: contextlib.AsyncExitStack) -> Venue:
    chosen = dict(SETTINGS)
    for name, value in plan.settings.items():
        chosen[name] = chosen.get(name, {}) | value if isinstance(value, dict) else value
    if chosen.get("partitions", 1) != 1:
        raise Refusal("a sandbox has one partition; for more, use `gapless init --sandbox` and set partitions there")
    listener, chosen = on_own_ports(chosen)
    cleanup.enter_context(listener)
    path, venue = Path(tempfile.mkdtemp(prefix="gapless-sandbox-")), None

    @cleanup.callback
    def remove_directory() -> None:
        if venue is None or not venue.is_kept:
            shutil.rmtree(path, ignore_errors=True)

    home.create(path, chosen)
    with (path / home.SETTINGS_FILE).open("a", encoding="utf-8") as file:
        file.write(plan.market)
    venue = Venue(path, listener)
    cleanup.push_async_callback(venue.roles.stop)
    venue.roles.start()
    if not await venue.roles.outlast(_open(venue, plan), START_TIMEOUT_S):
        problem = venue.why_not_started()
        await venue.roles.stop()
        raise (PortTakenError if has_lost_a_port(listener) else Refusal)(problem)
    return venue


async def _open(venue: Venue, plan: Plan) -> None:
    await venue.roles.until_ready("engine", "accounts")
    defaults = venue.default_funds()
    for name, funds in plan.accounts.items():
        venue.funds[name] = defaults if funds is None else funds
        await asyncio.to_thread(venue.add_account, name, funds or {})
        if venue.home.settings.web.enabled:
            await asyncio.to_thread(venue.add_web_key, name)
    if names := [name for name, funds in plan.accounts.items() if funds is None]:
        await asyncio.to_thread(venue.fund_alike, names, defaults)
    await venue.roles.until_ready()

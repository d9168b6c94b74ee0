"""Makes a sandbox ready for a run: instruments, accounts and funds, through the admin API."""

import hmac
import secrets
from math import gcd, lcm
from typing import Any, NamedTuple

from gapless.domain import limits, money
from gapless.errors import Refusal
from gapless.roles.admin import tick_tables
from gapless.tools.loadgen.flows import LEVELS
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.records import Listing
from gapless.tools.loadgen.target import ACTOR, Target
from gapless_protocol import codes
from gapless_protocol.amounts import to_text, to_units

# The base and the quote asset that all instruments of its own share, with their decimals.
OWN_ASSETS, WIDE_ASSETS = {"LOAD": 0, "LOADCASH": 4}, {"WIDE": 18, "WIDECASH": 18}
MIDDLE_TICKS = 10_000  # where an instrument has no price yet
FUNDED_LOTS = 10**9  # how many lots the accounts together can buy, and sell
MAX_FUNDS = limits.MAX_SUPPLY // 20
RATE_DECIMALS = 6


class Asset(NamedTuple):
    name: str
    decimals: int


class Account(NamedTuple):
    name: str
    password: str
    totals: list[int]  # by asset


class Key(NamedTuple):
    name: str
    secret: str


class Venue:
    def __init__(self, target: Target, plan: Plan) -> None:
        self.assets: list[Asset] = []
        self._plan = plan
        self._call = target.call
        self._token = target.token.encode()
        chosen = self._own_instruments() if plan.instruments else self._listed_instruments()
        decimals = {asset["name"]: asset["decimals"] for asset in self._call("GET", "/v1/assets")}
        used = dict.fromkeys(instrument[side] for instrument in chosen for side in ("quote", "base"))
        self.assets = [Asset(name, decimals[name]) for name in used]
        self._numbers = {name: number for number, name in enumerate(used)}
        self.listings = [self._listing(instrument) for instrument in chosen]
        self.markets: dict[int, list[Listing]] = {}  # by partition
        for instrument, listing in zip(chosen, self.listings, strict=True):
            self.markets.setdefault(instrument.get("partition", 0), []).append(listing)

    def fund_accounts(self, top_price: int = 0) -> list[Account]:
        """An account of an earlier run is used again: its orders are cancelled, and its funds topped up."""
        plan, known = self._plan, self._known_accounts()
        wanted = self._wanted_funds(top_price)
        accounts, lines = [], [",".join(["name,id,password", *(asset.name for asset in self.assets)])]
        for number in range(1, plan.connections + 1):
            name = f"{plan.own_prefix()}{number:04}"
            long_id, totals = f"{ACTOR}:{name}", [0] * len(wanted)
            if name in known:
                if known[name]["id"] != long_id:
                    raise Refusal(f"the account {name} is not the load generator's; choose another --prefix")
                if known[name]["open_orders"]:
                    self._call("POST", "/v1/orders/cancel", {"account": name})
                totals = [total for total, _ in self.balances(name)]
            funded = [total if 2 * total >= full else full for total, full in zip(totals, wanted, strict=True)]
            # Derived from the admin token, so the next run knows the password without storing it.
            password = hmac.digest(self._token, long_id.encode(), "sha256").hex()[:10]
            deposits = [to_text(funded[at] - totals[at], asset.decimals) for at, asset in enumerate(self.assets)]
            lines.append(",".join([name, long_id, password, *deposits]))
            accounts.append(Account(name, password, funded))
        self._call("POST", f"/v1/load?batch={ACTOR}-{secrets.token_hex(8)}", "\n".join(lines).encode())
        return accounts

    def new_fix_keys(self, name: str) -> list[Key]:
        """One for each partition that is traded, in place of an earlier run's."""
        for key in self._call("GET", f"/v1/keys?account={name}&limit=10000")["keys"]:
            if key["kind"] == "fix" and not key["revoked"]:
                self._call("DELETE", f"/v1/keys/{key['key']}")
        made = [self._call("POST", f"/v1/accounts/{name}/keys", {"kind": "fix"}) for _ in self.markets]
        return [Key(key["key"], key["secret"]) for key in made]

    def balances(self, name: str) -> list[tuple[int, int]]:
        """Total and held, by asset."""
        shown, nothing = self._call("GET", f"/v1/accounts/{name}/balances"), {"total": "0", "held": "0"}
        found = [(shown.get(asset.name, nothing), asset.decimals) for asset in self.assets]
        return [(to_units(one["total"], decimals), to_units(one["held"], decimals)) for one, decimals in found]

    def _instruments(self) -> dict[str, Any]:
        return {instrument["symbol"]: instrument for instrument in self._call("GET", "/v1/instruments")}

    def _listed_instruments(self) -> list[Any]:
        listed = self._instruments()
        if not listed:
            raise Refusal("the exchange lists no instrument; give --instruments 1")
        firsts: dict[int, str] = {}
        for symbol, instrument in listed.items():
            firsts.setdefault(instrument.get("partition", 0), symbol)
        usual = list(firsts.values())[: 1 if self._plan.lobster else None]
        symbols = self._plan.symbols.upper().replace(",", " ").split() or usual
        if unknown := [symbol for symbol in symbols if symbol not in listed]:
            raise Refusal(f"{unknown[0]!r} is not listed; there are {', '.join(list(listed)[:10])}")
        return [listed[symbol] for symbol in symbols]

    def _own_instruments(self) -> list[Any]:
        listed, assets = self._instruments(), {asset["name"] for asset in self._call("GET", "/v1/assets")}
        own = WIDE_ASSETS if self._plan.wide else OWN_ASSETS
        base, quote = own
        for name, decimals in own.items():
            if name not in assets:
                self._call("POST", "/v1/assets", {"name": name, "decimals": decimals})
        return [
            listed.get(symbol)
            or self._call("POST", "/v1/instruments", {"symbol": symbol, "base": base, "quote": quote})
            for symbol in own_symbols(self._plan.instruments, self._plan.wide)
        ]

    def _listing(self, instrument: Any) -> Listing:
        base, quote = self._numbers[instrument["base"]], self._numbers[instrument["quote"]]
        tick, reference = (to_units(instrument[name], instrument["price_decimals"]) for name in ("tick", "reference"))
        spacing, table = tick, tick_tables.stored_fields(instrument["tick_table"], instrument["price_decimals"])
        for start, step in table["tick_table"]:
            tick = gcd(tick, step)
            if start <= _middle(reference, spacing) + LEVELS * spacing:
                spacing = lcm(spacing, step)
        lot = to_units(instrument["lot"], self.assets[base].decimals)
        scale = 10 ** (self.assets[base].decimals + instrument["price_decimals"])
        tick_value = tick * lot * 10 ** self.assets[quote].decimals // scale
        middle = _middle(reference, spacing)
        if middle + LEVELS * spacing > codes.MAX_PRICE:
            raise Refusal(f"the tick of {instrument['symbol']} is too large for {LEVELS} prices on each side")
        listing = Listing(instrument["symbol"], base, quote, tick, lot, tick_value, middle, instrument["code"])
        listing.spacing = spacing
        listing.price_decimals = instrument["price_decimals"]
        listing.base_decimals, listing.quote_decimals = self.assets[base].decimals, self.assets[quote].decimals
        listing.maker_rate = to_units(instrument["maker_fee"], RATE_DECIMALS)
        listing.taker_rate = to_units(instrument["taker_fee"], RATE_DECIMALS)
        return listing

    def _known_accounts(self) -> dict[str, Any]:
        known: dict[str, Any] = {}
        after = 0
        while after is not None:
            page = self._call("GET", f"/v1/accounts?after={after}&limit=10000")
            known |= {one["name"].upper(): one for one in page["accounts"]}
            after = page["next"]
        return known

    def _wanted_funds(self, top_price: int) -> list[int]:
        per_lot = [0] * len(self.assets)
        for listing in self.listings:
            per_lot[listing.base] = max(per_lot[listing.base], money.to_int(listing.lot))
            value = money.to_int(listing.lot_value(top_price or listing.middle))
            per_lot[listing.quote] = max(per_lot[listing.quote], value)
        return [min(units * FUNDED_LOTS, MAX_FUNDS) // self._plan.connections for units in per_lot]


def _middle(reference: int, spacing: int) -> int:
    return spacing * max(min(reference // spacing or MIDDLE_TICKS, codes.MAX_PRICE // spacing - LEVELS), LEVELS + 1)


def own_symbols(count: int, wide: bool = False) -> list[str]:
    return [f"{'LW' if wide else 'LG'}{number}" for number in range(1, count + 1)]

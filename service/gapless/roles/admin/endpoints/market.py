"""Assets, instruments and their phases."""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET, structs

from gapless.config.admin import AssetSettings, InstrumentSettings
from gapless.domain import changes, limits
from gapless.domain.instrument import Asset, Instrument
from gapless.domain.ledger import Ledger
from gapless.engine.edits import edit
from gapless.engine.scheduler import AUCTIONS, SCHEDULE
from gapless.engine.validation import fixed_terms, refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin import listing_terms, tick_tables
from gapless.roles.admin.api import decimals, requests, responses
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, account_at, find_account, find_asset, find_instrument, stated
from gapless.roles.admin.errors import InvalidError
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.partitions.placement import require_partition
from gapless_protocol.amounts import to_text
from gapless_protocol.codes import LOT_DECIMALS, MAX_PRICE
from gapless_protocol.text import pack_symbol

# The API's name: the ledger's name, and the bounds
RATES = {
    "maker_fee": ("maker_rate", -limits.MAX_FEE_RATE, limits.MAX_FEE_RATE),
    "taker_fee": ("taker_rate", 0, limits.MAX_FEE_RATE),
    "band": ("band", 0, limits.PARTS),
    "volatility": ("volatility", 0, limits.PARTS),
    "collar": ("collar", 0, limits.PARTS),
    "daily_limit": ("daily_limit", 0, limits.PARTS),
    "sales_tax": ("tax_rate", 0, limits.MAX_FEE_RATE),
}
LEAST_PRICES = {"tick": 1, "par_value": 0}

route = Routes()


@route("GET", "/v1/assets")
async def list_assets(context: AdminContext) -> list[responses.Asset]:
    """List every asset, delisted ones too."""
    return [_asset_view(asset) async for asset in paced(list(context.engine.ledger().asset_names.values()))]


@route("POST", "/v1/assets", Routing.REPLICATED)
async def add_asset(context: AdminContext, actor: str, body: AssetSettings) -> responses.Asset:
    """List an asset. Its name and decimals are for good."""
    async with context.editing_market:
        ledger = await context.engine.settled_ledger()
        if body.name in ledger.asset_names:
            raise Refusal(f"the asset {body.name} exists already")
        await context.engine.make(changes.AssetSet(len(ledger.assets) + 1, body.name, body.decimals, actor=actor))
    return _asset_view(find_asset(ledger, body.name))


@route("PATCH", "/v1/assets/{name}", Routing.ASSET_EDIT)
async def edit_asset(context: AdminContext, actor: str, name: str, body: requests.AssetEdit) -> responses.Asset:
    """Delist an asset that no instrument trades, or list it again."""
    async with context.editing_market:
        asset = find_asset(context.engine.ledger(), name)
        await context.engine.make(edit(asset.spec, actor, listed=body.listed))
    return _asset_view(asset)


@route("GET", "/v1/instruments", Routing.INSTRUMENT_LIST)
async def list_instruments(context: AdminContext) -> list[responses.Instrument]:
    """List the instruments."""
    ledger = context.engine.ledger()
    return [_view(ledger, instrument) async for instrument in paced(list(ledger.symbols.values()))]


@route("POST", "/v1/instruments", Routing.INSTRUMENT_ADD)
async def add_instrument(context: AdminContext, actor: str, body: requests.NewInstrument) -> responses.Instrument:
    """List an instrument. It starts in the schedule's phase; without a schedule, it trades at once."""
    async with context.editing_market:
        ledger = await context.engine.settled_ledger()
        made = listing(ledger, body, context.scheduled_phase(body.symbol), actor)
        require_same_meaning(ledger, body)
        await context.engine.make(*made)
    return _view(ledger, find_instrument(ledger, body.symbol))


@route("GET", "/v1/instruments/{symbol}", Routing.BY_SYMBOL)
async def show_instrument(context: AdminContext, symbol: str) -> responses.Instrument:
    """Show an instrument."""
    ledger = context.engine.ledger()
    return _view(ledger, find_instrument(ledger, symbol))


@route("PATCH", "/v1/instruments/{symbol}", Routing.BY_SYMBOL)
async def edit_instrument(
    context: AdminContext, actor: str, symbol: str, body: requests.InstrumentEdit
) -> responses.Instrument:
    """Change fees, bands, the tick or the reference price. Open orders keep the fees that they were entered with."""
    async with context.editing_market:
        ledger = context.engine.ledger()
        instrument = find_instrument(ledger, symbol)
        await context.engine.make(*editing(ledger, instrument.spec, stated(body), actor))
    return _view(ledger, instrument)


@route("DELETE", "/v1/instruments/{symbol}", Routing.BY_SYMBOL)
async def delist_instrument(context: AdminContext, actor: str, symbol: str) -> responses.Instrument:
    """Delist an instrument, which cancels its orders and frees its symbol."""
    async with context.editing_market:
        ledger = context.engine.ledger()
        instrument = find_instrument(ledger, symbol)
        await context.engine.make(edit(instrument.spec, actor, listed=False))
    return _view(ledger, instrument)


@route("POST", "/v1/instruments/{symbol}/phase", Routing.BY_SYMBOL)
async def set_phase(context: AdminContext, actor: str, symbol: str, body: requests.NewPhase) -> responses.Instrument:
    """Halt an instrument, start an auction, or end one with its cross."""
    if body.seconds and body.phase not in AUCTIONS:
        raise InvalidError(f"seconds is for an auction: {', '.join(AUCTIONS)}")
    async with context.editing_market:
        ledger = context.engine.ledger()
        instrument = find_instrument(ledger, symbol)
        await context.engine.make(_phase_change(context, instrument, body, actor))
    await _wait_for_cross(context, instrument)
    return _view(ledger, instrument)


@route("POST", "/v1/instruments/{symbol}/resume", Routing.BY_SYMBOL)
async def resume(context: AdminContext, actor: str, symbol: str, body: requests.Resumption) -> responses.Instrument:
    """Return an instrument to trading, or outside trading hours to the schedule's phase."""
    async with context.editing_market:
        ledger = context.engine.ledger()
        instrument = find_instrument(ledger, symbol)
        wanted = requests.NewPhase(context.scheduled_phase(instrument.spec.symbol))
        if body.seconds and wanted.phase == "trading":
            wanted = requests.NewPhase("reopening", seconds=body.seconds)
        await context.engine.make(_phase_change(context, instrument, wanted, actor))
    await _wait_for_cross(context, instrument)
    return _view(ledger, instrument)


def listing(ledger: Ledger, entry: InstrumentSettings, phase: changes.Phase, actor: str) -> list[changes.Change]:
    """The changes that list an instrument."""
    require_partition(entry.partition or 0, ledger.partitions)
    values = stated(entry)
    plain = plain_spec(ledger, entry)
    spec = structs.replace(plain, actor=actor, **stored_fields(ledger, plain, values))
    made = [spec, *_reference_changes(ledger, spec, values)]
    if phase != "trading":
        made.append(changes.PhaseSet(spec.instrument, phase, by_operator=False, actor=SCHEDULE))
    return made


def editing(ledger: Ledger, spec: changes.InstrumentSet, values: Mapping[str, Any], actor: str) -> list[changes.Change]:
    """The changes that give an instrument these values, and leave its others alone."""
    change = edit(spec, actor, **stored_fields(ledger, spec, values))
    assert isinstance(change.record, changes.InstrumentSet)
    return [change, *_reference_changes(ledger, change.record, values)]


def _reference_changes(ledger: Ledger, spec: changes.InstrumentSet, values: Mapping[str, Any]) -> list[changes.Change]:
    """Validates the spec first, so that no reference price is set for one that the engine refuses."""
    if reason := refusal_reason(ledger, spec):
        raise Refusal(reason)
    if "reference" not in values:
        return []
    price = decimals.units("reference", values["reference"], spec.price_decimals, 0, MAX_PRICE)
    return [changes.ReferenceSet(spec.instrument, price, actor=spec.actor)]


def plain_spec(
    ledger: Ledger, entry: InstrumentSettings, listed: changes.InstrumentSet | None = None
) -> changes.InstrumentSet:
    """With the entry's assets, lot and scale, and nothing else of it. What was chosen for `listed` stays."""
    base, quote = find_asset(ledger, entry.base).spec, find_asset(ledger, entry.quote).spec
    for asset in (base, quote):
        if not asset.listed:
            raise Refusal(f"the asset {asset.name} is delisted")
    lot_decimals = min(base.decimals, LOT_DECIMALS)
    unit = 10 ** (base.decimals - lot_decimals)
    lot = unit * decimals.units("lot", entry.lot, lot_decimals, 1, limits.MAX_LOT // unit)
    if listed is None:
        number, price_decimals = len(ledger.instruments) + 1, listing_terms.price_decimals(stated(entry))
        code = listing_terms.code(ledger, entry.symbol, number)
    else:
        number, price_decimals, code = listed.instrument, listed.price_decimals, listed.code
    if entry.code is not UNSET and entry.code != entry.symbol:
        code = entry.code
    spec = changes.InstrumentSet(number, entry.symbol, base.asset, quote.asset, 1, lot, code=code)
    most = listing_terms.max_quantity(base, price_decimals)
    return structs.replace(spec, price_decimals=price_decimals, max_quantity=most)


def stored_fields(ledger: Ledger, spec: changes.InstrumentSet, values: Mapping[str, Any]) -> dict[str, Any]:
    """The API's values under the names and in the units of InstrumentSet."""
    fields: dict[str, Any] = {}
    for name, value in values.items():
        if name in RATES:
            field, least, most = RATES[name]
            fields[field] = decimals.rate(name, value, least, most)
        elif name in LEAST_PRICES and not (name == "tick" and values.get("tick_table")):
            fields[name] = decimals.units(name, value, spec.price_decimals, LEAST_PRICES[name], MAX_PRICE)
        elif name == "providers":
            fields[name] = tuple(dict.fromkeys(find_account(ledger, provider).number for provider in value))
        elif name == "min_value":
            fields[name] = decimals.units(name, value, ledger.asset(spec.quote).spec.decimals, 0, limits.MAX_SUPPLY)
        elif name == "tax_account":
            fields[name] = find_account(ledger, value).number
        elif name == "max_price":
            listing_terms.require_reach(value, spec.price_decimals)
        elif name in ("pause_s", "max_quantity"):
            fields[name] = value
    if "tick" in values or "tick_table" in values:  # a tick given alone holds at every price
        fields |= tick_tables.stored_fields(values.get("tick_table", ""), spec.price_decimals)
    return fields


def shown_fields(ledger: Ledger, spec: changes.InstrumentSet) -> dict[str, Any]:
    """The spec's values under the names and in the units of the API."""
    base = ledger.asset(spec.base).spec
    return {
        "base": base.name,
        "quote": ledger.asset(spec.quote).spec.name,
        "lot": to_text(spec.lot, base.decimals),
        **{name: decimals.price_text(spec, getattr(spec, name)) for name in LEAST_PRICES},
        **{name: decimals.rate_text(getattr(spec, field)) for name, (field, _, _) in RATES.items()},
        "pause_s": spec.pause_s,
        "tick_table": tick_tables.shown(spec),
        "min_value": to_text(spec.min_value, ledger.asset(spec.quote).spec.decimals),
        "tax_account": account_at(ledger, spec.tax_account).spec.name,
        "code": spec.code or spec.symbol,
        "price_decimals": spec.price_decimals,
        "max_price": decimals.price_text(spec, MAX_PRICE),
        "max_quantity": spec.max_quantity,
        "providers": [account_at(ledger, number).spec.name for number in spec.providers],
    }


def require_same_meaning(ledger: Ledger, entry: InstrumentSettings) -> None:
    """Orders count lots, and a client learns what a lot is when it logs in, as all do when a day starts."""
    if not ledger.day_open or len(ledger.symbols) == len(ledger.instruments):
        return
    new = plain_spec(ledger, entry)
    code = pack_symbol(new.code or new.symbol)
    earlier = [instrument.spec for instrument in ledger.instruments if instrument.symbol == code]
    differs = earlier and fixed_terms(earlier[-1]) != fixed_terms(new)
    if differs and any(account.owner for account in ledger.all_accounts()):
        raise Refusal(
            f"{new.symbol} had another lot or other assets or decimals, which connected clients would go on using; "
            "list it between `day end` and `day start`, or under another symbol"
        )


async def _wait_for_cross(context: AdminContext, instrument: Instrument) -> None:
    number = instrument.number
    await context.engine.wait_while(lambda backlog: number in backlog.books and bool(backlog.books[number].next_phases))


def _phase_change(
    context: AdminContext, instrument: Instrument, wanted: requests.NewPhase, actor: str
) -> changes.PhaseSet:
    until_ns = context.time_ns() + wanted.seconds * 10**9 if wanted.seconds else 0
    return changes.PhaseSet(instrument.number, wanted.phase, wanted.reason, until_ns, by_operator=True, actor=actor)


def _asset_view(asset: Asset) -> responses.Asset:
    spec = asset.spec
    return responses.Asset(spec.name, spec.decimals, spec.listed, to_text(asset.supply, spec.decimals))


def _view(ledger: Ledger, instrument: Instrument) -> responses.Instrument:
    price, paired, imbalance = instrument.indicative
    lower_limit, upper_limit = instrument.price_limits()
    return responses.Instrument(
        symbol=instrument.spec.symbol,
        phase=instrument.phase_spec.phase,
        reason=instrument.phase_spec.reason,
        reference=decimals.price_text(instrument.spec, instrument.reference),
        last_price=decimals.price_text(instrument.spec, instrument.last_price),
        volume=instrument.volume,
        lower_limit=decimals.price_text(instrument.spec, lower_limit),
        upper_limit=decimals.price_text(instrument.spec, upper_limit),
        indicative=responses.Indicative(decimals.price_text(instrument.spec, price), paired, imbalance)
        if price
        else None,
        partition=ledger.position().partition if ledger.partitions > 1 else UNSET,
        **shown_fields(ledger, instrument.spec),
    )

"""Assets, instruments and their phases."""

import time
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET, structs

from gapless.config.admin import AssetSettings, InstrumentSettings
from gapless.domain import changes, limits
from gapless.domain.instrument import Asset, Instrument
from gapless.domain.ledger import Ledger
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin import bodies, decimals, views
from gapless.roles.admin.errors import InvalidError
from gapless.roles.admin.office import Office, account_at, find_account, find_asset, find_instrument, stated
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.placement import require_partition
from gapless.roles.admin.routes import Routes
from gapless_protocol.amounts import to_text
from gapless_protocol.codes import MAX_PRICE, MAX_QUANTITY, PRICE_DECIMALS

SCHEDULE = "(schedule)"  # as an actor
AUCTIONS = ("opening", "closing", "reopening")
INTERRUPTIONS = ("halted", "reopening")
# The API's name: the ledger's name, and the bounds
RATES = {
    "maker_fee": ("maker_rate", -limits.MAX_FEE_RATE, limits.MAX_FEE_RATE),
    "taker_fee": ("taker_rate", 0, limits.MAX_FEE_RATE),
    "band": ("band", 0, limits.PARTS),
    "volatility": ("volatility", 0, limits.PARTS),
    "collar": ("collar", 0, limits.PARTS),
}
LEAST_PRICES = {"tick": 1, "par_value": 0}

route = Routes()


@route("GET", "/v1/assets")
async def list_assets(office: Office) -> list[views.Asset]:
    """List every asset, delisted ones too."""
    return [_asset_view(asset) async for asset in paced(list(office.desk.ledger().asset_names.values()))]


@route("POST", "/v1/assets")
async def add_asset(office: Office, actor: str, body: AssetSettings) -> views.Asset:
    """List an asset. Its name and decimals are for good."""
    async with office.editing_market:
        ledger = office.desk.ledger()
        if body.name in ledger.asset_names:
            raise Refusal(f"the asset {body.name} exists already")
        await office.desk.make(changes.AssetSet(len(ledger.assets) + 1, body.name, body.decimals, actor=actor))
    return _asset_view(find_asset(ledger, body.name))


@route("PATCH", "/v1/assets/{name}")
async def edit_asset(office: Office, actor: str, name: str, body: bodies.AssetEdit) -> views.Asset:
    """Delist an asset that no instrument trades, or list it again."""
    async with office.editing_market:
        asset = find_asset(office.desk.ledger(), name)
        await office.desk.make(structs.replace(asset.spec, listed=body.listed, actor=actor))
    return _asset_view(asset)


@route("GET", "/v1/instruments")
async def list_instruments(office: Office) -> list[views.Instrument]:
    """List the instruments."""
    ledger = office.desk.ledger()
    return [_view(ledger, instrument) async for instrument in paced(list(ledger.symbols.values()))]


@route("POST", "/v1/instruments")
async def add_instrument(office: Office, actor: str, body: bodies.NewInstrument) -> views.Instrument:
    """List an instrument. It starts in the schedule's phase; without a schedule, it trades at once."""
    async with office.editing_market:
        ledger = office.desk.ledger()
        made = listing(ledger, body, office.timetable.phase(time.time()), actor)
        _require_same_meaning(ledger, plain_spec(ledger, 0, body))
        await office.desk.make(*made)
    return _view(ledger, find_instrument(ledger, body.symbol))


@route("GET", "/v1/instruments/{symbol}")
async def show_instrument(office: Office, symbol: str) -> views.Instrument:
    """Show an instrument."""
    ledger = office.desk.ledger()
    return _view(ledger, find_instrument(ledger, symbol))


@route("PATCH", "/v1/instruments/{symbol}")
async def edit_instrument(office: Office, actor: str, symbol: str, body: bodies.InstrumentEdit) -> views.Instrument:
    """Change fees, bands, the tick or the reference price. Open orders keep the fees that they were entered with."""
    async with office.editing_market:
        ledger = office.desk.ledger()
        instrument = find_instrument(ledger, symbol)
        await office.desk.make(*editing(ledger, instrument.spec, stated(body), actor))
    return _view(ledger, instrument)


@route("DELETE", "/v1/instruments/{symbol}")
async def delist_instrument(office: Office, actor: str, symbol: str) -> views.Instrument:
    """Delist an instrument, which cancels its orders and frees its symbol."""
    async with office.editing_market:
        ledger = office.desk.ledger()
        instrument = find_instrument(ledger, symbol)
        await office.desk.make(structs.replace(instrument.spec, listed=False, actor=actor))
    return _view(ledger, instrument)


@route("POST", "/v1/instruments/{symbol}/phase")
async def set_phase(office: Office, actor: str, symbol: str, body: bodies.NewPhase) -> views.Instrument:
    """Halt an instrument, start an auction, or end one with its cross."""
    if body.seconds and body.phase not in AUCTIONS:
        raise InvalidError(f"seconds is for an auction: {', '.join(AUCTIONS)}")
    async with office.editing_market:
        ledger = office.desk.ledger()
        instrument = find_instrument(ledger, symbol)
        await office.desk.make(_phase_change(instrument, body, actor))
    return _view(ledger, instrument)


@route("POST", "/v1/instruments/{symbol}/resume")
async def resume(office: Office, actor: str, symbol: str, body: bodies.Resumption) -> views.Instrument:
    """Return an instrument to trading, or outside trading hours to the schedule's phase."""
    async with office.editing_market:
        ledger = office.desk.ledger()
        instrument = find_instrument(ledger, symbol)
        wanted = bodies.NewPhase(office.timetable.phase(time.time()))
        if body.seconds and wanted.phase == "trading":
            wanted = bodies.NewPhase("reopening", seconds=body.seconds)
        await office.desk.make(_phase_change(instrument, wanted, actor))
    return _view(ledger, instrument)


async def vet_move(office: Office, body: bodies.NewInstrument) -> None:
    """On the partition that the symbol is to leave, which alone knows what it meant."""
    ledger = office.desk.ledger()
    _require_same_meaning(ledger, plain_spec(ledger, 0, body))


def listing(ledger: Ledger, entry: InstrumentSettings, phase: changes.Phase, actor: str) -> list[changes.Change]:
    """The changes that list an instrument, vetted."""
    require_partition(entry.partition or 0, ledger.partitions)
    spec = plain_spec(ledger, len(ledger.instruments) + 1, entry)
    made = editing(ledger, spec, stated(entry), actor)
    return made if phase == "trading" else [*made, changes.PhaseSet(spec.instrument, phase, actor=SCHEDULE)]


def editing(ledger: Ledger, spec: changes.InstrumentSet, values: Mapping[str, Any], actor: str) -> list[changes.Change]:
    """The changes that give an instrument these values. They are vetted, so that none is refused after another."""
    spec = structs.replace(with_values(ledger, spec, values), actor=actor)
    if reason := refusal_reason(ledger, spec):
        raise Refusal(reason)
    if "reference" not in values:
        return [spec]
    price = decimals.units("reference", values["reference"], PRICE_DECIMALS, 0, MAX_PRICE)
    return [spec, changes.ReferenceSet(spec.instrument, price, actor=actor)]


def plain_spec(ledger: Ledger, number: int, entry: InstrumentSettings) -> changes.InstrumentSet:
    """With the entry's assets and lot, and nothing else of it."""
    base, quote = find_asset(ledger, entry.base).spec, find_asset(ledger, entry.quote).spec
    for asset in (base, quote):
        if not asset.listed:
            raise Refusal(f"the asset {asset.name} is delisted")
    lot = decimals.units("lot", entry.lot, base.decimals, 1, limits.MAX_SUPPLY // MAX_QUANTITY)
    return changes.InstrumentSet(number, entry.symbol, base.asset, quote.asset, 1, lot)


def with_values(ledger: Ledger, spec: changes.InstrumentSet, values: Mapping[str, Any]) -> changes.InstrumentSet:
    fields: dict[str, Any] = {}
    for name, value in values.items():
        if name in RATES:
            field, least, most = RATES[name]
            fields[field] = decimals.rate(name, value, least, most)
        elif name in LEAST_PRICES:
            fields[name] = decimals.units(name, value, PRICE_DECIMALS, LEAST_PRICES[name], MAX_PRICE)
        elif name == "providers":
            fields[name] = tuple(dict.fromkeys(find_account(ledger, provider).number for provider in value))
        elif name == "pause_s":
            fields[name] = value
    return structs.replace(spec, **fields)


def terms(ledger: Ledger, spec: changes.InstrumentSet) -> dict[str, Any]:
    """The spec's values under the names and in the units of the API."""
    base = ledger.asset(spec.base).spec
    return {
        "base": base.name,
        "quote": ledger.asset(spec.quote).spec.name,
        "lot": to_text(spec.lot, base.decimals),
        **{name: decimals.price_text(getattr(spec, name)) for name in LEAST_PRICES},
        **{name: decimals.rate_text(getattr(spec, field)) for name, (field, _, _) in RATES.items()},
        "pause_s": spec.pause_s,
        "providers": [account_at(ledger, number).spec.name for number in spec.providers],
    }


def _require_same_meaning(ledger: Ledger, new: changes.InstrumentSet) -> None:
    """Orders count lots, and a client learns what a lot is when it logs in, as all do when a day starts."""
    if not ledger.day_open or len(ledger.symbols) == len(ledger.instruments):
        return
    earlier = [instrument.spec for instrument in ledger.instruments if instrument.spec.symbol == new.symbol]
    differs = earlier and (earlier[-1].base, earlier[-1].quote, earlier[-1].lot) != (new.base, new.quote, new.lot)
    if differs and any(account.owner for account in ledger.all_accounts()):
        raise Refusal(
            f"{new.symbol} had another lot or other assets, which connected clients would go on using; "
            "list it between `day end` and `day start`, or under another symbol"
        )


def _phase_change(instrument: Instrument, wanted: bodies.NewPhase, actor: str) -> changes.PhaseSet:
    until_ns = time.time_ns() + wanted.seconds * 10**9 if wanted.seconds else 0
    return changes.PhaseSet(instrument.number, wanted.phase, wanted.reason, until_ns, actor=actor)


def _asset_view(asset: Asset) -> views.Asset:
    spec = asset.spec
    return views.Asset(spec.name, spec.decimals, spec.listed, to_text(asset.supply, spec.decimals))


def _view(ledger: Ledger, instrument: Instrument) -> views.Instrument:
    price, paired, imbalance = instrument.indicative
    return views.Instrument(
        symbol=instrument.spec.symbol,
        phase=instrument.phase_spec.phase,
        reason=instrument.phase_spec.reason,
        reference=decimals.price_text(instrument.reference),
        last_price=decimals.price_text(instrument.last_price),
        volume=instrument.volume,
        indicative=views.Indicative(decimals.price_text(price), paired, imbalance) if price else None,
        partition=ledger.position().partition if ledger.partitions > 1 else UNSET,
        **terms(ledger, instrument.spec),
    )

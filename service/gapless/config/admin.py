from datetime import date, time, timedelta
from typing import Annotated, Literal, get_args

from msgspec import UNSET, Meta, UnsetType

from gapless.config.fields import Section, address, doc
from gapless.domain import limits
from gapless_protocol.codes import MAX_LOTS
from gapless_protocol.text import CODE_LENGTH, NAME_LENGTH

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
STEPS = ("day_start", "opening", "trading", "closing", "closed", "day_end")
DAY = timedelta(days=1)
VENUE_SCHEDULE = "venue"


class AdminSettings(Section, frozen=True):
    """The operator's HTTP API."""

    listen: Annotated[str, address("where it listens")] = "127.0.0.1:17005"
    tls_certificate: Annotated[str, doc("a PEM certificate chain, which turns TLS on")] = ""
    tls_key: Annotated[str, doc("the certificate's private key, unless its file holds it")] = ""
    tls_authority: Annotated[str, doc("the PEM file that `gapless admin` trusts, if not tls_certificate")] = ""
    tls_name: Annotated[str, doc("the name that `gapless admin` expects in it, if not the host of listen")] = ""
    max_anonymous: Annotated[int, doc("connections that have not shown a token yet", ge=1, le=10_000)] = 256
    auth_timeout_ms: Annotated[int, doc("how long a connection has to show a token", ge=10, le=600_000)] = 10_000


def clock(text: str) -> Meta:
    return doc(f'{text}, as "HH:MM" or "HH:MM:SS"', pattern=r"^(([01][0-9]|2[0-3])(:[0-5][0-9]){1,2})?\Z")


class DateHours(Section, frozen=True):
    """The times of one date's steps. A holiday has none."""

    day_start: Annotated[str, clock("when a new day and its session start")] = ""
    opening: Annotated[str, clock("when orders start to collect for the opening cross")] = ""
    trading: Annotated[str, clock("when continuous trading starts")] = ""
    closing: Annotated[str, clock("when orders start to collect for the closing cross")] = ""
    closed: Annotated[str, clock("when trading ends")] = ""
    day_end: Annotated[str, clock("when day orders expire and the session ends")] = ""

    def __post_init__(self) -> None:
        if bool(self.day_start) != bool(self.day_end):
            raise ValueError("day_start and day_end go together; allowed: both, or neither")
        if (self.opening or self.trading or self.closing or self.closed) and not (self.trading and self.closed):
            raise ValueError("trading or closed is missing; allowed: both, or no phase at all")
        offsets = list(self.offsets().values())
        if offsets and offsets[-1] - offsets[0] > DAY:
            raise ValueError(f"times are out of order; allowed: {', '.join(STEPS)}, within 24 hours")

    def offsets(self) -> dict[str, timedelta]:
        """Each step's time after the first one's midnight. A time before the previous step's is on the next date."""
        offsets: dict[str, timedelta] = {}
        last = timedelta()
        for step in filter(lambda step: getattr(self, step), STEPS):
            given = time.fromisoformat(getattr(self, step))
            offset = timedelta(hours=given.hour, minutes=given.minute, seconds=given.second)
            start = offsets.get({"day_end": "day_start", "closed": "trading"}.get(step, ""))
            while offset < last or offset == start:
                offset += DAY
            offsets[step] = last = offset
        return offsets


class ScheduleSettings(DateHours, frozen=True):
    """Trading days and phases by the clock, in the venue's time zone. What is empty is left to the operator."""

    weekdays: Annotated[tuple[Weekday, ...], doc("the days on which the first step is taken", min_length=1)] = WEEKDAYS
    holidays: Annotated[tuple[date, ...], doc('dates left out, such as "2030-12-25"', max_length=1_000)] = ()


class InstrumentSchedule(ScheduleSettings, frozen=True, kw_only=True):
    """Phases for some instruments, in place of the venue's. With no times they trade whenever the day is open."""

    name: Annotated[str, doc("up to 20 small letters, digits and -_", pattern=r"^[a-z0-9][a-z0-9_-]{0,19}\Z")]
    symbols: Annotated[tuple[str, ...], doc('such as "AAPL" or "*-USDT"', min_length=1, max_length=1_000)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.day_start:
            raise ValueError("all instruments share one day; allowed: day_start and day_end in [schedule] only")
        if any(symbol != symbol.upper() for symbol in self.symbols):
            raise ValueError("symbols has small letters; allowed: symbols as they are listed, in capitals")


def _name(text: str, marks: str, most: int = NAME_LENGTH) -> Meta:
    pattern = rf"^[A-Z0-9][A-Z0-9{marks}]{{0,{most - 1}}}\Z"
    return doc(f"{text}: up to {most} capitals, digits and {marks}", pattern=pattern)


def decimal(text: str) -> Meta:
    return doc(text, max_length=60)


class AssetSettings(Section, frozen=True):
    name: Annotated[str, _name("its name", "._-")]
    decimals: Annotated[int, doc("of the smallest unit", ge=0, le=limits.MAX_DECIMALS)]


class InstrumentControls(Section, frozen=True, kw_only=True):
    """Rates are text such as "0.001" or "0.1%"."""

    maker_fee: Annotated[str, decimal('a rate such as "0.1%"; negative for a rebate')] | UnsetType = UNSET
    taker_fee: Annotated[str, decimal('a rate such as "0.1%"')] | UnsetType = UNSET
    reference: Annotated[str, decimal('the price that anchors the bands, such as "99.50"')] | UnsetType = UNSET
    band: Annotated[str, decimal('orders further from the reference are rejected: "10%"; "0" is off')] | UnsetType = (
        UNSET
    )
    volatility: Annotated[str, decimal('trading pauses this far from the reference: "5%"; "0" is off')] | UnsetType = (
        UNSET
    )
    pause_s: Annotated[int, doc("the length of that pause", ge=1, le=limits.MAX_LIFETIME_S)] | UnsetType = UNSET
    collar: Annotated[str, decimal('how far a market order may move the price, such as "10%"')] | UnsetType = UNSET
    par_value: Annotated[str, decimal('a price for market data, such as "0.01"')] | UnsetType = UNSET
    max_quantity: Annotated[int, doc("lots in one order", ge=1, le=MAX_LOTS)] | UnsetType = UNSET
    tick_table: (
        Annotated[str, doc('from each price up, its tick: "0:1,2000:5"; it overrides tick', max_length=400)] | UnsetType
    ) = UNSET
    daily_limit: Annotated[str, decimal('no trade further from the previous close: "30%"; "0" is off')] | UnsetType = (
        UNSET
    )
    min_value: Annotated[str, decimal('of one order, in the quote asset, such as "5"')] | UnsetType = UNSET
    sales_tax: Annotated[str, decimal('a rate that each seller pays, such as "0.2%"')] | UnsetType = UNSET
    tax_account: Annotated[str, doc("the account that gets the tax, if not FEES", max_length=64)] | UnsetType = UNSET


class InstrumentSettings(InstrumentControls, frozen=True, kw_only=True):
    symbol: Annotated[str, _name("its symbol", "./_-")]
    base: Annotated[str, doc("the asset that is bought and sold", max_length=NAME_LENGTH)]
    quote: Annotated[str, doc("the asset that pays for it", max_length=NAME_LENGTH)]
    tick: Annotated[str, decimal('the price step, as a decimal in quotes such as "0.01"')] = "0.01"
    lot: Annotated[str, decimal('how much of the base asset a quantity of 1 is, such as "1" or "0.0001"')] = "1"
    max_price: Annotated[str, decimal("how high prices must reach, if past 199999.99")] | UnsetType = UNSET
    code: Annotated[str, _name("what OUCH and ITCH call a longer symbol", "./_-", CODE_LENGTH)] | UnsetType = UNSET
    partition: Annotated[int, doc("which one lists it, if not the emptiest", ge=0, le=15)] | UnsetType = UNSET
